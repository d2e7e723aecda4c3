#pragma once

namespace weir::stand_in {

// What adapters and kernels may do, and the stand-in does only when asked. Change them only while
// no other thread uses the device.
struct Quirks {
  bool rounds_depths_up = false;        // To a power of two, but not a completion queue's.
  bool refuses_queue_pairs = false;     // And sets no errno.
  bool refuses_posts_in_error = false;  // With -EINVAL, as cxgb4 does.
  bool sees_other_credentials = false;  // So no event can be read, and no id destroyed.
};

inline Quirks quirks;

// The context that was opened last gets IBV_EVENT_DEVICE_FATAL. It must still be open.
void fail_newest_context();

}  // namespace weir::stand_in
