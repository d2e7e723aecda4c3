// What happens to sockets when a process starts, forks, runs another program, changes its
// credentials, or exits.
#pragma once

#include <functional>

namespace weir::posix {

void install_fork_handlers();

// Tracks the connections and listeners that came through exec.
void adopt_inherited();

// These do nothing for a descriptor that is no concern of Weir's.
void adopt(int fd);           // It came from another process.
void share(int fd);           // It is about to go to one.
void hand_to_kernel(int fd);  // It is about to be used where Weir cannot intercept.

// libc is about to close it by itself.
void forget(int fd);

// Before a program is spawned, which runs no fork handler. With `all`, it may also be given
// descriptors that close on exec.
void share_for_spawn(bool all);

// Another program is about to get the listeners that do not close on exec.
void lend_listeners();

// These two run one of libc's calls, and return as it does. Sockets are closed for an exec only if
// it `will_succeed`, as far as can be told beforehand.
int execute(const std::function<bool()>& will_succeed, const std::function<int()>& exec);
int change_credentials(const std::function<int()>& change);

// False until the process has a socket or an epoll set that is Weir's.
bool has_started();

// Closes all sockets, waits a bounded time for their bytes to be delivered, and stays for as long
// as another process uses a connection that this one owns. exit() does this by itself.
void finish_process();

}  // namespace weir::posix
