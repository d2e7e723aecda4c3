// The one way in which a call on a socket waits.
#pragma once

#include <pthread.h>

#include <functional>

#include "core/posix/signals.h"
#include "core/posix/socket.h"

namespace weir::posix {

// What a call on one socket waits for.
struct BlockingCall {
  Socket& socket;
  std::uint32_t events;      // kReadable or kWritable.
  int flags = 0;             // As for send() and recv().
  Pieces* pieces = nullptr;  // Of a transfer.

  [[nodiscard]] ssize_t moved() const {
    return pieces != nullptr ? static_cast<ssize_t>(pieces->done()) : 0;
  }
};

// Goes on with a call that its first attempt has not finished. As for TCP, bytes that have moved
// count for more than a time-out, a signal or an error.
Answer wait_and_retry(const BlockingCall& call, Interruptions& interruptions,
                      const std::function<Answer()>& attempt);

// Calls `attempt` until it answers other than -EAGAIN, for as long as the socket's options allow.
// The kernel is to be asked only if nothing has moved.
template <typename Attempt>
Answer persist(const BlockingCall& call, Attempt attempt) {
  Interruptions interruptions;
  pthread_testcancel();
  const Answer answer = attempt();
  const bool goes_on = answer ? *answer == -EAGAIN : call.moved() != 0;
  return goes_on ? wait_and_retry(call, interruptions, std::ref(attempt)) : answer;
}

// As send() and recv() do it, but for SIGPIPE.
inline Answer send_blocking(Socket& socket, Pieces& pieces, int flags) {
  return persist({socket, kWritable, flags, &pieces}, [&] { return socket.send(pieces, flags); });
}

inline Answer receive_blocking(Socket& socket, Pieces& pieces, int flags) {
  return persist({socket, kReadable, flags, &pieces},
                 [&] { return socket.receive(pieces, flags); });
}

}  // namespace weir::posix
