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

Descriptor Descriptors::adopt(int number) {
  const auto no_fork = delay_forks();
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
