#include "core/protocol/output_switch.h"

#include "core/protocol/switch_errors.h"
#include "core/transport/assert.h"

namespace weir::protocol {

using Stage = SenderNotice::Stage;

Status OutputSwitch::status() const {
  const auto* const broken = std::get_if<Broken>(&state_);
  if (broken == nullptr) return {};
  return broken->is_peers_fault ? kBadNotice : kBypassLostBytes;
}

std::uint64_t OutputSwitch::room() const {
  const bool may_move =
      route() == Route::kTcp && notice_.stage != Stage::kRetired && heard_.turn > notice_.turn;
  return may_move || route() == Route::kBypass ? heard_.limit - notice_.sent : 0;
}

// A turn with no byte could be given up as harmless, and its notice land behind later TCP bytes.
void OutputSwitch::move(std::uint64_t tcp_written, std::uint64_t bytes) {
  WEIR_ASSERT(route() == Route::kTcp && bytes != 0 && bytes <= room());
  WEIR_ASSERT(tcp_written >= notice_.tcp_end);
  notice_ = {heard_.turn, tcp_written, notice_.sent + bytes, Stage::kOpen};
  state_ = ToBypass{};
}

void OutputSwitch::sent(std::uint64_t bytes) {
  WEIR_ASSERT(route() == Route::kBypass && bytes <= room());
  notice_.sent += bytes;
}

void OutputSwitch::take_back(std::uint64_t bytes) {
  WEIR_ASSERT(route() == Route::kBypass && bytes <= notice_.sent - landed_bytes_);
  notice_.sent -= bytes;
}

void OutputSwitch::come_back() {
  if (route() != Route::kBypass) return;
  notice_.stage = Stage::kEnded;
  state_ = Landing{};
}

void OutputSwitch::retire() {
  come_back();
  notice_.stage = Stage::kRetired;
}

void OutputSwitch::on_news(const SenderNotice& landed, const ReaderNotice& heard) {
  WEIR_ASSERT(landed.sent <= notice_.sent);
  if (route() == Route::kReset) return;
  if (!is_possible(heard)) {
    state_ = Broken{true};
    return;
  }
  heard_ = heard;
  if (heard.stage == ReaderNotice::Stage::kLeft) return end_with(heard.taken);
  if (heard.stage == ReaderNotice::Stage::kRecalled) retire();
  if (route() == Route::kTcp) return;

  landed_bytes_ = landed.sent;
  const bool has_end_landed = landed.turn == notice_.turn && landed.stage != Stage::kOpen;
  if (route() == Route::kWait && has_end_landed) state_ = ToTcp{};
}

void OutputSwitch::on_link_lost() {
  if (route() != Route::kReset) end_with(landed_bytes_);
}

// The reader ends the turn by itself, where its bytes end.
void OutputSwitch::end_with(std::uint64_t delivered) {
  retire();
  landed_bytes_ = delivered;
  if (delivered != notice_.sent) {
    state_ = Broken{false};
  } else if (route() != Route::kTcp) {
    state_ = ToTcp{};
  }
}

bool OutputSwitch::is_possible(const ReaderNotice& heard) const {
  const std::uint64_t last_turn = notice_.turn + (notice_.stage == Stage::kOpen ? 0 : 1);
  return heard.turn >= heard_.turn && heard.turn <= last_turn && heard.limit >= heard_.limit &&
         heard.taken <= notice_.sent && heard.stage >= heard_.stage &&
         heard.stage <= ReaderNotice::Stage::kLeft;
}

}  // namespace weir::protocol
