// The failures that only shared memory has.
#pragma once

#include <cerrno>

#include "weir/result.h"

namespace weir::shm {

inline constexpr Error kNotLoopback{
    std::errc::address_not_available,
    "a loopback connection needs loopback addresses of one family; use 127.0.0.1 or ::1"};

inline constexpr Error kPortInUse{
    std::errc::address_in_use,
    "that loopback port is in use; stop the Weir program that has it, or choose another port"};

inline constexpr Error kNoFreePort{
    std::errc::address_not_available,
    "all loopback ports from 32768 to 60999 are in use; close some connections"};

inline constexpr Error kPortIsRoots{
    std::errc::permission_denied,
    "only root may have a loopback port below 1024; run as root, or choose a higher port"};

inline constexpr Error kPortIsSquatted{
    std::errc::permission_denied,
    "a process that is not root's has that loopback port below 1024; find it with 'ss -xap', and "
    "stop it"};

inline constexpr Error kNoMemory{
    std::errc::not_enough_memory,
    "no memory is left for a loopback connection; free some, or raise 'ulimit -v' or "
    "vm.max_map_count"};

inline constexpr Error kBadPeer{
    std::errc::protocol_error,
    "the process on that loopback port did not answer as Weir does; check the port"};

inline constexpr Error kConnectorLeft{std::errc::connection_aborted,
                                      "the connector gave up before it was accepted"};

// Of a system call that failed with `number`.
inline Error failure(int number) {
  switch (number) {
    case EMFILE:
    case ENFILE:
    case ETOOMANYREFS:
      return {std::errc::too_many_files_open,
              "no file descriptor is left for a loopback connection; raise the limit with "
              "'ulimit -n'"};
    case ENOMEM:
    case ENOBUFS:
    case ENOSPC:
    case EAGAIN:
    case EFAULT:  // In place of SIGBUS.
      return kNoMemory;
    case EFBIG:
      return {std::errc::not_enough_memory,
              "the limit on file sizes leaves no room for a loopback connection's memory; raise it "
              "with 'ulimit -f'"};
    default:
      return {std::errc{number},
              "the kernel refused a Unix socket or shared memory; allow them in this program's "
              "sandbox"};
  }
}

}  // namespace weir::shm
