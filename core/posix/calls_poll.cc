#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>
#include <climits>

#include "core/posix/answer.h"
#include "core/posix/calls.h"
#include "core/posix/libc.h"
#include "core/posix/poll_set.h"
#include "core/posix/signals.h"
#include "core/posix/table.h"

namespace weir::posix {
namespace {

// Beyond what the kernel would take, in which case the array may be shorter than it claims.
bool is_too_many(nfds_t count) {
  rlimit limit{};
  return count > FD_SETSIZE && getrlimit(RLIMIT_NOFILE, &limit) == 0 && count > limit.rlim_cur;
}

// Whether the kernel answers for all of them.
bool add_all(KernelWaits& waits, const pollfd* entries, nfds_t count) {
  return std::all_of(entries, entries + count, [&](const pollfd& entry) {
    return waits.add(entry.fd, static_cast<std::uint16_t>(entry.events));
  });
}

// `kernel` is the call as the program made it.
template <typename Kernel>
[[gnu::noinline]] int poll_files(pollfd* entries, nfds_t count, std::optional<Duration> timeout,
                                 const sigset_t* mask, Kernel kernel) {
  const Interruptions interruptions;
  if (KernelWaits waits; !timeout || add_all(waits, entries, count)) return kernel();
  Wait wait(*timeout);
  return to_libc(PollSet({entries, count}).wait(wait, interruptions, mask));
}

bool has_file(const pollfd* entries, nfds_t count) {
  if (entries == nullptr || !table::was_ever_used() || is_too_many(count)) return false;
  return std::any_of(entries, entries + count,
                     [](const pollfd& entry) { return table::has_file(entry.fd); });
}

// Some programs give select() their limit on descriptors, with sets of the usual size, and count on
// the kernel to read no further than its table goes. Weir's own descriptors make that table larger.
int numbers_in_use(int count) {
  if (!table::was_ever_used()) return 0;
  const Inside inside;
  if (!table::is_own(count - 1) && libc::fcntl(count - 1, F_GETFD) >= 0) return count;
  int highest = FD_SETSIZE - 1;
  for (const int fd : open_descriptors()) {
    if (!table::is_own(fd)) highest = std::max(highest, fd);
  }
  return std::min(count, highest + 1);
}

// The three sets of select(). A program may make them larger than an fd_set.
class Selection {
 public:
  Selection(int count, fd_set* read, fd_set* write, fd_set* except)
      : count_(std::max(count, 0)), sets_{words_of(read), words_of(write), words_of(except)} {
    if (count_ > FD_SETSIZE) count_ = numbers_in_use(count_);
  }

  // What to tell the kernel in place of `given`.
  [[nodiscard]] int count(int given) const { return count_ >= FD_SETSIZE ? count_ : given; }

  // Whether the kernel answers for all of them.
  bool add_all(KernelWaits& waits) const {
    return for_each(
        [&](int fd, short events) { return waits.add(fd, static_cast<std::uint16_t>(events)); });
  }

  // Returns as the system call does.
  [[gnu::noinline]] int wait(Wait& wait, const sigset_t* mask) {
    const Interruptions interruptions;
    alignas(pollfd) std::array<std::byte, kSmallPoll * sizeof(pollfd)> space;
    std::pmr::monotonic_buffer_resource arena(space.data(), space.size());
    std::pmr::vector<pollfd> entries(&arena);
    entries.reserve(kSmallPoll);
    for_each([&](int fd, short events) {
      entries.push_back({fd, events, 0});
      return true;
    });
    for (;;) {
      if (const int result = PollSet(entries).wait(wait, interruptions, mask); result < 0)
        return result;
      int ready = 0;
      for (pollfd& entry : entries) {
        if ((entry.revents & POLLNVAL) != 0) return -EBADF;
        for (std::size_t set = 0; set < kSets; ++set) ready += counts(entry, set) ? 1 : 0;
      }
      if (ready != 0 || wait.has_run_out()) {
        write_back(entries);
        return ready;
      }
      // What poll() reports unasked means nothing in these sets.
      std::erase_if(entries, [](const pollfd& entry) { return entry.revents != 0; });
    }
  }

