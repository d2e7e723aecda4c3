#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <span>

#include "core/bypass/pieces.h"
#include "core/posix/answer.h"
#include "core/posix/file.h"
#include "core/posix/socket_options.h"

namespace weir::posix {

using bypass::Pieces;

// A TCP socket as the program sees it. No call waits unless it says so: one that can do nothing yet
// answers -EAGAIN, and blocking.h builds on that. The caller is outside Weir.
class Socket : public File {
 public:
  static bool is(Kind kind) { return kind != Kind::kEpoll; }
  using File::File;

  // These move what they can. They answer the count of the whole call once that need wait no
  // longer. An error that follows some bytes is left for the next call.
  virtual Answer send(Pieces& pieces, int flags) = 0;
  virtual Answer receive(Pieces& pieces, int flags) = 0;

  virtual WaitOptions wait_options() = 0;

  virtual Answer shutdown(int how) = 0;
  virtual Answer set_option(int level, int name, const void* value, socklen_t length) = 0;
  virtual Answer get_option(int level, int name, void* value, socklen_t* length) = 0;
  virtual Answer ioctl(unsigned long request, void* argument) = 0;

  // F_GETFL and F_SETFL. FIONBIO comes here too.
  virtual Answer get_flags() { return kAskKernel; }
  virtual Answer set_flags(int flags) = 0;
};

}  // namespace weir::posix
