#include "sim/send_engine.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weir::sim {
namespace {

using mlx5::Opcode;
using mlx5::Syndrome;

// From this many time-outs in a row, the adversary lets packets through.
constexpr std::uint32_t kShieldedRetries = 2;

}  // namespace

void SendEngine::accept(QueuePairContext& qp, const Wqe& wqe, const mlx5::Ring& source,
                        std::uint32_t offset) {
  Requester& requester = qp.requester;
  const std::uint32_t mtu = environment_.profile().link.mtu_bytes;
  const std::uint64_t first_psn = requester.end_psn;
  requester.end_psn += wqe.length <= mtu ? 1 : (wqe.length + mtu - 1) / mtu;
  requester.requests.push() = {wqe, first_psn, requester.end_psn};
  environment_.log(contexts_.host, "qp {} starts WQE {}: {}, {} bytes{}, immediate {:#x}{}",
                   qp.number, wqe.index, mlx5::name_of(wqe.opcode), wqe.length,
                   wqe.inline_offset != 0 ? " inline" : "", wqe.immediate,
                   wqe.signalled ? ", signalled" : "");

  if (qp.state == QueuePairContext::State::kError) return completions_.fail(qp);
  if (qp.state == QueuePairContext::State::kInitial) {
    environment_.report_violation(contexts_.host, "qp {}: a request came before the connection",
                                  qp.number);
    return fail(qp, Syndrome::kLocalOperation);
  }
  if (requester.next_psn == first_psn && turns_.empty() && has_room() && can_start_packet(qp)) {
    start_packet(qp, source, offset);
  }
  offer_turn(qp);
  fill_pipeline();
}

Picoseconds SendEngine::step() {
  while (pipeline_.next_due() <= now()) {
    Pending pending = std::move(pipeline_.front());
    pipeline_.pop();
    emit(std::move(pending));
  }
  while (timers_.next_due() <= now()) on_timer(timers_.pop());
  fill_pipeline();
  return std::min(pipeline_.next_due(), timers_.next_due());
}

bool SendEngine::has_room() const {
  return pipeline_.size() < environment_.profile().adapter.packets_in_pipeline;
}

bool SendEngine::can_start_packet(QueuePairContext& qp) const {
  Requester& requester = qp.requester;
  return requester.next_psn < requester.end_psn && !requester.backs_off &&
         requester.next_psn - requester.acked_psn < environment_.profile().adapter.window_packets &&
         requester.numbered(requester.cursor).wqe.syndrome == Syndrome::kNone;
}

void SendEngine::offer_turn(QueuePairContext& qp) {
  Requester& requester = qp.requester;
  if (requester.requests.empty()) return;
  // A bad request fails only once every request before it has succeeded.
  if (const Syndrome syndrome = requester.requests.front().wqe.syndrome;
      syndrome != Syndrome::kNone) {
    return fail(qp, syndrome);
  }
  if (can_start_packet(qp) && !std::exchange(requester.awaits_turn, true))
    turns_.push() = qp.number;
}

void SendEngine::fill_pipeline() {
  while (!turns_.empty() && has_room()) {
    QueuePairContext* qp = contexts_.find_ready(turns_.front());
    turns_.pop();
    if (qp == nullptr) continue;
    qp->requester.awaits_turn = false;
    if (!can_start_packet(*qp)) continue;
    start_packet(*qp, qp->layout.send_ring,
                 qp->requester.numbered(qp->requester.cursor).wqe.index * mlx5::kBlockBytes);
    offer_turn(*qp);
  }
  wake_at(pipeline_.next_due());
}

