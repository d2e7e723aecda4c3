#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <set>

#include "backends/verbs/handles.h"
#include "backends/verbs/page_pool.h"
#include "core/transport/queue_pair.h"
#include "core/transport/transport.h"
#include "weir/result.h"

namespace weir::verbs {

// One adapter, with the two descriptors that all its queue pairs share.
//
// The context is Weir's own. The one that librdmacm opens is shared by the whole process, so
// reading its events would take them from other libraries, and the kernel refuses it to a forked
// child.
class Device {
 public:
  static Result<std::shared_ptr<Device>> open(ibv_device& adapter);

  Device(Handle<ibv_context> context, Handle<ibv_comp_channel> channel,
         transport::DeviceLimits limits);

  [[nodiscard]] ibv_context& context() const { return *context_; }
  [[nodiscard]] ibv_comp_channel& completion_channel() const { return *channel_; }
  [[nodiscard]] transport::DeviceLimits limits() const { return limits_; }
  PagePool& pages() { return pages_; }

  // What a queue of that endpoint takes as its context. It is a number and not a pointer, so an
  // event that outlives its queue pair does no harm.
  static void* tag(transport::EndpointId endpoint) { return reinterpret_cast<void*>(endpoint); }

  // Each takes at most one event and does not block. The event is acknowledged at once, because
  // destroying its queue waits for that. Only the task in Transport::wait() calls these.
  std::optional<transport::Event> take_completion_event();
  std::optional<transport::Event> take_async_event();

  // Whether either call found that the device is gone.
  [[nodiscard]] bool has_failed() const { return failed_; }

  // The queue pairs to tell if it fails. The transport's mutex guards it.
  std::set<transport::EndpointId>& users() { return users_; }

  // For a forked child, which must never use or destroy this object afterwards.
  void close_descriptors() const;

 private:
  Handle<ibv_context> context_;
  Handle<ibv_comp_channel> channel_;
  transport::DeviceLimits limits_;
  PagePool pages_;
  std::set<transport::EndpointId> users_;
  bool failed_ = false;
};

}  // namespace weir::verbs
