#include "core/posix/bypass_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "backends/linux/sparse_file.h"
#include "core/posix/libc.h"

namespace weir::posix {
namespace {

constexpr std::uint64_t kMagic = 0x7373'7079'6272'6977;  // "wirbypss"
constexpr std::uint32_t kVersion = 1;  // Raise it when Bypass::State changes its meaning.
constexpr std::size_t kHeaderRoom = 4096;
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

constexpr Error kNoRoom{std::errc::not_enough_memory, "no memory for a bypass's unread bytes"};

void make_robust(pthread_mutex_t& mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &attributes);
}

bool is_such_a_file(int fd) {
  struct stat status {};
  std::uint64_t magic = 0;
  return libc::fcntl(fd, F_GET_SEALS) >= 0 && fstat(fd, &status) == 0 &&
         status.st_size == BypassFile::kBytes && pread(fd, &magic, sizeof magic, 0) > 0 &&
         magic == kMagic;
}

}  // namespace

BypassFile::Header::Header(const bypass::Link& link, const KernelTcp::Shared& tcp)
    : tcp(tcp), state(link) {
  static_assert(sizeof(Header) <= kHeaderRoom);
  magic = kMagic;
  version = kVersion;
  header_bytes = sizeof(Header);
  make_robust(lock);
  make_robust(owner);
}

std::unique_ptr<BypassFile> BypassFile::make(const bypass::Link& link,
                                             const KernelTcp::Shared& tcp) {
  OwnDescriptor fd(memfd_create("weir-bypass", MFD_CLOEXEC | MFD_ALLOW_SEALING), InChild::kKept);
  if (!fd || ftruncate(*fd, kBytes) != 0 || libc::fcntl(*fd, F_ADD_SEALS, kSeals) != 0) {
    return nullptr;
  }
  os::Pages pages = os::map_sparse(*fd, kBytes);
  if (!pages || !os::back_pages({static_cast<std::byte*>(pages.get()), kHeaderRoom})) {
    return nullptr;
  }
  std::construct_at(static_cast<Header*>(pages.get()), link, tcp);
  return std::make_unique<BypassFile>(std::move(fd), std::move(pages));
}

std::unique_ptr<BypassFile> BypassFile::adopt(int fd) {
  if (!is_such_a_file(fd)) return nullptr;
  os::Pages pages = os::map_sparse(fd, kBytes);
  if (!pages) return nullptr;
  libc::fcntl(fd, F_SETFD, FD_CLOEXEC);
  return std::make_unique<BypassFile>(OwnDescriptor(fd, InChild::kKept), std::move(pages));
}

bool BypassFile::is_readable() const {
  return header().version == kVersion && header().header_bytes == sizeof(Header);
}

bool BypassFile::lock() {
  if (pthread_mutex_lock(&header().lock) != EOWNERDEAD) return true;
  pthread_mutex_consistent(&header().lock);
  return false;
}

void BypassFile::unlock() { pthread_mutex_unlock(&header().lock); }

// Nobody else has the file yet.
void BypassFile::become_owner() { static_cast<void>(pthread_mutex_trylock(&header().owner)); }

void BypassFile::stop_owning() { pthread_mutex_unlock(&header().owner); }

// It needs the lock, or one asker would take another for the owner.
bool BypassFile::has_owner() {
  const int result = pthread_mutex_trylock(&header().owner);
  if (result == EOWNERDEAD) pthread_mutex_consistent(&header().owner);
  if (result != EBUSY) stop_owning();
  return result == EBUSY;
}

bool BypassFile::keep_across_exec(bool keeps) {
  return is_such_a_file(*fd_) && libc::fcntl(*fd_, F_SETFD, keeps ? 0 : FD_CLOEXEC) == 0;
}

std::span<std::byte> BypassFile::room() const {
  return std::span(static_cast<std::byte*>(pages_.get()), kBytes).subspan(kHeaderRoom);
}

Result<std::span<std::byte>> BypassFile::make_room(std::size_t bytes) {
  if (bytes > room().size() || !os::back_pages(room().first(bytes))) return kNoRoom;
  header().leftover_bytes = bytes;
  return room().first(bytes);
}

std::span<const std::byte> BypassFile::bytes() const {
  return room().first(header().leftover_bytes);
}

}  // namespace weir::posix