void SendEngine::start_packet(QueuePairContext& qp, const mlx5::Ring& source,
                              std::uint32_t offset) {
  const Profile& profile = environment_.profile();
  Requester& requester = qp.requester;
  const std::uint64_t number = requester.cursor;
  const Request& request = requester.numbered(number);
  const Wqe& wqe = request.wqe;
  const std::uint64_t psn = requester.next_psn++;
  const auto position = static_cast<std::uint32_t>(psn - request.first_psn);
  const std::uint32_t done = position * profile.link.mtu_bytes;

  PacketPointer packet = link_.packets().make();
  packet->kind = wqe.opcode == Opcode::kSend ? Packet::Kind::kSend : Packet::Kind::kWrite;
  packet->first = position == 0;
  packet->last = psn + 1 == request.end_psn;
  packet->has_immediate = packet->last && wqe.opcode == Opcode::kWriteWithImm;
  packet->shielded = requester.retries >= kShieldedRetries;
  packet->wants_ack = packet->last || requester.retries != 0 ||
                      (position + 1) % profile.adapter.packets_per_ack == 0;
  packet->destination = qp.route.peer;
  packet->qpn = qp.route.peer_qpn;
  packet->psn = static_cast<std::uint32_t>(psn & mlx5::kMask24);
  packet->immediate = packet->has_immediate ? wqe.immediate : 0;
  packet->payload_bytes = std::min(profile.link.mtu_bytes, wqe.length - done);
  if (packet->first) {
    packet->message_bytes = wqe.length;
    packet->remote_key = wqe.remote_key;
    packet->remote_address = wqe.remote_address;
  }
  if (wqe.inline_offset != 0) {
    source.read(offset + wqe.inline_offset + done, packet->payload.data(), packet->payload_bytes);
  }
  if (packet->last) ++requester.cursor;

  const Picoseconds due = reserve_time(*packet, wqe.inline_offset == 0 && wqe.length != 0);
  pipeline_.push(due) = {std::move(packet), qp.number, requester.epoch, number, psn};
}

// The packet passes the engine, the bus and the wire, each of which serves one at a time.
Picoseconds SendEngine::reserve_time(const PacketHeader& packet, bool reads_payload) {
  const Profile::Adapter& adapter = environment_.profile().adapter;
  engine_free_at_ =
      std::max(engine_free_at_, now()) +
      environment_.cycles(adapter.packet_cycles + (packet.first ? adapter.request_cycles : 0));
  const Picoseconds filled =
      reads_payload ? pcie_.read(engine_free_at_, packet.payload_bytes) : engine_free_at_;
  const Picoseconds due =
      std::max(wire_free_at_, filled + environment_.cycles(adapter.transmit_cycles));
  wire_free_at_ = due + link_.wire_time(packet);
  return due + (reads_payload ? environment_.delay(&Adversity::late_payload_read) : 0);
}

void SendEngine::emit(Pending pending) {
  QueuePairContext* qp = contexts_.find_ready(pending.qpn);
  if (qp == nullptr) return;
  Requester& requester = qp->requester;
  // Once a packet is acknowledged, its buffer may be the program's again.
  if (pending.epoch != requester.epoch || pending.psn < requester.acked_psn) return;
  if (!read_payload(*qp, requester.numbered(pending.request), pending)) return;

  const bool is_new = pending.psn >= requester.sent_psn;
  const bool ends_new_message = is_new && pending.packet->last;
  ++contexts_.counters.packets;
  if (is_new) {
    requester.sent_psn = pending.psn + 1;
  } else {
    ++contexts_.counters.retransmissions;
  }
  link_.transmit(contexts_.host, now(), std::move(pending.packet));
  if (requester.deadline == kNoTime) await_ack(*qp);

  if (ends_new_message && environment_.chooses(&Adversity::resend)) {
    go_back(*qp);
    offer_turn(*qp);
  }
}

bool SendEngine::read_payload(QueuePairContext& qp, Request& request, const Pending& pending) {
  Wqe& wqe = request.wqe;
  if (wqe.inline_offset != 0 || wqe.length == 0) return true;

  const std::byte* payload = contexts_.memory.translate(
      wqe.local_key, wqe.local_address, wqe.length, qp.layout.domain, HostMemory::Use::kLocal);
  if (payload == nullptr) {
    ++contexts_.counters.protection_errors;
    wqe.syndrome = Syndrome::kLocalProtection;
    Requester& requester = qp.requester;
    ++requester.epoch;
    requester.cursor = pending.request;
    requester.next_psn = pending.psn;
    offer_turn(qp);
    return false;
  }
  const std::uint64_t done =
      (pending.psn - request.first_psn) * environment_.profile().link.mtu_bytes;
  std::memcpy(pending.packet->payload.data(), payload + done, pending.packet->payload_bytes);
  return true;
}

