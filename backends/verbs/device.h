#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "backends/verbs/driver.h"
#include "backends/verbs/handles.h"
#include "backends/verbs/inline_limits.h"
#include "backends/verbs/page_pool.h"
#include "backends/verbs/placement.h"
#include "core/transport/device.h"
#include "core/transport/events.h"
#include "weir/result.h"

namespace weir::verbs {

// One adapter, with the two descriptors that all its queues share.
//
// The context is Weir's own. The one that librdmacm opens is shared by the whole process, so
// reading its events would take them from other libraries, and the kernel refuses it to a forked
// child.
class Device final : public transport::Device, public std::enable_shared_from_this<Device> {
 public:
  static Result<std::shared_ptr<Device>> open(ibv_device& adapter, const Placement& placement);

  Device(Handle<ibv_context> context, Handle<ibv_comp_channel> channel,
         const ibv_device_attr& attributes);

  [[nodiscard]] transport::DeviceLimits limits() const override { return limits_; }
  Result<std::unique_ptr<transport::CompletionQueue>> create_completion_queue(
      std::uint32_t capacity) override;

  [[nodiscard]] ibv_context& context() const { return *context_; }
  [[nodiscard]] ibv_comp_channel& completion_channel() const { return *channel_; }
  [[nodiscard]] const Driver& driver() const { return driver_; }
  [[nodiscard]] bool is_infiniband(std::uint8_t port) const {
    return infiniband_ports_.contains(port);
  }
  PagePool& pages() { return pages_; }
  InlineLimits& inline_limits() { return inline_limits_; }

  // What a queue of that endpoint takes as its context. It is a number and not a pointer, so an
  // event that outlives its queue does no harm.
  static void* tag(transport::EndpointId endpoint) { return reinterpret_cast<void*>(endpoint); }

  // `user` gets kFailed if the device fails, or its completion queue does. This fails if the device
  // has done so already.
  Status add_user(transport::EndpointId user, std::optional<transport::EndpointId> queue = {});
  void remove_user(transport::EndpointId user);

  // Each takes at most one event and does not block. The event is acknowledged at once, because
  // destroying its queue waits for that. The two pairs may belong to different tasks.
  void read_completion_event(std::vector<transport::Event>& events);
  [[nodiscard]] bool has_completion_events() const { return has_completion_events_; }
  void read_async_event(std::vector<transport::Event>& events);
  [[nodiscard]] bool has_failed() const { return has_failed_; }

  // For a forked child, which must never use or destroy this object afterwards.
  void close_descriptors() const;

 private:
  void fail(std::vector<transport::Event>& events);
  void fail_users_of(transport::EndpointId queue, std::vector<transport::Event>& events);

  Handle<ibv_context> context_;
  Handle<ibv_comp_channel> channel_;
  const Driver driver_;
  const transport::DeviceLimits limits_;
  std::set<int> infiniband_ports_;  // One mlx4 may have a port of each kind.
  PagePool pages_;
  InlineLimits inline_limits_;
  bool has_completion_events_ = true;

  std::mutex mutex_;
  std::map<transport::EndpointId, std::optional<transport::EndpointId>> users_;
  bool has_failed_ = false;
};

}  // namespace weir::verbs
