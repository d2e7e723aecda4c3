#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "core/protocol/stream.h"
#include "core/transport/runtime.h"

namespace weir::sockets {

// Has a short burst after a silence posted send by send, so that a process which dies right behind
// its last words loses none of them. Only a sender that keeps on is worth gathering for.
//
// Most sends read no clock. So the time of the last is known only to be no earlier than some other,
// and a silence may be taken for longer than it was, but never for shorter.
class BurstClock {
 public:
  static constexpr transport::Duration kSilence = std::chrono::milliseconds(1);
  static constexpr std::uint8_t kPromptSends = 32;

  // Calls `send`, which is one that took no short cut.
  template <typename Send>
  Status around(protocol::Stream& stream, transport::Runtime& runtime, Send send) {
    if (!stream.is_in_burst()) return send();
    const transport::Time now = runtime.now();
    if (now - last_send_ >= kSilence && !stream.is_gathering() && !stream.holds_bytes()) {
      stream.send_promptly(kPromptSends);
    }
    const Status status = send();
    // On a slow host the post itself could pass for a silence.
    last_send_ = stream.is_gathering() ? now : runtime.now();
    return status;
  }

  void on_look(transport::Time now, bool has_gathered_since_last) {
    if (has_gathered_since_last) last_send_ = std::max(last_send_, last_look_);
    last_look_ = now;
  }

 private:
  transport::Time last_send_ = -kSilence;  // At the earliest.
  transport::Time last_look_ = -kSilence;
};

}  // namespace weir::sockets
