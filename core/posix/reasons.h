// Why a busy connection is on TCP, as far as this end has a say. `weir stat` shows 111 bytes of
// each.
#pragma once

#include "weir/result.h"

namespace weir::posix::reasons {

constexpr Error because(const char* words) { return {std::errc::operation_not_permitted, words}; }

inline constexpr Error kTurnedOff = because("WEIR_BYPASS is never");
inline constexpr Error kRule = because("a rule leaves it to TCP; see WEIR_ONLY and WEIR_EXCEPT");
inline constexpr Error kNotConnected = because("it is no TCP connection that Weir saw being made");
inline constexpr Error kShared = because("another process holds it too");
inline constexpr Error kUsedByTwo = because("a second process has used it");
inline constexpr Error kOtherProgram = because("it was passed to or from another program");
inline constexpr Error kStdio = because("stdio may use it, which calls the kernel by itself");
inline constexpr Error kNeedsKernel =
    because("it uses an option or a call that only the kernel has");
inline constexpr Error kConfined = because("the process uses chroot, seccomp or io_uring");
inline constexpr Error kExiting = because("the process is exiting");
inline constexpr Error kShutDown = because("it has been shut down");
inline constexpr Error kNoDescriptors = because("too few descriptors are left; raise 'ulimit -n'");
inline constexpr Error kNoMemory =
    because("too many bypasses for the memory that the process may have");
inline constexpr Error kNoThread = because("no thread could be started; raise 'ulimit -u'");
inline constexpr Error kNoTransport = because("WEIR_TRANSPORTS allows none that reaches the peer");
inline constexpr Error kCredentials = because(
    "the process changed its user or group after it started threads; start it as that user");

}  // namespace weir::posix::reasons
