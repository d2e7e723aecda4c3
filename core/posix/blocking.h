// The one way in which a call on a socket waits.
#pragma once

#include <pthread.h>

#include <functional>

#include "core/posix/signals.h"
#include "core/posix/socket.h"

namespace weir::posix {

// Goes on with a call whose first attempt answered -EAGAIN. As for TCP, bytes that have moved count
// for more than a time-out or a signal.
Answer wait_and_retry(Socket& socket, std::uint32_t events, Duration timeout,
                      const Pieces* progress, Interruptions& interruptions,
                      const std::function<Answer()>& attempt);

// Calls `attempt` until it answers other than -EAGAIN, for as long as the socket's options allow a
// wait for `events`.
template <typename Attempt>
Answer persist(Socket& socket, std::uint32_t events, bool may_wait, const Pieces* progress,
               Attempt attempt) {
  Interruptions interruptions;
  pthread_testcancel();
  if (const Answer answer = attempt(); answer != -EAGAIN) [[likely]] {
    return answer;
  }
  Duration timeout{};
  if (const WaitOptions options = socket.wait_options(); may_wait && !options.is_nonblocking) {
    timeout = events == kWritable ? options.send_timeout : options.receive_timeout;
  }
  return wait_and_retry(socket, events, timeout, progress, interruptions, std::ref(attempt));
}

// As send() and recv() do it, but for SIGPIPE. If the kernel is to be asked, `pieces` holds what is
// left for it.
Answer send_blocking(Socket& socket, Pieces& pieces, int flags);
Answer receive_blocking(Socket& socket, Pieces& pieces, int flags);

}  // namespace weir::posix
