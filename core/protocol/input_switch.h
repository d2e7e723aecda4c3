#pragma once

#include <cstdint>
#include <variant>

#include "core/protocol/switch_notices.h"
#include "weir/result.h"

namespace weir::protocol {

// Where one direction's next bytes come from. It has no pointer, so a forked child can share it,
// and a new program can inherit it with its ring.
//
// Its owner has three duties:
//   - It sends notice() whenever that changes, and again after a redial.
//   - It reads only what source() allows. An error of the TCP socket ends the stream once that is
//     nothing.
//   - It resets the TCP connection once the source is kReset, or if a reader that cannot reach the
//     ring takes over while bytes are unread there.
class InputSwitch {
 public:
  // What the kernel has for the TCP socket.
  struct TcpInput {
    std::uint64_t arrived = 0;  // In all.
    bool has_fin = false;

    bool operator==(const TcpInput&) const = default;
  };

  struct Source {
    enum class Kind : std::uint8_t {
      kKernel,  // No turn is granted, so any call may go to the kernel, and sleep there.
      kTcp,     // Up to `bytes`, which are there.
      kBypass,  // Likewise.
      kWait,    // For news of either.
      kEnd,
      kReset,
    };

    Kind kind;
    std::uint64_t bytes = 0;
  };

  explicit InputSwitch(std::uint64_t ring_bytes) : notice_{.limit = ring_bytes} {}

  [[nodiscard]] Source source() const;
  [[nodiscard]] Status status() const;
  [[nodiscard]] const ReaderNotice& notice() const { return notice_; }
  [[nodiscard]] std::uint64_t unread_in_ring() const { return heard_.sent - read_; }

  // Of what kTcp or kBypass allowed.
  void read(std::uint64_t bytes);

  // Lets the sender begin a turn. `tcp_read` counts all that has been read from TCP. No call may
  // be asleep in the kernel: it would miss the turn, and take the bytes behind it.
  [[nodiscard]] bool can_grant() const;
  void grant(std::uint64_t tcp_read);

  // Going back for good. The first asks the sender, and loses nothing. The second is for one that
  // does not answer: if it has bytes on their way, the connection is reset.
  void recall();
  void leave();

  // Whether the link may be closed: no byte will come by it, and the sender can know what did.
  [[nodiscard]] bool has_left() const { return has_left_; }

  // Take the three in this order. The sender gives TCP nothing more until the notice of its turn
  // has landed, so `heard` tells of every turn that comes before any of `tcp`.
  void on_news(const TcpInput& tcp, const ReaderNotice& landed, const SenderNotice& heard);

  // Nothing more can land here. Call on_news() once that is so, and then this.
  void on_link_lost();

  bool operator==(const InputSwitch&) const = default;

 private:
  struct FromKernel {
    bool operator==(const FromKernel&) const = default;
  };

  // The turn may have begun with no news of it yet, and TCP may hold bytes from behind it.
  struct Granted {
    std::uint64_t tcp_read;
    TcpInput seen;
    bool operator==(const Granted&) const = default;
  };

  // The sender has moved, and TCP still holds earlier bytes.
  struct FinishingTcp {
    std::uint64_t tcp_read;
    std::uint64_t tcp_arrived;
    bool operator==(const FinishingTcp&) const = default;
  };

  struct FromBypass {
    bool operator==(const FromBypass&) const = default;
  };
  struct Broken {
    bool is_peers_fault;
    bool operator==(const Broken&) const = default;
  };

  [[nodiscard]] bool is_possible(const SenderNotice& heard) const;
  void advance();

  std::variant<FromKernel, Granted, FinishingTcp, FromBypass, Broken> state_ = FromKernel{};
  ReaderNotice notice_;
  SenderNotice heard_;
  std::uint64_t read_ = 0;  // From the ring, in all turns: at most heard_.sent.
  bool has_left_ = false;
};

}  // namespace weir::protocol
