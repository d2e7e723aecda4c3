#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/bypass/pieces.h"
#include "weir/result.h"

namespace weir::bypass {

// One end of the TCP connection that a bypass runs beside: the kernel's, or a simulated one. No
// call waits.
class Tcp {
 public:
  struct Sample {
    std::size_t unread = 0;
    bool has_fin = false;     // Then `unread` is all that is left.
    bool has_failed = false;  // An error waits for the next call.
    bool is_closed = false;   // In both directions.
    bool is_writable = false;
  };

  virtual ~Tcp() = default;

  virtual Sample sample() = 0;

  // Offsets in the stream, whoever did the reading or writing. There is none while a call that
  // began before the bypass is in the kernel, or once that direction has ended. The second also
  // sends what TCP was holding back for a fuller segment.
  virtual std::optional<std::uint64_t> bytes_read() = 0;
  virtual std::optional<std::uint64_t> bytes_written() = 0;

  // These advance `pieces` by what they moved, which is not nothing if they succeed, except at the
  // end of the input. They fail as the kernel does, with operation_would_block too.
  virtual Status send(Pieces& pieces) = 0;
  virtual Status receive(Pieces& pieces, std::size_t most) = 0;
  virtual Status peek(Pieces& pieces, std::size_t most) = 0;

  virtual void send_fin() = 0;

  // Whether the socket's last close, or the death of the process, resets the connection.
  virtual void reset_on_close(bool resets) = 0;

  // Both ends get ECONNRESET, and this one's unread bytes are dropped.
  virtual void reset() = 0;
};

}  // namespace weir::bypass
