#pragma once

#include <optional>

#include "core/protocol/wire.h"

namespace weir::protocol {

// Which CONTROL messages each end has sent, and which this end sends next.
class Ending {
 public:
  // What this end's program asks for.
  void ask(Control control) { asked_.add(control); }

  void sent(Control control) { sent_.add(control); }

  // Unknown values are skipped, as rsockets skips kReset.
  void received(Control control) { received_.add(control); }

  // A reset overtakes bytes that are still held. The other two queue behind them.
  [[nodiscard]] std::optional<Control> next(bool bytes_are_held) const {
    if (is_over()) return std::nullopt;
    if (asked_.reset && !sent_.reset) return Control::kReset;
    if (bytes_are_held) return std::nullopt;
    if (asked_.disconnect || (asked_.shutdown && received_.shutdown)) return Control::kDisconnect;
    if (asked_.shutdown && !sent_.shutdown) return Control::kShutdown;
    return std::nullopt;
  }

  [[nodiscard]] bool is_closed() const { return asked_.disconnect; }
  [[nodiscard]] bool output_ended() const { return asked_.shutdown || asked_.disconnect; }
  [[nodiscard]] bool has_sent_shutdown() const { return sent_.shutdown; }

  // Whether the peer has sent all its bytes, and said so.
  [[nodiscard]] bool input_ended() const {
    return received_.shutdown || (received_.disconnect && !received_.reset);
  }

  // The peer reads no more, and may never acknowledge another request.
  [[nodiscard]] bool peer_has_left() const { return received_.disconnect || received_.reset; }

  // Nothing more is sent. No DISCONNECT follows two SHUTDOWNs, and none is answered.
  [[nodiscard]] bool is_over() const {
    return sent_.disconnect || peer_has_left() || (sent_.shutdown && received_.shutdown);
  }

 private:
  struct Controls {
    bool shutdown = false;
    bool disconnect = false;
    bool reset = false;

    void add(Control control) {
      shutdown |= control == Control::kShutdown;
      disconnect |= control == Control::kDisconnect;
      reset |= control == Control::kReset;
    }
  };

  Controls asked_;
  Controls sent_;
  Controls received_;
};

}  // namespace weir::protocol
