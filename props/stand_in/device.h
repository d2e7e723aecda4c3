#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cerrno>
#include <cstddef>

#include "props/stand_in/async_events.h"

namespace weir::stand_in {

inline constexpr unsigned kMaxQueueDepth = 32768;
inline constexpr unsigned kMaxScatterEntries = 4;

// Destroying an object that another still uses ends the process. libibverbs would refuse or leak,
// and a caller that ignores the result would never know.
struct Context : verbs_context {
  static Context& of(ibv_context* plain) {
    return *reinterpret_cast<Context*>(reinterpret_cast<char*>(plain) -
                                       offsetof(verbs_context, context));
  }

  std::atomic<unsigned> users = 0;  // Protection domains and completion channels.
  AsyncEvents events;
};

inline std::atomic<unsigned>& users_of(ibv_context* context) { return Context::of(context).users; }

// What the connection manager gives to an id that has an address.
ibv_pd& shared_domain();

template <typename Result>
Result fail_with(int error, Result result) {
  errno = error;
  return result;
}

}  // namespace weir::stand_in