void SendEngine::send_response(PacketPointer response) {
  wire_free_at_ += link_.wire_time(*response);
  link_.transmit(contexts_.host, now(), std::move(response));
}

void SendEngine::on_response(QueuePairContext& qp, const PacketHeader& response) {
  Requester& requester = qp.requester;
  const bool is_ack = response.kind == Packet::Kind::kAck;
  const std::int32_t progress = psn_distance(response.psn + (is_ack ? 1 : 0), requester.acked_psn);
  if (progress < 0) return;  // A later answer has overtaken it.
  const std::uint64_t end_psn = requester.acked_psn + static_cast<std::uint32_t>(progress);
  if (end_psn + (is_ack ? 0 : 1) > requester.sent_psn) return;
  if (progress > 0) acknowledge(qp, end_psn);

  if (response.kind == Packet::Kind::kFatalNak) return fail(qp, response.syndrome);
  if (!is_ack) go_back(qp);
  if (response.kind == Packet::Kind::kRnrNak) {
    // For ever, as rnr_retry 7 says.
    requester.retries = 0;
    requester.backs_off = true;
    set_deadline(qp, now() + environment_.profile().retry.rnr_delay);
  }
  offer_turn(qp);
  fill_pipeline();
}

void SendEngine::acknowledge(QueuePairContext& qp, std::uint64_t end_psn) {
  Requester& requester = qp.requester;
  requester.acked_psn = end_psn;
  while (!requester.requests.empty() && requester.requests.front().end_psn <= end_psn) {
    completions_.complete_request(qp, Syndrome::kNone);
  }
  if (requester.next_psn < end_psn) {
    requester.next_psn = end_psn;
    requester.cursor = requester.retired;
  }
  requester.retries = 0;
  requester.backs_off = false;
  requester.deadline = kNoTime;
  if (end_psn < requester.sent_psn) await_ack(qp);
}

void SendEngine::go_back(QueuePairContext& qp) {
  Requester& requester = qp.requester;
  ++requester.epoch;
  requester.next_psn = requester.acked_psn;
  requester.cursor = requester.retired;
  environment_.log(contexts_.host, "qp {} goes back to packet {}", qp.number,
                   requester.next_psn & mlx5::kMask24);
}

void SendEngine::fail(QueuePairContext& qp, Syndrome syndrome) {
  completions_.complete_request(qp, syndrome);
  completions_.fail(qp);
}

void SendEngine::await_ack(QueuePairContext& qp) {
  const Profile::Retry& retry = environment_.profile().retry;
  set_deadline(qp, now() + std::min(retry.first_ack_timeout << (2 * qp.requester.retries),
                                    retry.longest_ack_timeout));
}

// Nearly every ACK moves the deadline later. The timer is left as it is, and looks again when due.
void SendEngine::set_deadline(QueuePairContext& qp, Picoseconds deadline) {
  qp.requester.deadline = deadline;
  if (deadline >= qp.requester.timer) return;
  qp.requester.timer = deadline;
  timers_.push(deadline, qp.number);
  wake_at(deadline);
}

void SendEngine::on_timer(std::uint32_t qpn) {
  QueuePairContext* qp = contexts_.find_ready(qpn);
  if (qp == nullptr || qp->requester.timer > now()) return;
  Requester& requester = qp->requester;
  requester.timer = kNoTime;
  if (requester.deadline > now()) return set_deadline(*qp, requester.deadline);

  requester.deadline = kNoTime;
  if (!std::exchange(requester.backs_off, false)) {
    ++contexts_.counters.ack_timeouts;
    environment_.log(contexts_.host, "qp {} gets no ACK in time", qpn);
    if (requester.retries++ == environment_.profile().retry.count) {
      return fail(*qp, Syndrome::kRetriesExceeded);
    }
    go_back(*qp);
  }
  offer_turn(*qp);
}

}  // namespace weir::sim
