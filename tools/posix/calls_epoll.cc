#include <climits>

#include "tools/posix/calls.h"
#include "tools/posix/epoll.h"
#include "tools/posix/libc.h"
#include "tools/posix/on_jump.h"
#include "tools/posix/process.h"
#include "tools/posix/signals.h"
#include "tools/posix/socket.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

constexpr int kMostEvents = INT_MAX / sizeof(epoll_event);

void track_set(int fd, bool is_new) {
  const Inside inside;
  Process::get();
  auto set = std::make_shared<Epoll>();
  if (!is_new) set->note_kernel_member();
  table::install(fd, std::move(set));
}

[[gnu::noinline]] void note_kernel_member(int set) {
  const table::Reference file = table::find(set);
  if (auto* const epoll = file.as<Epoll>()) epoll->note_kernel_member();
}

// A set that was inherited through exec, or made by a raw system call.
bool is_untracked_set(int set, int fd) {
  const Inside inside;
  epoll_event nothing{};
  if (table::peek(set) != nullptr) return false;
  const int result = from_libc(libc::epoll_ctl(set, EPOLL_CTL_ADD, fd, &nothing));
  return result == 0 && libc::epoll_ctl(set, EPOLL_CTL_DEL, fd, nullptr) == 0;
}

Answer wait(int fd, epoll_event* events, int most, std::optional<Duration> timeout,
            const sigset_t* mask) {
  table::Reference file = table::find(fd);
  const OnJump on_jump([&file] { file = {}; });
  auto* const set = file.as<Epoll>();
  if (set == nullptr || most <= 0 || most > kMostEvents || !timeout) return kAskKernel;
  if (events == nullptr) return -EFAULT;
  return set->wait(fd, {events, static_cast<std::size_t>(most)}, *timeout, mask);
}

}  // namespace

int epoll_create1(int flags, Paths paths) {
  const bool is_tracked = !is_inside() && (paths == Paths::kRdmaOnly || may_accelerate());
  const int fd = libc::epoll_create1(flags);
  if (fd >= 0 && is_tracked) track_set(fd, true);
  return fd;
}

int epoll_ctl(int epoll, int operation, int fd, epoll_event* event) {
  if (!table::has_file(fd)) {
    if (operation == EPOLL_CTL_ADD && table::has_file(epoll)) note_kernel_member(epoll);
    return libc::epoll_ctl(epoll, operation, fd, event);
  }
  const table::Reference member = table::find(fd);
  if (member && operation == EPOLL_CTL_ADD && is_untracked_set(epoll, fd)) track_set(epoll, false);
  const table::Reference file = table::find(epoll);
  Answer answer = kAskKernel;
  if (auto* const set = file.as<Epoll>(); set != nullptr && member) {
    if (operation == EPOLL_CTL_ADD) member->use();
    answer = set->control(epoll, operation, fd, *member, event);
  }
  return answer ? to_libc(*answer) : libc::epoll_ctl(epoll, operation, fd, event);
}

int epoll_pwait(int epoll, epoll_event* events, int most, int timeout_ms, const sigset_t* mask) {
  if (table::has_file(epoll)) {
    const Answer answer = wait(epoll, events, most, from_milliseconds(timeout_ms), mask);
    if (answer) return to_libc(*answer);
  }
  if (mask == nullptr) return libc::epoll_wait(epoll, events, most, timeout_ms);
  return libc::epoll_pwait(epoll, events, most, timeout_ms, mask);
}

int epoll_pwait2(int epoll, epoll_event* events, int most, const timespec* timeout,
                 const sigset_t* mask) {
  if (table::has_file(epoll)) {
    const Answer answer = wait(epoll, events, most, to_duration(timeout), mask);
    if (answer) return to_libc(*answer);
  }
  return libc::epoll_pwait2(epoll, events, most, timeout, mask);
}

}  // namespace weir::posix
