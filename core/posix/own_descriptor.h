// Descriptors that Weir opens for itself, inside a program that believes all of them are its own.
// They take high numbers, close on exec, and are spared by close() and close_range().
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

namespace weir::posix {

// It changes in each forked child.
inline constinit std::atomic<unsigned> forks_behind = 0;
inline unsigned fork_era() { return forks_behind.load(std::memory_order_relaxed); }

enum class InChild : std::uint8_t { kClosed, kKept };

// Moves a new descriptor out of the program's way, and returns its number. For one that is Weir's
// already, it only changes what a child does with it.
int take_as_own(int fd, InChild in_child);

// The last few numbers under the limit are kept free for the descriptors that libc opens where Weir
// cannot see it. So a new descriptor with such a number tells that few are left.
bool is_in_reserve(int fd);
bool has_descriptors_to_spare();

class OwnDescriptor {
 public:
  OwnDescriptor() = default;

  // Empty if `fd` is negative.
  explicit OwnDescriptor(int fd, InChild in_child = InChild::kClosed)
      : fd_(fd < 0 ? -1 : take_as_own(fd, in_child)), in_child_(in_child) {}

  OwnDescriptor(OwnDescriptor&& other) noexcept { swap(other); }
  OwnDescriptor& operator=(OwnDescriptor other) noexcept {
    swap(other);
    return *this;
  }
  ~OwnDescriptor();

  explicit operator bool() const { return **this >= 0; }
  int operator*() const { return in_child_ == InChild::kKept || era_ == fork_era() ? fd_ : -1; }

 private:
  void swap(OwnDescriptor& other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(era_, other.era_);
    std::swap(in_child_, other.in_child_);
  }

  int fd_ = -1;
  unsigned era_ = fork_era();
  InChild in_child_ = InChild::kClosed;
};

// All of the process's, if /proc is there to tell.
std::vector<int> open_descriptors();

// What poll() says of one descriptor right now.
std::uint32_t events_of(int fd, std::uint32_t wanted);

// Zero if `fd` is not a socket.
std::uint64_t socket_inode(int fd);

}  // namespace weir::posix
