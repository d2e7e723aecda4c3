#include "props/stand_in/completions.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "core/transport/assert.h"
#include "props/stand_in/device.h"
#include "props/stand_in/quirks.h"

namespace weir::stand_in {

// The queues that have events, in a list through themselves, so that an event allocates nothing.
class CompletionChannel : public ibv_comp_channel {
 public:
  explicit CompletionChannel(const ibv_comp_channel& description) : ibv_comp_channel(description) {}

  std::atomic<unsigned> queues = 0;

  void announce(CompletionQueue& queue, Clock::time_point due) {
    {
      const std::scoped_lock lock(mutex_);
      queue.event_due_ = due;
      if (queue.events_to_give_++ == 0) *link_to(nullptr) = &queue;
    }
    eventfd_write(fd, 1);
  }

  // Waits as the descriptor's flags say. A count may be left over from a queue that is gone.
  CompletionQueue* take() {
    for (eventfd_t one = 0; eventfd_read(fd, &one) == 0;) {
      const std::scoped_lock lock(mutex_);
      CompletionQueue* const queue = first_;
      if (queue == nullptr) continue;
      if (--queue->events_to_give_ == 0) unlink(*queue);
      ++queue->events_to_acknowledge_;
      spin_until(queue->event_due_);
      return queue;
    }
    return nullptr;
  }

  void acknowledge(CompletionQueue& queue, unsigned events) {
    const std::scoped_lock lock(mutex_);
    WEIR_ASSERT(events <= queue.events_to_acknowledge_);
    queue.events_to_acknowledge_ -= events;
    acknowledged_.notify_all();
  }

  void remove(CompletionQueue& queue) {
    std::unique_lock lock(mutex_);
    if (queue.events_to_give_ != 0) unlink(queue);
    acknowledged_.wait(lock, [&] { return queue.events_to_acknowledge_ == 0; });
  }

 private:
  CompletionQueue** link_to(const CompletionQueue* queue) {
    CompletionQueue** link = &first_;
    while (*link != queue) link = &(*link)->next_in_channel_;
    return link;
  }

  void unlink(CompletionQueue& queue) {
    *link_to(&queue) = queue.next_in_channel_;
    queue.next_in_channel_ = nullptr;
  }

  std::mutex mutex_;
  std::condition_variable acknowledged_;
  CompletionQueue* first_ = nullptr;
};

namespace {

CompletionChannel* channel_of(const ibv_cq& queue) {
  return static_cast<CompletionChannel*>(queue.channel);
}

}  // namespace

CompletionQueue::CompletionQueue(const ibv_cq& description)
    : ibv_cq(description),
      entries_(std::bit_ceil(static_cast<unsigned>(cqe))),
      mask_(entries_.size() - 1) {}

void CompletionQueue::push(const ibv_wc& completion, Clock::time_point due, Retired& retired,
                           std::uint64_t count) {
  std::unique_lock lock(lock_);
  if (pushed_ - polled_ == static_cast<unsigned>(cqe)) [[unlikely]] {
    return overrun();
  }
  entry(pushed_++) = {completion, due, &retired, count};
  if (!is_armed_) return;
  is_armed_ = false;
  lock.unlock();
  channel_of(*this)->announce(*this, due);
}

void CompletionQueue::overrun() {
  WEIR_ASSERT(quirks.survives_overruns);
  if (std::exchange(has_overrun_, true)) return;
  Context::of(context).events.raise(context->async_fd, IBV_EVENT_CQ_ERR, this);
}

int CompletionQueue::poll(int most, ibv_wc* completions) {
  const std::scoped_lock lock(lock_);
  if (polled_ == pushed_) return 0;
  const Clock::time_point now = device_time();
  int taken = 0;
  for (; taken < most && polled_ != pushed_ && entry(polled_).due <= now; ++taken) {
    const Entry& oldest = entry(polled_++);
    completions[taken] = oldest.completion;
    if (oldest.retired != nullptr) {
      oldest.retired->store(oldest.count, std::memory_order_release);
    } else {
      WEIR_ASSERT(!quirks.polls_through_queue_pairs);
    }
  }
  return taken;
}

void CompletionQueue::arm() {
  if (channel == nullptr) return;
  std::unique_lock lock(lock_);
  Clock::time_point last_due;
  for (std::uint64_t number = polled_; number != pushed_; ++number) {
    last_due = std::max(last_due, entry(number).due);
  }
  // A completion that is not yet due counts as one that is added later.
  is_armed_ = last_due <= device_time();
  if (is_armed_) return;
  lock.unlock();
  channel_of(*this)->announce(*this, last_due);
}

void CompletionQueue::forget(const Retired& retired) {
  const std::scoped_lock lock(lock_);
  for (std::uint64_t number = polled_; number != pushed_; ++number) {
    if (entry(number).retired == &retired) entry(number).retired = nullptr;
  }
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const int fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
  if (fd < 0) return nullptr;
  ++users_of(context);
  return new CompletionChannel({context, fd, 0});
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  WEIR_ASSERT(static_cast<CompletionChannel*>(channel)->queues == 0);
  --users_of(channel->context);
  close(channel->fd);
  delete static_cast<CompletionChannel*>(channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int /*comp_vector*/) {
  note_slow_call(__func__);
  if (quirks.completion_queue_errno != 0) return fail_with(quirks.completion_queue_errno, nullptr);
  if (cqe < 1 || cqe > 2 * static_cast<int>(kMaxQueueDepth)) return fail_with(EINVAL, nullptr);
  ibv_cq description{};
  description.context = context;
  description.channel = channel;
  description.cq_context = cq_context;
  description.cqe = cqe;
  if (channel != nullptr) ++channel_of(description)->queues;
  return new CompletionQueue(description);
}

int ibv_destroy_cq(ibv_cq* cq) {
  auto* queue = static_cast<CompletionQueue*>(cq);
  WEIR_ASSERT(queue->work_queues == 0);
  if (CompletionChannel* channel = channel_of(*cq)) {
    channel->remove(*queue);
    --channel->queues;
  }
  Context::of(cq->context).events.withdraw(cq);
  delete queue;
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  CompletionQueue* const queue = static_cast<CompletionChannel*>(channel)->take();
  if (queue == nullptr) return -1;
  *cq = queue;
  *cq_context = queue->cq_context;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  channel_of(*cq)->acknowledge(*static_cast<CompletionQueue*>(cq), nevents);
}

}  // extern "C"

}  // namespace weir::stand_in
