#include "backends/verbs/failures.h"

#include <cerrno>

#include "backends/linux/locked_memory.h"
#include "core/transport/errors.h"

namespace weir::verbs {

Error failure(int number, Error otherwise) {
  switch (number) {
    case EMFILE:
    case ENFILE:
      return {std::errc{number},
              "no file descriptor is left for the RDMA device; raise the limit with 'ulimit -n'"};
    case EACCES:
      return {std::errc::permission_denied,
              "the kernel refused access to RDMA; check the permissions of /dev/infiniband, and "
              "change user or capabilities before the first socket is opened, not after"};
    case EIO:  // What the kernel answers for a device that it has taken away.
      return transport::kDeviceFailed;
    default:
      return otherwise;
  }
}

Error pinning_failure(int number, Error otherwise) {
  const bool may_be_the_limit = (number == ENOMEM || number == EPERM) && os::locked_memory_limit();
  if (!may_be_the_limit) return failure(number, otherwise);
  if (number == EPERM) return transport::kLockedMemoryLimit;  // It is zero.
  return {std::errc::not_enough_memory,
          "the locked-memory limit leaves no room for RDMA buffers, or the device is full; raise "
          "'ulimit -l', or use smaller buffers or fewer connections"};
}

Error connect_failure(int number) {
  switch (number) {
    case ECONNREFUSED:
      return transport::kRefused;
    case ETIMEDOUT:
      return transport::kNoAnswer;
    case EHOSTUNREACH:
    case ENETUNREACH:
      return transport::kNoRoute;
    default:
      return failure(number, kSetUpFailed);
  }
}

Error failure(rdma_cm_event_type event, int status) {
  switch (event) {
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return status == -ETIMEDOUT ? transport::kNoAnswer : transport::kNoRoute;
    case RDMA_CM_EVENT_UNREACHABLE:
      return transport::kNoAnswer;
    case RDMA_CM_EVENT_REJECTED:
      return transport::kRefused;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      return transport::kDeviceFailed;
    default:
      return kSetUpFailed;
  }
}

}  // namespace weir::verbs
