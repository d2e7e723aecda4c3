#include "tools/posix/own_descriptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string>

#include "tools/posix/answer.h"
#include "tools/posix/libc.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

// Above all that select() can wait for, if the limit allows. Much higher would make the kernel's
// table, which every fork copies, larger than the program needs.
int lowest_own_number() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur - limit.rlim_cur / 4, FD_SETSIZE));
}

struct Envelope {
  Envelope(void* data, std::size_t size) : piece{data, size} {
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    message.msg_controllen = control.size();
  }

  iovec piece;
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{};
};

}  // namespace

int take_as_own(int fd, InChild in_child) {
  for (int lowest = lowest_own_number(); lowest > fd; lowest /= 2) {
    const int moved = libc::fcntl(fd, F_DUPFD_CLOEXEC, lowest);
    if (moved < 0) continue;
    libc::close(std::exchange(fd, moved));
    break;
  }
  table::mark_own(fd, in_child == InChild::kKept ? &table::inherited_mark : &table::private_mark);
  return fd;
}

OwnDescriptor::~OwnDescriptor() {
  if (fd_ < 0) return;
  table::mark_own(fd_, nullptr);
  libc::syscall(SYS_close, fd_);
}

std::pair<OwnDescriptor, OwnDescriptor> make_pair(int type, InChild in_child) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) return {};
  return {OwnDescriptor(ends[0], in_child), OwnDescriptor(ends[1], in_child)};
}

std::vector<int> open_descriptors() {
  std::vector<int> numbers;
  DIR* const folder = opendir("/proc/self/fd");
  if (folder == nullptr) return numbers;
  while (const dirent* entry = readdir(folder)) {
    if (entry->d_name[0] == '.') continue;
    const int number = std::stoi(entry->d_name);
    if (number != dirfd(folder)) numbers.push_back(number);
  }
  closedir(folder);
  return numbers;
}

std::uint32_t events_of(int fd, std::uint32_t wanted) {
  pollfd entry{fd, static_cast<short>(wanted), 0};
  timespec none{};
  libc::syscall(SYS_ppoll, &entry, 1L, &none, nullptr, 0L);  // Not a cancellation point.
  return static_cast<std::uint16_t>(entry.revents);
}

long send_descriptor(int channel, std::span<const std::byte> bytes, int fd) {
  Envelope envelope(const_cast<std::byte*>(bytes.data()), bytes.size());
  cmsghdr* const header = CMSG_FIRSTHDR(&envelope.message);
  header->cmsg_len = CMSG_LEN(sizeof fd);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
  return from_libc(libc::sendmsg(channel, &envelope.message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

long receive_descriptor(int channel, std::span<std::byte> bytes, int flags, OwnDescriptor& fd) {
  Envelope envelope(bytes.data(), bytes.size());
  envelope.message.msg_controllen = CMSG_LEN(sizeof(int));  // Room for just one.
  const long count =
      from_libc(libc::recvmsg(channel, &envelope.message, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
  if (count < 0) return count;
  if ((envelope.message.msg_flags & MSG_CTRUNC) != 0) return -EMFILE;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message)) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(header), sizeof received);
    fd = OwnDescriptor(received);
  }
  return count;
}

}  // namespace weir::posix
