#pragma once

#include <cstdint>

#include "backends/linux/status/description.h"
#include "core/transport/gauges.h"

namespace weir::status {

struct Record;

// One socket's line in `weir stat`, from publish() until it is destroyed or the process ends. It
// needs no descriptor and no thread. Where the system gives no shared memory, nothing is listed and
// all else works. One thread at a time may use an Entry; no call changes errno.
//
// In a forked child, every Entry that was inherited is unpublished, and may be published anew.
class Entry {
 public:
  Entry() = default;
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { withdraw(); }

  // Lists the socket, or changes what is listed. Not for the fast path.
  void publish(const Description& description);
  void withdraw();

  // Where the figures go, or null if it is not published. Valid until withdraw(), and not in a
  // forked child. `weir stat` asks the kernel for what went by TCP.
  [[nodiscard]] transport::Gauges* gauges() const;

 private:
  class Table;

  [[nodiscard]] bool is_published() const;

  Table* table_ = nullptr;
  Record* record_ = nullptr;
};

}  // namespace weir::status
