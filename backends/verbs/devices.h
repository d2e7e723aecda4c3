#pragma once

#include <rdma/rdma_cma.h>

#include <memory>
#include <mutex>
#include <vector>

#include "backends/verbs/device.h"
#include "backends/verbs/placement.h"

namespace weir::verbs {

// The devices that are open and have not failed.
class Devices {
 public:
  using List = std::vector<std::shared_ptr<Device>>;

  explicit Devices(const Placement& placement) : placement_(placement) {}

  // The device that the identifier is bound to, which is opened if need be.
  Result<std::shared_ptr<Device>> of(const rdma_cm_id& cm_id);

  // Its last user then closes it, and the next connection opens the adapter afresh.
  void remove(const std::shared_ptr<Device>& device);

  // Never waits for a device to open. It allocates only while `list` grows.
  void copy_to(List& list);

  void before_fork() { changing_.lock(); }
  void after_fork_in_parent() { changing_.unlock(); }
  void after_fork_in_child() const;

 private:
  const Placement& placement_;
  std::mutex changing_;  // A change takes both, in this order. Either serves to read.
  std::mutex listing_;
  List open_;
};

}  // namespace weir::verbs
