#include "backends/shm/event_source.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>

namespace weir::shm {

using transport::Event;

Status EventSource::open(Descriptors& descriptors) {
  const std::scoped_lock lock(mutex_);
  if (set_) return {};
  Result<Descriptor> set = descriptors.open([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (!set) return set.error();
  Result<Descriptor> flag = descriptors.open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (!flag) return flag.error();
  epoll_event wanted{EPOLLIN, {.fd = **flag}};
  if (epoll_ctl(**set, EPOLL_CTL_ADD, **flag, &wanted) != 0) return failure(errno);
  set_ = std::move(*set);
  has_posted_ = std::move(*flag);
  return {};
}

Status EventSource::watch(int socket, std::uint32_t conditions, Reader& reader) {
  const std::scoped_lock lock(mutex_);
  epoll_event wanted{conditions, {.fd = socket}};
  const int change = readers_.contains(socket) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
  if (epoll_ctl(*set_, change, socket, &wanted) != 0) return failure(errno);
  readers_[socket] = &reader;
  return {};
}

void EventSource::forget(int socket) {
  const std::scoped_lock lock(mutex_);
  if (readers_.erase(socket) != 0) epoll_ctl(*set_, EPOLL_CTL_DEL, socket, nullptr);
}

// By syscall(), because a program's thread may come here, and write() is a cancellation point.
void EventSource::post(Event event) {
  const std::scoped_lock lock(posted_mutex_);
  const eventfd_t one = 1;
  if (posted_.empty()) syscall(SYS_write, *has_posted_, &one, sizeof one);
  posted_.push_back(std::move(event));
}

void EventSource::list_channels(std::vector<transport::Channel>& channels) {
  const std::scoped_lock lock(mutex_);
  if (set_) channels.push_back(*set_);
}

void EventSource::read(transport::Channel /*channel*/, std::vector<Event>& events) {
  const std::scoped_lock lock(mutex_);
  if (const std::scoped_lock posted_lock(posted_mutex_); !posted_.empty()) {
    eventfd_t count = 0;
    eventfd_read(*has_posted_, &count);
    std::ranges::move(posted_, std::back_inserter(events));
    posted_.clear();
  }
  std::array<epoll_event, 32> ready{};
  const int count = epoll_wait(*set_, ready.data(), ready.size(), 0);
  for (const epoll_event& each :
       std::span(ready).first(static_cast<std::size_t>(std::max(count, 0)))) {
    const auto reader = readers_.find(int{each.data.fd});
    if (reader != readers_.end()) reader->second->on_ready(events);
  }
}

}  // namespace weir::shm
