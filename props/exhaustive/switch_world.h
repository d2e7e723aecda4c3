// One direction of a TCP connection with a bypass beside it: the real switches, and around them the
// least that can stand for two programs, two kernels and a link. A process that is stopped, or a
// reader that has stalled, is one that takes no step.
#pragma once

#include <cstdint>
#include <functional>

#include "core/protocol/input_switch.h"
#include "core/protocol/output_switch.h"
#include "props/exhaustive/tables.h"

namespace weir::props::exhaustive {

struct SwitchBounds {
  bool is_rdma = true;
  std::uint8_t bytes = 3;
  std::uint8_t ring_bytes = 1;

  bool link_may_fail = false;  // Any number of times.
  bool sender_may_be_killed = false;
  bool sender_has_forked = false;  // Its child goes on with the socket.
  bool reader_may_leave = false;   // As for an exec, with or without Weir in the new program.
  bool reader_has_forked = false;  // And may be killed, and its child goes on.
};

struct SwitchWorld {
  enum Actor : std::uint8_t { kSender = 1, kReader = 2, kNetwork = 4 };

  struct Step {
    const char* name;
    Actor actor;
    bool is_due;  // It comes in the end, unless its actor is stopped. Any other may never come.
  };

  // Each byte's value is its place in the stream.
  using Bytes = Queue<std::uint8_t, 6>;

  struct Tcp {
    enum class End : std::uint8_t { kNone, kFinSent, kFin, kResetSent, kReset };

    Bytes written;
    std::uint8_t arrived = 0;
    std::uint8_t read = 0;
    End end = End::kNone;

    bool operator==(const Tcp&) const = default;
  };

  // One way across the link. A notice replaces the last, so one on its way stands for any number.
  template <typename Notice>
  struct Lane {
    Notice posted;  // It is on its way unless it has landed.
    Notice landed;
    Notice acknowledged;

    bool operator==(const Lane&) const = default;
  };

  struct Sender {
    enum class Call : std::uint8_t { kNone, kInKernel, kWroteRing, kClosing, kGone };

    protocol::OutputSwitch output;
    Call call = Call::kNone;
    bool is_child = false;
    bool has_link = true;
    std::uint8_t offered = 0;
    std::uint8_t accepted = 0;  // By sends that have returned.

    bool operator==(const Sender&) const = default;
  };

  struct Reader {
    enum class Call : std::uint8_t { kNone, kInKernel, kWithoutWeir, kDone };

    protocol::InputSwitch input;
    Call call = Call::kNone;
    bool has_link = true;
    bool is_leaving = false;
    std::uint8_t received = 0;
    std::uint8_t received_from_ring = 0;

    bool operator==(const Reader&) const = default;
  };

  explicit SwitchWorld(const SwitchBounds& bounds);

  // Calls visit(step, world after it) for each step that changes anything. A step that breaks a
  // rule leaves it in `broken_rule`.
  void for_each_step(const SwitchBounds& bounds,
                     const std::function<void(const Step&, const SwitchWorld&)>& visit) const;

  // The rule that is broken if only these actors have a step that is due, or null.
  [[nodiscard]] const char* stalled_rule(unsigned busy_actors) const;

  [[nodiscard]] std::size_t hash() const;
  bool operator==(const SwitchWorld&) const = default;

  Sender sender;
  Reader reader;
  Tcp tcp;
  Bytes ring;  // All that was ever put there.
  Lane<protocol::SenderNotice> to_reader;
  Lane<protocol::ReaderNotice> to_sender;
  bool is_link_up = true;
  bool may_be_reset = false;  // Something has happened for which the promises allow that.
  bool has_hurried = false;   // The reader left before the sender had answered.
  const char* broken_rule = nullptr;
};

}  // namespace weir::props::exhaustive
