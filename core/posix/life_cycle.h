// What happens to sockets when a process forks, runs another program, changes its credentials,
// confines itself, or exits. Call these from outside Weir.
#pragma once

#include <functional>

#include "weir/result.h"

namespace weir::posix {

// Weir's must be registered before any other, so that those run while it holds no lock.
void install_fork_handlers();

// Runs a call that makes a child with a copy of this process's memory, and runs no fork handlers.
long fork_without_handlers(const std::function<long()>& fork);
void on_cloned_child();

// Tracks the sockets that came through exec with unread bypass bytes.
void adopt_inherited();

// These do nothing for a descriptor that is no concern of Weir's.

// It is about to be used where Weir cannot intercept.
void hand_to_kernel(int fd, Error reason);

// Whether the kernel alone would miss bytes of it, or has no connection for it.
bool needs_weir(int fd);

// It is about to go to a process that cannot reach its bypass.
void pass_to_stranger(int fd);

// A child that shares this process's memory has it as `copy`, or a spawned one may.
void note_childs_number(int fd, int copy);

// It is about to be closed.
void forget(int fd);

// What can be told beforehand of the program that a process is about to run.
struct Successor {
  bool will_run;
  bool has_preload;
};

// These run one of libc's calls, and return as it does. The first two ask `successor` only if that
// matters.
int execute(const std::function<Successor()>& successor, const std::function<int()>& exec);
void spawn(const std::function<Successor()>& successor, const std::function<void()>& start);
long change_credentials(const std::function<long()>& change);
long change_namespaces(const std::function<long()>& change);

// False until the process has a socket or an epoll set, or has changed its credentials.
bool has_started();

// As the child of vfork() is.
bool is_borrowing_memory();

// Before chroot() or io_uring, and before a seccomp filter. The first is false if bypass bytes are
// unread, which the kernel alone would miss.
bool end_bypasses_for_good();
void stop_for_seccomp();

// Waits a bounded time for what sockets have accepted to be delivered. exit() does this by itself.
void finish_process();

}  // namespace weir::posix
