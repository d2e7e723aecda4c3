// libc's asynchronous calls make their system calls where Weir cannot see them.
#include <aio.h>

#include "core/posix/libc.h"
#include "core/posix/life_cycle.h"
#include "tools/preload/export.h"

namespace weir::preload {
namespace {

WEIR_LIBC(aio_read, int(aiocb*));
WEIR_LIBC(aio_write, int(aiocb*));
WEIR_LIBC(lio_listio, int(int, aiocb* const*, int, sigevent*));

aiocb* for_kernel(aiocb* request) {
  if (request != nullptr) posix::pass_to_stranger(request->aio_fildes);
  return request;
}

}  // namespace

WEIR_EXPORT(int, aio_read, (aiocb * request)) { return aio_read(for_kernel(request)); }
WEIR_EXPORT(int, aio_read64, (aiocb * request)) { return aio_read(for_kernel(request)); }
WEIR_EXPORT(int, aio_write, (aiocb * request)) { return aio_write(for_kernel(request)); }
WEIR_EXPORT(int, aio_write64, (aiocb * request)) { return aio_write(for_kernel(request)); }
WEIR_EXPORT(int, lio_listio, (int mode, aiocb* const* list, int count, sigevent* event)) {
  for (int i = 0; i < count; ++i) for_kernel(list[i]);
  return lio_listio(mode, list, count, event);
}
WEIR_EXPORT(int, lio_listio64, (int mode, aiocb* const* list, int count, sigevent* event)) {
  return weir_lio_listio(mode, list, count, event);
}

}  // namespace weir::preload
