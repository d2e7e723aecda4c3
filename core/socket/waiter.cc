#include "core/socket/waiter.h"

#include <utility>

namespace weir::sockets {

void Sleeper::wake() {
  const Lock lock(*mutex_);
  was_woken_ = true;
  woken_->notify_all();
}

transport::Wake Sleeper::sleep(transport::Time deadline, const char* reason) {
  const Lock lock(*mutex_);
  const transport::Wake wake =
      was_woken_ ? transport::Wake::kNotified : woken_->wait(*mutex_, deadline, reason);
  was_woken_ = false;
  return wake;
}

std::unique_ptr<Sleeper> Waiter::borrow() {
  const Lock lock(*mutex_);
  if (spare_.empty()) return std::make_unique<Sleeper>(runtime_);
  std::unique_ptr<Sleeper> sleeper = std::move(spare_.back());
  spare_.pop_back();
  return sleeper;
}

void Waiter::give_back(std::unique_ptr<Sleeper> sleeper) {
  const Lock lock(*mutex_);
  spare_.push_back(std::move(sleeper));
}

}  // namespace weir::sockets
