#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cerrno>

namespace weir::stand_in {

inline constexpr unsigned kMaxQueueDepth = 32768;
inline constexpr unsigned kMaxScatterEntries = 4;
inline constexpr unsigned kMaxInlineBytes = 512;

// Destroying an object that another still uses ends the process. libibverbs would refuse or leak,
// and a caller that ignores the result would never know.
struct Context : ibv_context {
  std::atomic<unsigned> users = 0;  // Protection domains and completion channels.
};

inline std::atomic<unsigned>& users_of(ibv_context* context) {
  return static_cast<Context*>(context)->users;
}

// What the connection manager gives to an id that has an address.
ibv_pd& shared_domain();

template <typename Result>
Result fail_with(int error, Result result) {
  errno = error;
  return result;
}

}  // namespace weir::stand_in
