#pragma once

#include "core/bypass/finder.h"
#include "weir/result.h"

namespace weir::posix {

// Whether a socket option asks for something that only the kernel can give.
bool needs_kernel(int level, int name);

// liburing makes its system calls where Weir cannot see them, on any socket.
bool has_liburing();

// What a bypass for the kernel's socket would be made with, or why it may have none.
Result<bypass::Terms> terms_for(int fd, bypass::Role role);

}  // namespace weir::posix