 private:
  using Word = unsigned long;
  static constexpr int kWordBits = sizeof(Word) * CHAR_BIT;
  static constexpr std::size_t kSets = 3;
  static constexpr std::array<short, kSets> kAsks{POLLIN, POLLOUT, POLLPRI};
  static constexpr std::array<short, kSets> kAnswers{POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR,
                                                     POLLPRI};

  static Word* words_of(fd_set* set) { return reinterpret_cast<Word*>(set); }

  static bool counts(const pollfd& entry, std::size_t set) {
    return (entry.events & kAsks[set]) != 0 && (entry.revents & kAnswers[set]) != 0;
  }

  // Stops, and returns false, when `visit` does.
  template <typename Visit>
  bool for_each(Visit visit) const {
    for (int word = 0; word * kWordBits < count_; ++word) {
      std::array<Word, kSets> bits{};
      for (std::size_t set = 0; set < kSets; ++set) bits[set] = sets_[set] ? sets_[set][word] : 0;
      for (Word any = bits[0] | bits[1] | bits[2]; any != 0; any &= any - 1) {
        const int bit = std::countr_zero(any);
        int events = 0;
        for (std::size_t set = 0; set < kSets; ++set) {
          if ((bits[set] >> bit & 1) != 0) events |= kAsks[set];
        }
        const int fd = word * kWordBits + bit;
        if (fd < count_ && !visit(fd, static_cast<short>(events))) return false;
      }
    }
    return true;
  }

  void write_back(std::span<const pollfd> entries) {
    for (std::size_t set = 0; set < kSets; ++set) {
      if (sets_[set] == nullptr) continue;
      std::fill_n(sets_[set], (count_ + kWordBits - 1) / kWordBits, 0);
      for (const pollfd& entry : entries) {
        if (counts(entry, set)) sets_[set][entry.fd / kWordBits] |= Word{1} << entry.fd % kWordBits;
      }
    }
  }

  int count_;
  std::array<Word*, kSets> sets_;
};

}  // namespace

int poll(pollfd* entries, nfds_t count, int timeout_ms) {
  const auto kernel = [=] { return libc::poll(entries, count, timeout_ms); };
  if (!has_file(entries, count)) return kernel();
  return poll_files(entries, count, from_milliseconds(timeout_ms), nullptr, kernel);
}

int ppoll(pollfd* entries, nfds_t count, const timespec* timeout, const sigset_t* mask) {
  const auto kernel = [=] { return libc::ppoll(entries, count, timeout, mask); };
  if (!has_file(entries, count)) return kernel();
  return poll_files(entries, count, to_duration(timeout), mask, kernel);
}

int select(int count, fd_set* read, fd_set* write, fd_set* except, timeval* timeout) {
  using std::chrono::microseconds;
  constexpr long kPerSecond = 1'000'000;
  Selection selection(count, read, write, except);
  if (KernelWaits waits; selection.add_all(waits))
    return libc::select(selection.count(count), read, write, except, timeout);
  if (timeout != nullptr && (timeout->tv_sec < 0 || timeout->tv_usec < 0)) return to_libc(-EINVAL);

  timespec precise{};
  if (timeout != nullptr) {
    precise = {std::min<time_t>(timeout->tv_sec, INT_MAX) + timeout->tv_usec / kPerSecond,
               timeout->tv_usec % kPerSecond * 1000};
  }
  Wait wait(*to_duration(timeout != nullptr ? &precise : nullptr));
  const int result = selection.wait(wait, nullptr);
  if (timeout != nullptr) {  // Linux leaves in it what is left.
    wait.update();
    const auto left = std::chrono::floor<microseconds>(wait.remaining()).count();
    *timeout = {left / kPerSecond, left % kPerSecond};
  }
  return to_libc(result);
}

int pselect(int count, fd_set* read, fd_set* write, fd_set* except, const timespec* timeout,
            const sigset_t* mask) {
  Selection selection(count, read, write, except);
  if (KernelWaits waits; selection.add_all(waits))
    return libc::pselect(selection.count(count), read, write, except, timeout, mask);
  const std::optional<Duration> limit = to_duration(timeout);
  if (!limit) return to_libc(-EINVAL);
  Wait wait(*limit);
  return to_libc(selection.wait(wait, mask));
}

}  // namespace weir::posix
