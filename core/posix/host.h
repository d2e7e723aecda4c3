// What this layer is handed. A library's entry point defines these, as any call may be the first.
#pragma once

#include <cstddef>
#include <memory>

#include "core/bypass/finder.h"
#include "core/transport/runtime.h"
#include "core/transport/transport.h"

namespace weir::posix {

// A transport whose descriptors are taken by take_as_own(). A forked child leaves it alone.
class HostTransport {
 public:
  virtual ~HostTransport() = default;

  virtual transport::Transport& get() = 0;

  // They keep other threads out of the libraries whose locks a child would inherit held.
  virtual void before_fork() = 0;
  virtual void after_fork_in_parent() = 0;
};

namespace host {

// None of these opens anything yet. The runtime's threads come from spawn_own_thread().
std::unique_ptr<transport::Runtime> make_runtime();
std::unique_ptr<HostTransport> make_rdma();
std::unique_ptr<HostTransport> make_loopback();
std::unique_ptr<bypass::Finder> make_local_finder(std::size_t memory_bytes);

}  // namespace host
}  // namespace weir::posix
