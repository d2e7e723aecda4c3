#include "backends/shm/descriptors.h"

#include <unistd.h>

#include <system_error>
#include <thread>

namespace weir::shm {

Descriptor::~Descriptor() {
  if (number_ < 0) return;
  const auto no_fork = owner_->delay_forks();
  owner_->open_.erase(number_);
  close(number_);
}

void Descriptor::keep_in_children() const {
  if (owner_->place_ != nullptr) owner_->place_(number_, true);
}

Descriptor Descriptors::adopt(int number) {
  const auto no_fork = delay_forks();
  if (place_ != nullptr) number = place_(number, false);
  open_.insert(number);
  return {*this, number};
}

void Descriptors::after_fork_in_child() {
  for (const int number : open_) close(number);
}

void close_apart(int number) {
  try {
    std::thread([number] { close(number); }).detach();
  } catch (const std::system_error&) {
    close(number);
  }
}

}  // namespace weir::shm
