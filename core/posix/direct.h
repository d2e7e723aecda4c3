// What a direct socket has that TCP's do not. On any other descriptor, these fail with
// bad_file_descriptor.
#pragma once

#include <memory>

#include "core/socket/connection.h"
#include "core/socket/settings.h"
#include "weir/result.h"

namespace weir::posix {

// Has shared memory carry this process's direct loopback connections, in RDMA's place. It must come
// before the first socket or epoll set.
void use_shared_memory();

// Whether the descriptor is one of Weir's sockets or epoll sets.
bool is_weirs(int fd);

bool is_direct(int fd);

// Or one that Weir opened for itself.
bool is_known(int fd);

// The sizes that the socket will ask for, or once it is connected, those that it was granted.
Result<sockets::Settings> settings_of(int fd);

// Fails with invalid_argument once connect() was called. Accepted sockets inherit a listener's.
Status set_settings(int fd, const sockets::Settings& settings);

// The connection under a socket, whose calls wait as the socket's own would: it has the socket's
// O_NONBLOCK and time-outs. Fails with not_connected unless RDMA carries it in this process.
Result<std::shared_ptr<sockets::Connection>> connection_of(int fd);

}  // namespace weir::posix
