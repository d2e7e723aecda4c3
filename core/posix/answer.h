#pragma once

#include <sys/types.h>

#include <cerrno>
#include <optional>

#include "weir/result.h"

namespace weir::posix {

// What a system call returns: a count, or a negated errno. Empty if the kernel is to be asked.
using Answer = std::optional<ssize_t>;
inline constexpr std::nullopt_t kAskKernel = std::nullopt;

inline int negated(Error error) { return -static_cast<int>(error.code()); }

// From libc's way of failing, and back to it.
template <typename Number>
Number from_libc(Number result) {
  return result < 0 ? -errno : result;
}

template <typename Number = int>
Number to_libc(ssize_t result) {
  if (result >= 0) return static_cast<Number>(result);
  errno = static_cast<int>(-result);
  return -1;
}

}  // namespace weir::posix
