// Where rsockets' calls answer otherwise than TCP's, and programs rely on it.
#pragma once

#include <cerrno>

#include "core/posix/direct.h"
#include "weir/result.h"

namespace weir::rsockets {

inline int fail(int error) {
  errno = error;
  return -1;
}

// rsockets has no EPIPE.
inline int fail_to_send(int error) { return fail(error == EPIPE ? ECONNRESET : error); }

inline int fail(Error error) { return fail_to_send(static_cast<int>(error.code())); }

// Any descriptor but an rsocket is a bad one. A program that mixes both kinds can tell them by it.
template <auto kCall, typename... Arguments>
auto on_rsocket(int socket, Arguments... arguments) -> decltype(kCall(socket, arguments...)) {
  return posix::is_weirs(socket) ? kCall(socket, arguments...) : fail(EBADF);
}

}  // namespace weir::rsockets
