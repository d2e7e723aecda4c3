#include "core/socket/shared_queue.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/transport/assert.h"

namespace weir::sockets {

using transport::Completion;

namespace {

void append(QueueMembers& members, const std::weak_ptr<QueueMember>& member) {
  if (std::shared_ptr<QueueMember> alive = member.lock()) members.push_back(std::move(alive));
}

}  // namespace

SharedQueue::SharedQueue(std::unique_ptr<transport::CompletionQueue> queue, std::uint32_t capacity,
                         std::shared_ptr<transport::Mutex> mutex, bool is_exclusive)
    : queue_(std::move(queue)),
      mutex_(std::move(mutex)),
      capacity_(capacity),
      is_exclusive_(is_exclusive) {}

SharedQueue::~SharedQueue() { WEIR_ASSERT(reserved_ == 0 && inboxes_.empty()); }

bool SharedQueue::reserve(std::uint32_t completions) {
  if (!takes_members_ || completions > capacity_ - reserved_) return false;
  reserved_ += completions;
  if (is_exclusive_) takes_members_ = false;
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
  WEIR_ASSERT(is_armed_ || armed_inboxes_ == 0);
  for (Inbox* inbox : due_) {
    WEIR_ASSERT(inbox->state_ == Inbox::State::kDue);
    inbox->state_ = Inbox::State::kUnarmed;
    append(woken, inbox->member_);
  }
  due_.clear();
}

void SharedQueue::collect_active(QueueMembers& active, bool arms) {
  const Lock lock(*mutex_);
  if (arms) static_cast<void>(arm());
  drain();
  for (Inbox* inbox : active_) {
    inbox->is_active_ = false;
    append(active, inbox->member_);
  }
  active_.clear();
}

void SharedQueue::on_failed(QueueMembers& members) {
  takes_members_ = false;
  const Lock lock(*mutex_);
  for (const auto& [number, inbox] : inboxes_) append(members, inbox->member_);
}

Status SharedQueue::arm() {
  if (is_armed_) return {};
  const Status armed = queue_->arm();
  is_armed_ = static_cast<bool>(armed);
  if (!armed) fail();
  return armed;
}

// Every member that waits is woken, and then meets the failure in a call of its own.
void SharedQueue::fail() {
  takes_members_ = false;
  for (const auto& [number, inbox] : inboxes_) {
    if (inbox->state_ == Inbox::State::kArmed) inbox->list();
  }
}

// All that was there at the start lies within `capacity_` entries, so busy members cannot keep this
// going.
void SharedQueue::drain() {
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
  for (std::vector<Inbox*>* list : {&shared_->due_, &shared_->active_}) {
    if (list->capacity() < shared_->inboxes_.size()) list->reserve(2 * shared_->inboxes_.size());
  }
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
  if (is_active_) std::erase(shared_->active_, this);
  shared_->inboxes_.erase(queue_pair_);
}

Result<std::size_t> Inbox::poll(std::span<Completion> completions) {
  if (!is_exclusive_ || size_ != 0) return sort(completions);
  Result<std::size_t> polled = queue_.poll(completions);
  if (polled && *polled != 0) notice_completion();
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

Lock Inbox::lock_queue() const { return is_exclusive_ ? Lock() : Lock(*shared_->mutex_); }

[[gnu::noinline]] Result<std::size_t> Inbox::sort(std::span<Completion> completions) {
  const Lock lock = lock_queue();
  std::size_t found = 0;
  for (; found < completions.size() && size_ != 0; --size_) {
    completions[found++] = ring_[head_];
    head_ = head_ + 1 == capacity_ ? 0 : head_ + 1;
  }
  const std::size_t sorted_before = found;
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
  if (found != sorted_before) notice_completion();
  return found;
}

void Inbox::push(const Completion& completion) {
  WEIR_ASSERT(size_ < capacity_);
  ring_[(head_ + size_++) % capacity_] = completion;
  notice_completion();
}

// An armed stream counts on its wake-up even for a completion that it has polled itself.
void Inbox::list() {
  if (!std::exchange(is_active_, true)) shared_->active_.push_back(this);
  if (state_ != State::kArmed) return;
  state_ = State::kDue;
  --shared_->armed_inboxes_;
  shared_->due_.push_back(this);
}

}  // namespace weir::sockets
