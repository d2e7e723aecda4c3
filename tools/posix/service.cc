#include "tools/posix/service.h"

#include <algorithm>
#include <array>
#include <climits>

#include "core/socket/deadline.h"
#include "tools/posix/libc.h"

namespace weir::posix {
namespace {

constexpr std::uint64_t kBellId = 0;

void add_to(int epoll, int fd, std::uint32_t events, std::uint64_t id) {
  epoll_event event{events, {.u64 = id}};
  libc::epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event);
}

int milliseconds_until(Time time) {
  if (time == kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(time - now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
}

}  // namespace

void Chore::wake() {
  if (Service* service = service_) service->schedule(id_);
}

void Chore::watch(int fd) {
  constexpr std::uint32_t kEvents = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;
  if (Service* service = service_) add_to(*service->epoll_, fd, kEvents, id_);
}

void Chore::unwatch(int fd) {
  if (Service* service = service_) libc::epoll_ctl(*service->epoll_, EPOLL_CTL_DEL, fd, nullptr);
}

bool Service::add(const std::shared_ptr<Chore>& chore) {
  if (!start()) return false;
  if (chore->service_ == nullptr) {
    const std::scoped_lock lock(mutex_);
    chore->id_ = ++last_id_;
    chore->service_ = this;
    chores_.emplace(chore->id_, chore);
  }
  chore->wake();
  return true;
}

bool Service::wait_for_chores(Time start, Time limit) {
  std::unique_lock stepping(step_mutex_);
  for (;;) {
    Duration patience{};
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& [id, chore] : chores_) {
        patience = std::max(patience, chore->exit_patience(start));
      }
    }
    const Time end = sockets::deadline_after(start, patience);
    if (now() >= std::min(end, limit)) return now() >= end;
    stepped_.wait_for(stepping, std::min({end, limit, now() + std::chrono::hours(1)}) - now());
  }
}

bool Service::has_thread() {
  const std::scoped_lock lock(start_mutex_);
  return thread_ != nullptr;
}

void Service::stop() {
  std::unique_lock lock(start_mutex_);
  is_stopping_ = true;
  const std::unique_ptr<transport::Task> thread = std::move(thread_);
  lock.unlock();
  if (thread) bell_->ring();
}

void Service::resume() {
  is_stopping_ = false;
  if (!epoll_ || !start()) return;
  const std::scoped_lock lock(mutex_);
  for (const auto& [id, chore] : chores_) due_.insert(id);
  bell_->ring();
}

bool Service::start() {
  const std::scoped_lock lock(start_mutex_);
  if (thread_ || is_stopping_) return !is_stopping_;
  if (!epoll_) {
    bell_ = std::make_unique<Bell>();
    if (bell_->fd() >= 0) epoll_ = OwnDescriptor(libc::epoll_create1(EPOLL_CLOEXEC));
    if (!epoll_) return false;
    add_to(*epoll_, bell_->fd(), EPOLLIN | EPOLLET, kBellId);
  }
  thread_ = runtime_.spawn("weir-service", [this] { run(); });
  return thread_ != nullptr;
}

void Service::run() {
  std::array<epoll_event, 64> events{};
  for (Time next = kNever; !is_stopping_;) {
    const int count =
        libc::epoll_wait(*epoll_, events.data(), events.size(), milliseconds_until(next));
    std::set<std::uint64_t> due;
    {
      const std::scoped_lock lock(mutex_);
      due.swap(due_);
    }
    for (int i = 0; i < count; ++i) due.insert(std::uint64_t{events[i].data.u64});
    const Time time = now();
    for (auto timer = timers_.begin(); timer != timers_.end() && timer->first <= time; ++timer) {
      due.insert(timer->second);
    }
    for (const std::uint64_t id : due) step(id);
    next = timers_.empty() ? kNever : timers_.begin()->first;
    stepped_.notify_all();
  }
}

void Service::step(std::uint64_t id) {
  const std::scoped_lock stepping(step_mutex_);
  std::unique_lock lock(mutex_);
  const auto found = chores_.find(id);
  if (found == chores_.end()) return;
  const std::shared_ptr<Chore> chore = found->second;
  lock.unlock();

  const std::optional<Time> next = chore->step();
  timers_.erase({chore->next_step_, id});
  chore->next_step_ = next.value_or(kNever);
  if (chore->next_step_ != kNever) timers_.emplace(*next, id);
  if (next) return;
  lock.lock();
  chores_.erase(id);
  lock.unlock();
}

void Service::schedule(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (due_.empty()) bell_->ring();
  due_.insert(id);
}

}  // namespace weir::posix
