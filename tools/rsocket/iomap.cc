// riomap, riounmap and riowrite: writes straight into memory that the peer has offered.
#include "tools/rsocket/iomap.h"

#include <rdma/rsocket.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "core/settings/log.h"
#include "core/socket/blocking.h"
#include "tools/rsocket/conventions.h"

namespace weir::rsockets {
namespace {

// Mappings without PROT_WRITE. rsockets registers them so that riowrite need not copy. Weir copies
// in any case, and keeps them only to answer riounmap.
struct LocalMappings {
  struct Mapping {
    int socket;
    void* start;
    size_t length;

    bool operator==(const Mapping&) const = default;
  };

  std::mutex mutex;
  std::vector<Mapping> all;
};

LocalMappings& local_mappings() {
  static auto* const only = new LocalMappings;  // Sockets are closed during exit.
  return *only;
}

bool remove_local_mapping(const LocalMappings::Mapping& mapping) {
  auto& [mutex, all] = local_mappings();
  const std::scoped_lock lock(mutex);
  const auto found = std::ranges::find(all, mapping);
  if (found == all.end()) return false;
  all.erase(found);
  return true;
}

// An errno alone would not tell that the address is the cause.
int fail_to_map(Error error) {
  static std::atomic_flag has_warned;
  if (error.code() == std::errc::operation_not_supported && !has_warned.test_and_set()) {
    settings::warn(error.message());
  }
  return fail(error);
}

}  // namespace

void forget_local_mappings(int socket) {
  auto& [mutex, all] = local_mappings();
  const std::scoped_lock lock(mutex);
  std::erase_if(all, [socket](const auto& mapping) { return mapping.socket == socket; });
}

extern "C" {

off_t riomap(int socket, void* buf, size_t len, int prot, int /*flags*/, off_t offset) {
  if (!posix::is_weirs(socket)) return fail(EBADF);
  if ((prot & ~PROT_WRITE) != 0) return fail(EINVAL);
  if (offset == -1) offset = reinterpret_cast<off_t>(buf);

  if (prot == PROT_NONE) {
    auto& [mutex, all] = local_mappings();
    const std::scoped_lock lock(mutex);
    all.push_back({socket, buf, len});
    return offset;
  }
  const auto connection = posix::connection_of(socket);
  if (!connection) return fail(connection.error());
  const Status status = sockets::blocking::map(**connection, {static_cast<std::byte*>(buf), len},
                                               static_cast<std::uint64_t>(offset));
  return status ? offset : fail_to_map(status.error());
}

int riounmap(int socket, void* buf, size_t len) {
  if (!posix::is_weirs(socket)) return fail(EBADF);
  const auto connection = posix::connection_of(socket);
  if (connection && (*connection)->unmap({static_cast<std::byte*>(buf), len})) return 0;
  return remove_local_mapping({socket, buf, len}) ? 0 : fail(EINVAL);
}

size_t riowrite(int socket, const void* buf, size_t count, off_t offset, int flags) {
  const auto connection = posix::connection_of(socket);
  if (!connection) return static_cast<size_t>(fail(connection.error()));
  const Result<std::size_t> bytes = sockets::blocking::write_mapped(
      **connection, {static_cast<const std::byte*>(buf), count}, static_cast<std::uint64_t>(offset),
      {.dont_wait = (flags & MSG_DONTWAIT) != 0});
  return bytes ? *bytes : static_cast<size_t>(fail_to_map(bytes.error()));
}

}  // extern "C"

}  // namespace weir::rsockets
