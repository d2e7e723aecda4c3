#include "core/posix/file.h"

#include <fcntl.h>

#include <algorithm>

#include "core/posix/epoll.h"
#include "core/posix/libc.h"
#include "core/posix/signals.h"
#include "core/transport/assert.h"

namespace weir::posix {

void File::add_watcher(sockets::Watcher& watcher) {
  const std::scoped_lock lock(watchers_mutex_);
  watchers_.push_back(&watcher);
}

void File::remove_watcher(sockets::Watcher& watcher) {
  const std::scoped_lock lock(watchers_mutex_);
  std::erase(watchers_, &watcher);
}

void File::wake_all_but(const sockets::Watcher* awake) {
  const std::scoped_lock lock(watchers_mutex_);
  for (sockets::Watcher* watcher : watchers_) {
    if (watcher != awake) watcher->wake();
  }
}

void File::join(const std::shared_ptr<Epoll>& set) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(sets_, [&](const auto& old) { return old.expired() || old.lock() == set; });
  sets_.push_back(set);
}

std::vector<std::shared_ptr<Epoll>> File::sets() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Epoll>> sets;
  for (const std::weak_ptr<Epoll>& joined : sets_) {
    if (std::shared_ptr<Epoll> set = joined.lock()) sets.push_back(std::move(set));
  }
  return sets;
}

void File::update_sets() {
  WEIR_ASSERT(is_inside());
  for (const std::shared_ptr<Epoll>& set : sets()) set->follow(*this);
}

void File::open(int fd, FastPaths& paths) {
  WEIR_ASSERT(paths_ == nullptr);
  number_ = fd;
  paths_ = &paths;
  paths.kernel.set_open(false);
  paths.kernel.clear_alarm();
}

void File::on_closing(int fd, int other, bool has_calls) {
  WEIR_ASSERT(is_inside());
  for (const std::shared_ptr<Epoll>& set : sets()) {
    other < 0 ? set->forget(*this, fd, is_shared()) : set->orphan(*this, fd);
  }
  if (other < 0 && !has_calls) return close();
  {
    const std::scoped_lock lock(mutex_);
    if (number() != fd) return;
    // As in the kernel, a call that is under way keeps the file open.
    if (other >= 0 || !keep_open()) number_ = other;
  }
  wake();  // A wait may be asleep on the old number.
}

void File::close() {
  if (!is_closed_.exchange(true)) on_close();
}

bool File::keep_open() {
  if (!kept_) kept_ = OwnDescriptor(libc::fcntl(number(), F_DUPFD_CLOEXEC, 0));
  if (kept_) number_ = *kept_;
  return static_cast<bool>(kept_);
}

void File::let_close() {
  number_ = -1;
  kept_ = {};
}

// Every watcher belongs to a thread or a descriptor that the child does not have.
void File::after_fork_in_child() {
  std::construct_at(&watchers_mutex_);
  watchers_.clear();
  mutex_.unlock();
}

}  // namespace weir::posix
