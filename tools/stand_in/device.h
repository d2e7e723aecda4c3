#pragma once

#include <infiniband/verbs.h>

#include <cerrno>

namespace weir::stand_in {

inline constexpr unsigned kMaxQueueDepth = 32768;
inline constexpr unsigned kMaxScatterEntries = 4;
inline constexpr unsigned kMaxInlineBytes = 512;

// What the connection manager gives to an id that has an address.
ibv_pd& shared_domain();

template <typename Result>
Result fail_with(int error, Result result) {
  errno = error;
  return result;
}

}  // namespace weir::stand_in
