// The members of an epoll set, and who watches each.
#include "tools/posix/epoll.h"

#include "tools/posix/libc.h"
#include "tools/posix/signals.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

constexpr std::uint32_t kAllowedWithExclusive =
    EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP | EPOLLWAKEUP | EPOLLET | EPOLLEXCLUSIVE;

int kernel_control(int set, int operation, int fd, epoll_event event) {
  return from_libc(libc::epoll_ctl(set, operation, fd, &event));
}

epoll_event own_event(std::uint32_t number, std::uint32_t flags = 0) {
  return {EPOLLIN | EPOLLET | flags, {.u64 = kOwnEventTag | number}};
}

}  // namespace

Answer Epoll::control(int set, int operation, int fd, File& file, const epoll_event* event) {
  if (operation != EPOLL_CTL_DEL && event == nullptr) return -EFAULT;
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (file.kind() == Kind::kEpoll) {
    note_kernel_member();
    const int result = kernel_control(set, operation, fd, event ? *event : epoll_event{});
    if (result != 0 || operation == EPOLL_CTL_MOD) return result;
    std::erase_if(inner_sets_,
                  [&](const auto& old) { return old.expired() || old.lock().get() == &file; });
    if (operation == EPOLL_CTL_ADD) inner_sets_.push_back(file.weak_from_this());
    has_inner_sets_ = !inner_sets_.empty();
    return 0;
  }

  const bool is_exclusive = operation != EPOLL_CTL_DEL && (event->events & EPOLLEXCLUSIVE) != 0;
  if (is_exclusive &&
      (operation == EPOLL_CTL_MOD || (event->events & ~kAllowedWithExclusive) != 0)) {
    return -EINVAL;
  }
  const auto found = items_.find({fd, &file});
  int result = 0;
  if (found == items_.end()) {
    if (operation != EPOLL_CTL_ADD) return kAskKernel;
    result = add(set, fd, file, *event);
  } else if (operation == EPOLL_CTL_MOD) {
    result = modify(set, found->second, *event);
  } else if (operation == EPOLL_CTL_DEL) {
    if (found->second.registered != Side::kWeir) kernel_control(set, operation, fd, {});
    erase(found->second);
  } else {
    return operation == EPOLL_CTL_ADD ? -EEXIST : -EINVAL;
  }
  return result;
}

int Epoll::add(int set, int fd, File& file, const epoll_event& event) {
  if (!make_bell(set)) return -ENOMEM;
  Item& item = insert(fd, file.shared_from_this());
  item.wanted = event;
  if (const int error = register_with_kernel(set, item)) {
    erase(item);
    return error;
  }
  item.wake();
  return 0;
}

int Epoll::modify(int set, Item& item, const epoll_event& event) {
  if ((item.wanted.events & EPOLLEXCLUSIVE) != 0) return -EINVAL;
  item.wanted = event;
  item.is_spent = false;
  item.reported.reset();
  item.wake();
  return item.registered == Side::kKernel ? kernel_control(set, EPOLL_CTL_MOD, item.fd, event) : 0;
}

void Epoll::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  for (auto& [key, item] : items_) item.file->remove_watcher(item);
  items_.clear();
  active_.clear();
  const std::scoped_lock woken_lock(woken_mutex_);
  woken_.clear();
  bell_.reset();
}

// The kernel's set is shared with the parent, so the child changes it only once it uses it.
std::shared_ptr<File> Epoll::make_heir() {
  auto heir = std::make_shared<Epoll>();
  heir->note_kernel_member();
  for (const auto& [key, item] : items_) {
    if (!item.file->heir()) continue;
    Item& copy = heir->insert(item.fd, item.file->heir());
    copy.wanted = item.wanted;
    copy.registered = item.registered;
    copy.is_spent = item.is_spent;
    copy.kernel_may_be_ready = item.registered == Side::kBoth;
    copy.wake();
  }
  return heir;
}

void Epoll::on_woken(Item& item) {
  const std::scoped_lock lock(woken_mutex_);
  if (std::exchange(item.is_woken, true)) return;
  const bool is_first = woken_.empty();
  woken_.push_back(&item);
  has_woken_ = true;
  if (is_first && bell_ && (sleepers_ != 0 || is_watched_from_outside_)) bell_->ring();
}

// It is edge-triggered, so it need not be read.
bool Epoll::make_bell(int set) {
  if (bell_) return true;
  const Inside inside;
  auto bell = std::make_unique<Bell>();
  if (kernel_control(set, EPOLL_CTL_ADD, bell->fd(), own_event(kBellNumber)) != 0) return false;
  const std::scoped_lock lock(woken_mutex_);
  bell_ = std::move(bell);
  return true;
}

Epoll::Item& Epoll::insert(int fd, std::shared_ptr<File> file) {
  Item& item = items_.try_emplace({fd, file.get()}, *this, fd, file).first->second;
  file->add_watcher(item);
  return item;
}

void Epoll::erase(Item& item) {
  item.file->remove_watcher(item);
  if (item.is_active) std::erase(active_, &item);
  {
    const std::scoped_lock lock(woken_mutex_);
    if (item.is_woken) std::erase(woken_, &item);
  }
  items_.erase({item.fd, item.file.get()});
}

void Epoll::activate(Item& item) {
  if (!std::exchange(item.is_active, true)) active_.push_back(&item);
}

// A socket changes sides as it connects, listens or is relayed.
int Epoll::register_with_kernel(int set, Item& item) {
  Side side = item.file->side();
  if (side == Side::kClosed || (side == Side::kKernel && item.is_spent)) side = Side::kWeir;
  if (side == item.registered || !table::refers_to(item.fd, *item.file)) return 0;

  const Inside inside;
  if (item.registered != Side::kWeir) kernel_control(set, EPOLL_CTL_DEL, item.fd, {});
  item.registered = side;
  if (side == Side::kWeir) return 0;
  note_kernel_member();
  // For a listener the kernel only wakes the item, so that one event tells of both its queues.
  item.kernel_may_be_ready = side == Side::kBoth;
  const epoll_event own =
      own_event(static_cast<std::uint32_t>(item.fd), item.wanted.events & EPOLLEXCLUSIVE);
  return kernel_control(set, EPOLL_CTL_ADD, item.fd, side == Side::kBoth ? own : item.wanted);
}

void Epoll::take_woken(int set) {
  if (!has_woken_) return;
  {
    const std::scoped_lock lock(woken_mutex_);
    taken_.swap(woken_);
    has_woken_ = false;
    for (Item* item : taken_) item->is_woken = false;
  }
  if (!taken_.empty()) make_bell(set);
  for (Item* item : taken_) {
    const Side side = item->file->side();
    if (side == Side::kClosed) {
      erase(*item);
      continue;
    }
    if (side != Side::kWeir) item->file->use();
    register_with_kernel(set, *item);
    if (side != Side::kKernel) activate(*item);
  }
  taken_.clear();
}

}  // namespace weir::posix
