// For the files of Socket alone.
#pragma once

#include <pthread.h>

#include "tools/posix/signals.h"
#include "tools/posix/socket.h"

namespace weir::posix {

template <typename Attempt>
Answer Socket::persist(Duration SocketOptions::*timeout, bool may_wait, const Pieces* progress,
                       Attempt attempt) {
  pthread_testcancel();
  Duration limit{};
  {
    const BrieflyInside inside;
    const std::scoped_lock lock(mutex_);
    if (stage_ != Stage::kClosed) [[likely]] {
      const Answer answer = attempt();
      if (answer != -EAGAIN) return answer;
      if (may_wait && !is_nonblocking_) limit = options_.*timeout;
    }
  }
  if (limit != Duration::zero() || stage_ == Stage::kClosed) {
    return wait_and_retry(limit, progress, std::ref(attempt));
  }
  return progress != nullptr && progress->done() != 0 ? static_cast<ssize_t>(progress->done())
                                                      : -EAGAIN;
}

}  // namespace weir::posix
