// The options of SOL_RDMA. Those of other levels are TCP's.
#include <rdma/rsocket.h>

#include <algorithm>
#include <cstring>

#include "core/posix/calls.h"
#include "tools/rsocket/conventions.h"

namespace weir::rsockets {
namespace {

std::uint32_t* field_of(sockets::Settings& settings, int name) {
  switch (name) {
    case RDMA_SQSIZE:
      return &settings.options.send_queue_size;
    case RDMA_RQSIZE:
      return &settings.options.receive_queue_size;
    case RDMA_INLINE:
      return &settings.options.inline_bytes;
    case RDMA_IOMAPSIZE:
      return &settings.iomap_slots;
    default:
      return nullptr;
  }
}

// rsockets refuses no size.
std::uint32_t nearest_possible(int name, std::uint32_t value) {
  if (name == RDMA_INLINE) return std::min(value, Options::kMaxInlineBytes);
  if (name == RDMA_IOMAPSIZE)
    return sockets::resolve({.options = {}, .iomap_slots = value})->iomap_slots;
  return std::clamp(value, Options::kMinQueueSize, Options::kMaxQueueSize);
}

int set_rdma_option(int socket, int name, const void* value, socklen_t length) {
  Result<sockets::Settings> settings = posix::settings_of(socket);
  if (!settings) return fail(settings.error());
  // A route is a hint that saves a look-up, and the kernel finds the same one.
  if (name != RDMA_ROUTE) {
    std::uint32_t* const field = field_of(*settings, name);
    if (field == nullptr) return fail(ENOTSUP);
    if (length < sizeof *field) return fail(EINVAL);
    if (value == nullptr) return fail(EFAULT);
    std::memcpy(field, value, sizeof *field);
    *field = nearest_possible(name, *field);
  }
  const Status status = posix::set_settings(socket, *settings);
  return status ? 0 : fail(status.error());
}

int get_rdma_option(int socket, int name, void* value, socklen_t* length) {
  Result<sockets::Settings> settings = posix::settings_of(socket);
  if (!settings) return fail(settings.error());
  const std::uint32_t* const field = field_of(*settings, name);
  if (field == nullptr) return fail(ENOTSUP);
  if (value == nullptr || length == nullptr) return fail(EFAULT);
  if (*length < sizeof *field) return fail(EINVAL);
  std::memcpy(value, field, sizeof *field);
  *length = sizeof *field;
  return 0;
}

}  // namespace

extern "C" {

int rsetsockopt(int socket, int level, int optname, const void* optval, socklen_t optlen) {
  if (level == SOL_RDMA) return set_rdma_option(socket, optname, optval, optlen);
  return on_rsocket<posix::setsockopt>(socket, level, optname, optval, optlen);
}

int rgetsockopt(int socket, int level, int optname, void* optval, socklen_t* optlen) {
  if (level == SOL_RDMA) return get_rdma_option(socket, optname, optval, optlen);
  return on_rsocket<posix::getsockopt>(socket, level, optname, optval, optlen);
}

}  // extern "C"

}  // namespace weir::rsockets
