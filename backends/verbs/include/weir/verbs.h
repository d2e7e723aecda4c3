#pragma once

#include "weir/stack.h"

namespace weir {

// This process's sockets: on the host's RDMA adapters (InfiniBand, RoCE or iWARP), and for loopback
// addresses on memory that the two processes share. A listener on the wildcard takes both kinds. On
// a host with no adapter it serves loopback alone, and other addresses fail with no_such_device.
//
// exit(), or a return from main, closes every socket and waits a bounded time for accepted bytes to
// be delivered.
//
// In a forked child the same Stack is empty and ready for new sockets. Those that the child
// inherited stay with the parent: calls on them fail, and closing them has no effect.
Stack& verbs_stack();

}  // namespace weir
