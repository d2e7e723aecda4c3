#include "backends/verbs/devices.h"

#include "core/transport/errors.h"

namespace weir::verbs {

Result<std::shared_ptr<Device>> Devices::of(const rdma_cm_id& cm_id) {
  if (cm_id.verbs == nullptr) return transport::kNoRoute;
  const std::scoped_lock changing(changing_);
  for (const auto& device : open_) {
    if (device->context().device == cm_id.verbs->device) return device;
  }
  Result<std::shared_ptr<Device>> device = Device::open(*cm_id.verbs->device, placement_);
  if (!device) return device;
  const std::scoped_lock listing(listing_);
  return open_.emplace_back(*device);
}

void Devices::remove(const std::shared_ptr<Device>& device) {
  const std::scoped_lock changing(changing_);
  const std::scoped_lock listing(listing_);
  std::erase(open_, device);
}

void Devices::copy_to(List& list) {
  const std::scoped_lock listing(listing_);
  if (list != open_) list = open_;
}

void Devices::after_fork_in_child() const {
  for (const auto& device : open_) device->close_descriptors();
}

}  // namespace weir::verbs
