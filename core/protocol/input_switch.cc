#include "core/protocol/input_switch.h"

#include <algorithm>

#include "core/protocol/switch_errors.h"
#include "core/transport/assert.h"

namespace weir::protocol {

using Kind = InputSwitch::Source::Kind;
using Stage = ReaderNotice::Stage;

InputSwitch::Source InputSwitch::source() const {
  const auto some = [](Kind kind, std::uint64_t bytes) {
    return Source{bytes != 0 ? kind : Kind::kWait, bytes};
  };
  if (const auto* granted = std::get_if<Granted>(&state_)) {
    const std::uint64_t bytes = granted->seen.arrived - granted->tcp_read;
    return bytes == 0 && granted->seen.has_fin ? Source{Kind::kEnd} : some(Kind::kTcp, bytes);
  }
  if (const auto* finishing = std::get_if<FinishingTcp>(&state_)) {
    return some(Kind::kTcp, std::min(finishing->tcp_arrived, heard_.tcp_end) - finishing->tcp_read);
  }
  if (std::holds_alternative<FromBypass>(state_)) return some(Kind::kBypass, unread_in_ring());
  return {std::holds_alternative<Broken>(state_) ? Kind::kReset : Kind::kKernel};
}

Status InputSwitch::status() const {
  const auto* const broken = std::get_if<Broken>(&state_);
  if (broken == nullptr) return {};
  return broken->is_peers_fault ? kBadNotice : kBypassLostBytes;
}

void InputSwitch::read(std::uint64_t bytes) {
  WEIR_ASSERT(bytes != 0 && bytes <= source().bytes);
  if (auto* const granted = std::get_if<Granted>(&state_)) {
    granted->tcp_read += bytes;
  } else if (auto* const finishing = std::get_if<FinishingTcp>(&state_)) {
    finishing->tcp_read += bytes;
  } else {
    read_ += bytes;
    if (notice_.stage == Stage::kReading) notice_.limit += bytes;
  }
  advance();
}

bool InputSwitch::can_grant() const {
  return std::holds_alternative<FromKernel>(state_) && notice_.stage == Stage::kReading;
}

void InputSwitch::grant(std::uint64_t tcp_read) {
  WEIR_ASSERT(can_grant() && notice_.turn == heard_.turn);
  ++notice_.turn;
  state_ = Granted{tcp_read, {tcp_read, false}};
}

void InputSwitch::recall() {
  if (notice_.stage != Stage::kReading) return;
  notice_.stage = Stage::kRecalled;
  // With no turn to begin or to go on with, the sender has nothing to answer.
  if (notice_.turn == heard_.turn && heard_.stage != SenderNotice::Stage::kOpen) leave();
}

void InputSwitch::leave() {
  if (notice_.stage == Stage::kLeft) return;
  notice_.stage = Stage::kLeft;
  notice_.taken = heard_.sent;
}

void InputSwitch::on_news(const TcpInput& tcp, const ReaderNotice& landed,
                          const SenderNotice& heard) {
  if (std::holds_alternative<Broken>(state_)) return;
  if (!has_left_) {
    if (!is_possible(heard)) {
      state_ = Broken{true};
      return;
    }
    // The sender may not have heard in time, and count these bytes as delivered.
    if (notice_.stage == Stage::kLeft && heard.sent != notice_.taken) {
      state_ = Broken{false};
      return;
    }
    heard_ = heard;
    if (heard.stage == SenderNotice::Stage::kRetired) leave();
    has_left_ = landed.stage == Stage::kLeft;
  }

  if (auto* const granted = std::get_if<Granted>(&state_)) {
    WEIR_ASSERT(tcp.arrived >= granted->tcp_read);
    granted->seen = tcp;
    if (heard_.turn == notice_.turn) state_ = FinishingTcp{granted->tcp_read, tcp.arrived};
  }
  if (auto* const finishing = std::get_if<FinishingTcp>(&state_)) {
    finishing->tcp_arrived = tcp.arrived;
    if (tcp.has_fin && tcp.arrived < heard_.tcp_end) state_ = Broken{true};
  }
  advance();
}

// The turn ends where its bytes do. If some were lost, their sender resets the TCP connection, or
// its kernel does, and has given that nothing since the turn began.
void InputSwitch::on_link_lost() {
  leave();
  has_left_ = true;
  advance();
}

void InputSwitch::advance() {
  const bool is_final = has_left_ || heard_.stage == SenderNotice::Stage::kRetired;
  if (std::holds_alternative<Granted>(state_) && is_final) state_ = FromKernel{};
  const auto* const finishing = std::get_if<FinishingTcp>(&state_);
  if (finishing != nullptr && finishing->tcp_read == heard_.tcp_end) state_ = FromBypass{};
  const bool has_turn_ended = is_final || heard_.stage == SenderNotice::Stage::kEnded;
  if (std::holds_alternative<FromBypass>(state_) && has_turn_ended && unread_in_ring() == 0) {
    state_ = FromKernel{};
  }
}

bool InputSwitch::is_possible(const SenderNotice& heard) const {
  using enum SenderNotice::Stage;
  if (heard.stage > kRetired || heard.sent < heard_.sent || heard.sent > notice_.limit)
    return false;
  if (heard.turn != heard_.turn) {
    const auto* const granted = std::get_if<Granted>(&state_);
    return granted != nullptr && heard.turn == notice_.turn && heard.sent != heard_.sent &&
           heard.tcp_end >= granted->tcp_read;
  }
  if (heard.tcp_end != heard_.tcp_end) return false;
  return heard_.stage == kOpen ||
         (heard.sent == heard_.sent && (heard.stage == heard_.stage || heard.stage == kRetired));
}

}  // namespace weir::protocol
