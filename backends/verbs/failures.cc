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
  // EPERM is the answer when the limit is zero. ENOMEM may also mean that the adapter is full.
  if ((number == ENOMEM || number == EPERM) && os::locked_memory_limit()) {
    return transport::kLockedMemoryLimit;
  }
  return failure(number, otherwise);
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
