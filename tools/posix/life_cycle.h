// What happens to sockets when a process starts, forks, runs another program, or exits.
#pragma once

namespace weir::posix {

void install_fork_handlers();

// Tracks the connections that came through exec.
void adopt_inherited();

// These do nothing for a descriptor that is not a connection of Weir's.
void adopt(int fd);           // It came from another process.
void share(int fd);           // It is about to go to one.
void hand_to_kernel(int fd);  // It is about to be used where Weir cannot intercept.

// libc is about to close it by itself.
void forget(int fd);

// Before a program is spawned, which runs no fork handler. With `all`, it may also be given
// descriptors that close on exec.
void share_for_spawn(bool all);

// False until the process has a socket or an epoll set that is Weir's.
bool has_started();

// Closes all sockets, waits a bounded time for their bytes to be delivered, and stays for as long
// as another process uses a connection that this one owns. exit() does this by itself.
void finish_process();

}  // namespace weir::posix
