// Descriptors that Weir opens for itself, inside a program that believes all of them are its own.
// They take high numbers, close on exec, and are spared by close(), close_range() and dup2().
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace weir::posix {

enum class InChild : std::uint8_t { kClosed, kKept };

// Moves a new descriptor out of the program's way, and returns its number.
int take_as_own(int fd, InChild in_child);

class OwnDescriptor {
 public:
  OwnDescriptor() = default;

  // Empty if `fd` is negative.
  explicit OwnDescriptor(int fd, InChild in_child = InChild::kClosed)
      : fd_(fd < 0 ? -1 : take_as_own(fd, in_child)) {}

  OwnDescriptor(OwnDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  OwnDescriptor& operator=(OwnDescriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~OwnDescriptor();

  explicit operator bool() const { return fd_ >= 0; }
  int operator*() const { return fd_; }

 private:
  int fd_ = -1;
};

// Two connected Unix sockets. Both are empty if the process has no descriptors left.
std::pair<OwnDescriptor, OwnDescriptor> make_pair(int type, InChild in_child = InChild::kClosed);

// All of the process's, if /proc is there to tell.
std::vector<int> open_descriptors();

// What poll() says of one descriptor right now.
std::uint32_t events_of(int fd, std::uint32_t wanted);

// Messages on a Unix socket that carry a descriptor. Neither call waits or raises SIGPIPE. They
// return a count of bytes or a negated errno.
long send_descriptor(int channel, std::span<const std::byte> bytes, int fd);
long receive_descriptor(int channel, std::span<std::byte> bytes, int flags, OwnDescriptor& fd);

}  // namespace weir::posix
