// Connections cannot outlive an exec or a change of credentials in the process that owns them. So
// the program takes that step in a child, and the owner stays behind as its keeper: it relays the
// connections, passes on signals, and ends with the child's status.
#pragma once

#include <functional>

namespace weir::posix {

bool owns_connections();

// For a process with no thread but the caller's and Weir's. `step` returns as libc's calls do. If
// it fails, so does this, in the original process. Otherwise this returns only in the child.
int go_on_in_child(const std::function<int()>& step);

// The kernel forgets this at each change of credentials.
void die_with_keeper();

}  // namespace weir::posix
