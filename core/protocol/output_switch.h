#pragma once

#include <cstdint>
#include <variant>

#include "core/protocol/switch_notices.h"
#include "weir/result.h"

namespace weir::protocol {

// Where one direction's next bytes go. It has no pointer, so a forked child can share it.
//
// Its owner has four duties:
//   - It sends notice() whenever that changes, and again after a redial, behind the bytes that have
//     not landed.
//   - Where a kill can lose bytes, as on RDMA, the TCP socket has SO_LINGER {1, 0} unless the route
//     is kTcp. So the reader never sees a FIN behind a loss, and needs no other sign of one.
//   - Where a kill must lose nothing, as in shared memory, a send calls on_news() before it
//   returns.
//   - It resets the TCP connection once the route is kReset.
class OutputSwitch {
 public:
  enum class Route : std::uint8_t {
    kTcp,  // For a FIN too.
    kBypass,
    kWait,  // For news. TCP's bytes must not overtake what may yet be lost.
    kReset,
  };

  [[nodiscard]] Route route() const { return static_cast<Route>(state_.index()); }
  [[nodiscard]] Status status() const;
  [[nodiscard]] const SenderNotice& notice() const { return notice_; }

  // What the bypass takes now, if need be after move(). The reader has room for all of it.
  [[nodiscard]] std::uint64_t room() const;

  // Begins a turn with its first bytes, behind all that TCP has been given. So no call may be
  // handing bytes to the kernel.
  void move(std::uint64_t tcp_written, std::uint64_t bytes);
  void sent(std::uint64_t bytes);

  // For bytes that a reader has left without, if their call can still send them by TCP. The news of
  // its leaving must follow.
  void take_back(std::uint64_t bytes);

  // Ends the turn, as when the reader has stalled. The second is for good.
  void come_back();
  void retire();

  // Take `landed` first and `heard` after it. Then a reader that is leaving either has seen the
  // bytes that landed, or is heard to leave.
  void on_news(const SenderNotice& landed, const ReaderNotice& heard);

  // The bypass will not be dialled again. Call on_news() first.
  void on_link_lost();

  bool operator==(const OutputSwitch&) const = default;

 private:
  struct ToTcp {
    bool operator==(const ToTcp&) const = default;
  };
  struct ToBypass {
    bool operator==(const ToBypass&) const = default;
  };
  struct Landing {
    bool operator==(const Landing&) const = default;
  };
  struct Broken {
    bool is_peers_fault;
    bool operator==(const Broken&) const = default;
  };

  [[nodiscard]] bool is_possible(const ReaderNotice& heard) const;
  void end_with(std::uint64_t delivered);

  std::variant<ToTcp, ToBypass, Landing, Broken> state_ = ToTcp{};  // In the order of Route.
  SenderNotice notice_;
  ReaderNotice heard_;
  std::uint64_t landed_bytes_ = 0;  // At most notice_.sent, and just that while on TCP.
};

}  // namespace weir::protocol
