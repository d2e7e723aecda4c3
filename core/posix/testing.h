#pragma once

#include <atomic>

namespace weir::posix {

inline constinit std::atomic<bool (*)()> detour_decider = nullptr;

// `decide` is asked before each send on a bypass. True ends the turn, and sends that call by TCP.
inline void force_detours(bool (*decide)()) { detour_decider = decide; }

}  // namespace weir::posix
