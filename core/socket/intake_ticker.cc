#include "core/socket/intake_ticker.h"

#include <algorithm>
#include <utility>

#include "core/transport/assert.h"

namespace weir::sockets {

IntakeTicker::IntakeTicker(transport::Runtime& runtime, EventLoop& loop)
    : runtime_(runtime),
      mutex_(runtime.make_mutex()),
      last_tick_(-kPeriod),
      timer_(loop, [this](Duration /*lateness*/) {
        tick();
        return std::nullopt;
      }) {
  // So that the first ticks of a few connections allocate no more than the later ones.
  followed_.reserve(4);
  members_.reserve(4);
}

void IntakeTicker::follow(const std::shared_ptr<SharedQueue>& queue) {
  const auto is_it = [&](const std::weak_ptr<SharedQueue>& other) {
    return !other.owner_before(queue) && !queue.owner_before(other);
  };
  if (std::ranges::any_of(followed_, is_it)) return;
  followed_.push_back(queue);
  const Lock lock(*mutex_);
  start();
}

void IntakeTicker::visit(std::weak_ptr<QueueMember> member) {
  const Lock lock(*mutex_);
  asked_.push_back(std::move(member));
  start();
}

// The event that starts the ticks was a wake-up too, and takes a period of its own.
void IntakeTicker::start() {
  if (std::exchange(is_ticking_, true)) return;
  timer_.set(std::max(runtime_.now(), last_tick_ + kPeriod) + kPeriod);
}

// A visit may copy a megabyte, so the loop gets to read its events after every few.
void IntakeTicker::tick() {
  constexpr std::size_t kVisitsInATurn = 4;
  if (members_.empty()) list_members();
  if (members_.empty()) return;
  for (std::size_t visits = 0; visited_ < members_.size() && visits < kVisitsInATurn; ++visited_) {
    const auto& [member, has_polled] = members_[visited_];
    member->on_tick(last_tick_, has_polled);
    if (!has_polled) ++visits;
  }
  if (visited_ < members_.size()) return timer_.set(runtime_.now());
  members_.clear();
  visited_ = 0;
  timer_.set(last_tick_ + kPeriod);
}

void IntakeTicker::list_members() {
  collect();
  if (members_.empty()) {
    for (const std::weak_ptr<SharedQueue>& followed : followed_) {
      if (const auto queue = followed.lock()) queue->watch();
    }
    collect();
  }

  const Lock lock(*mutex_);
  WEIR_ASSERT(is_ticking_);
  last_tick_ = runtime_.now();
  if (members_.empty()) followed_.clear();
  for (const std::weak_ptr<QueueMember>& asked : asked_) {
    if (std::shared_ptr<QueueMember> member = asked.lock())
      members_.push_back({std::move(member), false});
  }
  asked_.clear();
  is_ticking_ = !members_.empty();
}

void IntakeTicker::collect() {
  std::erase_if(followed_, [](const auto& queue) { return queue.expired(); });
  for (const std::weak_ptr<SharedQueue>& followed : followed_) {
    if (const auto queue = followed.lock()) queue->collect_active(members_);
  }
}

}  // namespace weir::sockets
