#include <climits>

#include "core/posix/calls.h"
#include "core/posix/descriptor_limit.h"
#include "core/posix/epoll.h"
#include "core/posix/libc.h"
#include "core/posix/on_jump.h"
#include "core/posix/process.h"
#include "core/posix/signals.h"
#include "core/posix/table.h"

namespace weir::posix {
namespace {

constexpr int kMostEvents = INT_MAX / sizeof(epoll_event);

std::shared_ptr<Epoll> track_set(int fd) {
  const Inside inside;
  Process::get();
  auto set = std::make_shared<Epoll>();
  table::install(fd, set);
  return set;
}

[[gnu::noinline]] void note_kernel_member(int set) {
  const table::Reference file = table::find(set);
  if (auto* const epoll = file.as<Epoll>()) epoll->note_kernel_member();
}

// A set that was inherited through exec, or made by a raw system call.
bool is_untracked_set(int set, int fd) {
  if (table::peek(set) != nullptr) return false;
  const Inside inside;
  epoll_event nothing{};
  return libc::epoll_ctl(set, EPOLL_CTL_ADD, fd, &nothing) == 0 &&
         libc::epoll_ctl(set, EPOLL_CTL_DEL, fd, nullptr) == 0;
}

// `kernel` is the call as the program made it.
template <typename Kernel>
int wait(int fd, epoll_event* events, int most, std::optional<Duration> timeout,
         const sigset_t* mask, Kernel kernel) {
  table::Reference file = table::find(fd);
  const OnJump on_jump([&file] { file = {}; });
  auto* const set = file.as<Epoll>();
  if (set == nullptr || most <= 0 || most > kMostEvents || !timeout) return kernel();
  if (set->is_kernels()) {
    const bool is_timed = *timeout != kForever && *timeout != Duration::zero();
    const Time start = is_timed ? now() : Time{};
    if (const Answer answer = set->wait_in_kernel(events, std::cref(kernel))) {
      return to_libc(*answer);
    }
    if (is_timed) timeout = std::max(*timeout - (now() - start), Duration::zero());
  }
  if (events == nullptr) return to_libc(-EFAULT);
  return to_libc(set->wait({events, static_cast<std::size_t>(most)}, *timeout, mask));
}

}  // namespace

int epoll_create1(int flags, Face face) {
  const int fd = with_free_descriptor([=] { return libc::epoll_create1(flags); });
  if (fd < 0 || !may_track(face)) return fd;
  const std::shared_ptr<Epoll> set = track_set(fd);
  if (face == Face::kRsockets) set->use();  // Weir does not see the program's own waits.
  return fd;
}

int epoll_ctl(int epoll, int operation, int fd, epoll_event* event) {
  if (!table::has_file(fd)) {
    if (operation == EPOLL_CTL_ADD && table::has_file(epoll)) note_kernel_member(epoll);
    return libc::epoll_ctl(epoll, operation, fd, event);
  }
  const table::Reference member = table::find(fd);
  if (member && operation == EPOLL_CTL_ADD && is_untracked_set(epoll, fd)) {
    track_set(epoll)->note_kernel_member();
  }
  const table::Reference file = table::find(epoll);
  Answer answer = kAskKernel;
  if (auto* const set = file.as<Epoll>(); set != nullptr && member) {
    if (operation != EPOLL_CTL_DEL) member->use();
    answer = set->control(operation, fd, *member, event);
    // There was no descriptor to watch a bypass with.
    if (answer == -ENOMEM && free_descriptors())
      answer = set->control(operation, fd, *member, event);
  }
  return answer ? to_libc(*answer) : libc::epoll_ctl(epoll, operation, fd, event);
}

int epoll_pwait(int epoll, epoll_event* events, int most, int timeout_ms, const sigset_t* mask) {
  const auto kernel = [=] {
    if (mask == nullptr) return libc::epoll_wait(epoll, events, most, timeout_ms);
    return libc::epoll_pwait(epoll, events, most, timeout_ms, mask);
  };
  if (!table::has_file(epoll)) return kernel();
  return wait(epoll, events, most, from_milliseconds(timeout_ms), mask, kernel);
}

int epoll_pwait2(int epoll, epoll_event* events, int most, const timespec* timeout,
                 const sigset_t* mask) {
  const auto kernel = [=] { return libc::epoll_pwait2(epoll, events, most, timeout, mask); };
  if (!table::has_file(epoll)) return kernel();
  return wait(epoll, events, most, to_duration(timeout), mask, kernel);
}

}  // namespace weir::posix
