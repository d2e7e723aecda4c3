#include "core/socket/shared_queue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/transport/assert.h"

namespace weir::sockets {

using transport::Completion;

namespace {

void append(QueueMembers& members, const std::weak_ptr<QueueMember>& member) {
  if (std::shared_ptr<QueueMember> alive = member.lock()) members.push_back(std::move(alive));
}

}  // namespace

SharedQueue::SharedQueue(transport::Runtime& runtime,
                         std::unique_ptr<transport::CompletionQueue> queue, std::uint32_t capacity,
                         std::shared_ptr<transport::Mutex> exclusive_mutex)
    : queue_(std::move(queue)),
      capacity_(capacity),
      is_exclusive_(exclusive_mutex != nullptr),
      mutex_(is_exclusive_ ? std::move(exclusive_mutex) : runtime.make_mutex()),
      seats_mutex_(runtime.make_mutex()),
      activity_(is_exclusive_ ? 1 : capacity / kLeastReserved) {}

SharedQueue::~SharedQueue() { WEIR_ASSERT(reserved_ == 0 && inboxes_.empty()); }

bool SharedQueue::reserve(std::uint32_t completions) {
  WEIR_ASSERT(completions >= kLeastReserved);
  if (!takes_members_ || completions > capacity_ - reserved_) return false;
  reserved_ += completions;
  if (is_exclusive_) refuse_members();
  return true;
}

void SharedQueue::on_event(QueueMembers& woken) {
  const Lock lock(*mutex_);
  is_armed_ = false;
  drain();
  if (armed_inboxes_ != 0) {
    static_cast<void>(arm());
    drain();
  }
  WEIR_ASSERT(is_armed_ || armed_inboxes_ == 0 || has_failed_);
  for (Inbox* inbox : due_) {
    WEIR_ASSERT(inbox->state_ == Inbox::State::kDue);
    inbox->state_ = Inbox::State::kUnarmed;
    append(woken, inbox->member_);
  }
  due_.clear();
}

void SharedQueue::collect_active(std::vector<ActiveMember>& active) {
  Lock seats(*seats_mutex_);
  const std::span in_use = std::span(activity_).first(seats_.size());
  if (std::ranges::none_of(in_use, [](const auto& had) { return had == Activity::kPolled; })) {
    seats.unlock();
    Lock lock(*mutex_);
    drain();
    lock.unlock();
    seats.lock();
  }
  for (std::size_t seat = 0; seat < seats_.size(); ++seat) {
    if (activity_[seat].load(std::memory_order_relaxed) == Activity::kNone) continue;
    // A member that has polled may have made its last call since, so it stays for another tick.
    const bool has_polled = activity_[seat].exchange(Activity::kNone) == Activity::kPolled;
    if (Activity none = Activity::kNone; has_polled) {
      activity_[seat].compare_exchange_strong(none, Activity::kCompletion);
    }
    if (auto member = seats_[seat]->member_.lock())
      active.push_back({std::move(member), has_polled});
  }
}

void SharedQueue::watch() {
  const Lock lock(*mutex_);
  static_cast<void>(arm());
  drain();
}

Status SharedQueue::arm() {
  if (is_armed_) return {};
  const Status armed = queue_->arm();
  is_armed_ = static_cast<bool>(armed);
  if (!armed) fail();
  return armed;
}

// The next event or tick reaches every member, which then meets the failure in a call of its own.
void SharedQueue::fail() {
  refuse_members();
  if (std::exchange(has_failed_, true)) return;
  for (const auto& [number, inbox] : inboxes_) inbox->note_completion();
}

// All that was there at the start lies within `capacity_` entries, so busy members cannot keep this
// going.
void SharedQueue::drain() {
  if (is_exclusive_ && inboxes_.empty()) return;  // See DeviceLimits::shares_completion_queues.
  std::array<Completion, 32> completions;
  for (std::size_t taken = 0; taken < capacity_; taken += completions.size()) {
    const Result<std::size_t> polled = queue_->poll(completions);
    if (!polled) return fail();
    for (const Completion& completion : std::span(completions).first(*polled)) deliver(completion);
    if (*polled < completions.size()) return;
  }
}

// What a closed connection left behind is dropped.
void SharedQueue::deliver(const Completion& completion) {
  const auto inbox = inboxes_.find(completion.queue_pair);
  if (inbox != inboxes_.end()) inbox->second->push(completion);
}

Inbox::Inbox(std::shared_ptr<SharedQueue> queue, std::uint32_t capacity,
             std::weak_ptr<QueueMember> member)
    : shared_(std::move(queue)),
      queue_(shared_->queue()),
      member_(std::move(member)),
      capacity_(capacity),
      is_exclusive_(shared_->is_exclusive_),
      ring_(capacity) {}

// The room is free only once the queue pair's last completions have been taken out.
Inbox::~Inbox() {
  WEIR_ASSERT(state_ == State::kClosed && shared_->reserved_ >= capacity_);
  if (!is_exclusive_) {
    const Lock lock = lock_queue();
    shared_->drain();
  }
  shared_->reserved_ -= capacity_;
}

Status Inbox::open(std::uint32_t queue_pair) {
  const Lock lock = lock_queue();
  WEIR_ASSERT(state_ == State::kClosed);
  // The first member has the queue watched for the intake. A later one may have got the number of a
  // destroyed queue pair, whose completions must not be taken for its own.
  if (shared_->inboxes_.empty()) {
    if (const Status armed = shared_->arm(); !armed) return armed;
  }
  if (!is_exclusive_) shared_->drain();
  const bool is_new = shared_->inboxes_.emplace(queue_pair, this).second;
  WEIR_ASSERT(is_new);
  // So that sorting never allocates.
  shared_->due_.reserve(std::bit_ceil(shared_->inboxes_.size()));

  const Lock seats_lock(*shared_->seats_mutex_);
  std::vector<const Inbox*>& seats = shared_->seats_;
  const auto seat = static_cast<std::size_t>(std::ranges::find(seats, nullptr) - seats.begin());
  if (seat == seats.size()) seats.emplace_back();
  seats[seat] = this;
  activity_ = &shared_->activity_.at(seat);
  queue_pair_ = queue_pair;
  state_ = State::kUnarmed;
  return {};
}

void Inbox::close() {
  const Lock lock = lock_queue();
  const State state = std::exchange(state_, State::kClosed);
  if (state == State::kClosed) return;
  if (state == State::kArmed) --shared_->armed_inboxes_;
  if (state == State::kDue) std::erase(shared_->due_, this);
  shared_->inboxes_.erase(queue_pair_);

  const Lock seats_lock(*shared_->seats_mutex_);
  shared_->seats_[static_cast<std::size_t>(activity_ - shared_->activity_.data())] = nullptr;
  std::exchange(activity_, nullptr)->store(SharedQueue::Activity::kNone);
}

Result<std::size_t> Inbox::poll(std::span<Completion> completions) {
  return is_exclusive_ && size_ == 0 ? poll_alone(completions) : sort(completions);
}

inline Result<std::size_t> Inbox::poll_alone(std::span<Completion> completions) {
  Result<std::size_t> polled = queue_.poll(completions);
  if (polled && *polled != 0) note_poll();
  return polled;
}

Status Inbox::arm() {
  const Lock lock = lock_queue();
  WEIR_ASSERT(state_ == State::kUnarmed);
  if (const Status armed = shared_->arm(); !armed) return armed;
  state_ = State::kArmed;
  ++shared_->armed_inboxes_;
  return {};
}

void Inbox::forget_poll() {
  auto polled = SharedQueue::Activity::kPolled;
  activity_->compare_exchange_strong(polled, SharedQueue::Activity::kCompletion);
}

Lock Inbox::lock_queue() const { return is_exclusive_ ? Lock() : Lock(*shared_->mutex_); }

[[gnu::noinline]] Result<std::size_t> Inbox::sort(std::span<Completion> completions) {
  const Lock lock = lock_queue();
  std::size_t found = 0;
  for (; found < completions.size() && size_ != 0; --size_) {
    completions[found++] = ring_[head_];
    head_ = head_ + 1 == capacity_ ? 0 : head_ + 1;
  }
  // As in SharedQueue::drain(), the others cannot keep this going.
  for (std::size_t taken = 0; found < completions.size() && taken < shared_->capacity_;) {
    const std::span<Completion> rest = completions.subspan(found);
    const Result<std::size_t> polled = queue_.poll(rest);
    if (!polled && found == 0) return polled;
    if (!polled) break;
    for (const Completion& completion : rest.first(*polled)) {
      if (completion.queue_pair != queue_pair_) {
        shared_->deliver(completion);
      } else if (Completion& place = completions[found++]; &place != &completion) {
        place = completion;
      }
    }
    if (*polled < rest.size()) break;
    taken += *polled;
  }
  if (found != 0) note_poll();
  return found;
}

void Inbox::push(const Completion& completion) {
  WEIR_ASSERT(size_ < capacity_);
  ring_[(head_ + size_++) % capacity_] = completion;
  note_completion();
}

void Inbox::note_completion() {
  if (activity_->load(std::memory_order_relaxed) == SharedQueue::Activity::kNone) {
    activity_->store(SharedQueue::Activity::kCompletion, std::memory_order_relaxed);
  }
  if (state_ == State::kArmed) make_due();
}

// An armed stream counts on its wake-up even for a completion that it has polled itself.
void Inbox::make_due() {
  WEIR_ASSERT(state_ == State::kArmed);
  state_ = State::kDue;
  --shared_->armed_inboxes_;
  shared_->due_.push_back(this);
}

}  // namespace weir::sockets
