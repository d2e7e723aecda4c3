#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/socket/endpoint.h"
#include "core/transport/completion_queue.h"
#include "core/transport/runtime.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir::sockets {

// A connection, as the progress task sees it. It is called with no lock held.
class QueueMember {
 public:
  virtual ~QueueMember() = default;

  // The answer to its inbox's arm().
  virtual void on_wakeup() = 0;

  // See IntakeTicker. `has_polled` says that it has itself found completions since the last tick. A
  // tick may call it twice with the same time.
  virtual void on_tick(transport::Time now, bool has_polled) = 0;
};

using QueueMembers = std::vector<std::shared_ptr<QueueMember>>;

struct ActiveMember {
  std::shared_ptr<QueueMember> member;
  bool has_polled;
};

class Inbox;

// A completion queue that connections share. Whoever polls it sorts the others' completions into
// their inboxes. It never overruns, since each member has reserved room for all its requests.
//
// While any inbox is armed, or is owed its wake-up, the queue is armed or has an event on its way.
class SharedQueue {
 public:
  // No connection reserves less.
  static constexpr std::uint32_t kLeastReserved = 2 * Options::kMinQueueSize;

  // A queue with room for one connection only is given that one's mutex, so that its polls take no
  // second lock. Any other has its own, which is taken after a connection's.
  SharedQueue(transport::Runtime& runtime, std::unique_ptr<transport::CompletionQueue> queue,
              std::uint32_t capacity, std::shared_ptr<transport::Mutex> exclusive_mutex);
  ~SharedQueue();

  [[nodiscard]] transport::CompletionQueue& queue() const { return *queue_; }
  [[nodiscard]] std::uint32_t capacity() const { return capacity_; }

  // Takes room for a new member, if there is any. Only one task at a time may call it.
  [[nodiscard]] bool reserve(std::uint32_t completions);

  // Answers a completion event, and appends the members that are to be woken.
  void on_event(QueueMembers& woken);

  // Appends the members that have had a completion since the last call. While any member polls, it
  // takes no lock that a poll does.
  void collect_active(std::vector<ActiveMember>& active);

  // Makes sure that the next completion brings an event, unless collect_active() shows it.
  void watch();

  void refuse_members() { takes_members_ = false; }

 private:
  friend class Inbox;

  // What a member has had since the last tick. Members raise it under the lock, and ticks lower it.
  enum class Activity : std::uint8_t { kNone, kCompletion, kPolled };

  // These need the lock.
  Status arm();
  void drain();
  void fail();
  void deliver(const transport::Completion& completion);

  const std::unique_ptr<transport::CompletionQueue> queue_;
  const std::uint32_t capacity_;
  const bool is_exclusive_;
  const std::shared_ptr<transport::Mutex> mutex_;
  std::atomic<std::uint32_t> reserved_ = 0;  // At most capacity_.
  std::atomic<bool> takes_members_ = true;

  bool is_armed_ = false;
  bool has_failed_ = false;
  std::size_t armed_inboxes_ = 0;
  std::unordered_map<std::uint32_t, Inbox*> inboxes_;  // By the queue pair's number.
  std::vector<Inbox*> due_;                            // Owed their wake-ups.

  // Each member has a seat. A tick reads one byte for each, and nothing else of the idle ones.
  const std::unique_ptr<transport::Mutex> seats_mutex_;  // Taken last.
  std::vector<const Inbox*> seats_;                      // Null where free.
  std::vector<std::atomic<Activity>> activity_;
};

// One connection's part of a SharedQueue. To its Stream it is a completion queue of its own. Call
// it with the connection's lock held, but destroy it after the queue pair, with or without.
class Inbox final : public transport::Completions {
 public:
  // It takes over `capacity` that has been reserved in the queue.
  Inbox(std::shared_ptr<SharedQueue> queue, std::uint32_t capacity,
        std::weak_ptr<QueueMember> member);
  Inbox(const Inbox&) = delete;
  Inbox& operator=(const Inbox&) = delete;
  ~Inbox() override;

  [[nodiscard]] transport::CompletionQueue& queue() const { return shared_->queue(); }

  // Between these two it gets that queue pair's completions. Open it before anything is posted.
  Status open(std::uint32_t queue_pair);
  void close();

  Result<std::size_t> poll(std::span<transport::Completion> completions) override;
  Status arm() override;

  // For a tick that has polled, which is no sign that the program does.
  void forget_poll();

 private:
  friend class SharedQueue;

  enum class State : std::uint8_t { kClosed, kUnarmed, kArmed, kDue };

  [[nodiscard]] Lock lock_queue() const;

  Result<std::size_t> poll_alone(std::span<transport::Completion> completions);
  Result<std::size_t> sort(std::span<transport::Completion> completions);

  // These need the queue's lock.
  void push(const transport::Completion& completion);
  void note_completion();
  void note_poll() {
    activity_->store(SharedQueue::Activity::kPolled, std::memory_order_relaxed);
    if (state_ == State::kArmed) [[unlikely]]
      make_due();
  }
  void make_due();

  const std::shared_ptr<SharedQueue> shared_;
  transport::CompletionQueue& queue_;
  const std::weak_ptr<QueueMember> member_;
  const std::uint32_t capacity_;
  const bool is_exclusive_;
  std::uint32_t queue_pair_ = 0;
  State state_ = State::kClosed;
  std::atomic<SharedQueue::Activity>* activity_ = nullptr;  // Of its seat.

  // A ring of what others have polled for it.
  std::vector<transport::Completion> ring_;
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;  // At most capacity_.
};

}  // namespace weir::sockets
