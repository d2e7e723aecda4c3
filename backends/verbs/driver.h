#pragma once

#include <cstdint>

namespace weir::verbs {

// What a provider may be trusted with. A provider's own answers cannot tell: some offer what they
// then get wrong. The defaults are for one that nobody has read.
struct Driver {
  static Driver of(std::uint32_t vendor_id);

  bool builds_in_place = false;  // Its ibv_wr_* calls work, if it has them.
  std::uint32_t max_inline_bytes = 0;
  bool flushes_exactly = false;
  // In one call of ibv_post_send, a request with no data may follow one that has some.
  bool chains_empty_requests = false;
  bool needs_receive_entry = false;  // A scatter entry, even in a receive of no bytes.
  // It purges a dying queue pair's completions under the queue's lock, or keeps no pointers in
  // them.
  bool shares_completion_queues = false;
};

}  // namespace weir::verbs
