#include "sim/send_engine.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weir::sim {
namespace {

using mlx5::Opcode;
using mlx5::Syndrome;
using Kind = Packet::Kind;

// From this many time-outs in a row, the adversary lets packets through.
constexpr std::uint32_t kShieldedRetries = 2;

Kind kind_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::kWrite:
    case Opcode::kWriteWithImm:
      return Kind::kWrite;
    case Opcode::kRead:
      return Kind::kRead;
    case Opcode::kCompareSwap:
      return Kind::kCompareSwap;
    case Opcode::kFetchAdd:
      return Kind::kFetchAdd;
    case Opcode::kSend:
      break;
  }
  return Kind::kSend;
}

// Calls visit(entry, offset in the entry, offset in the range, length) for each scatter entry that
// holds some of that range of the payload.
template <typename Visitor>
void for_each_piece(const Wqe& wqe, std::uint32_t begin, std::uint32_t length, Visitor visit) {
  std::uint32_t start = 0;
  for (const Wqe::Entry& entry : wqe.entries) {
    const std::uint32_t from = std::max(begin, start);
    const std::uint32_t to = std::min(begin + length, start + entry.length);
    if (from < to) visit(entry, from - start, from - begin, to - from);
    start += entry.length;
  }
}

}  // namespace

void SendEngine::accept(QueuePairContext& qp, const Wqe& wqe, const mlx5::Ring& source,
                        std::uint32_t offset) {
  Requester& requester = qp.requester;
  const std::uint64_t first_psn = requester.end_psn;
  requester.end_psn += packets_for(wqe.length, environment_.profile().link.mtu_bytes);
  if (wqe.is_fetch()) requester.fetches.push() = requester.retired + requester.requests.size();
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

void SendEngine::answer(QueuePairContext& qp, const Answer& answer) {
  Responder& responder = qp.responder;
  if (!answer.header.is_fetched() && responder.answers.empty() && responder.answers_started == 0) {
    wire_free_at_ += link_.wire_time(answer.header);
    return link_.transmit(contexts_.host, now(), link_.packets().make(answer.header));
  }
  responder.answers.push() = answer;
  if (!std::exchange(responder.awaits_turn, true)) turns_.push() = {qp.number, true};
  fill_pipeline();
}

Picoseconds SendEngine::step() {
  while (pipeline_.next_due() <= now()) {
    Pending pending = std::move(pipeline_.front());
    pipeline_.pop();
    if (pending.packet->is_request()) {
      emit_request(std::move(pending));
    } else {
      emit_answer(std::move(pending));
    }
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
  if (requester.next_psn >= requester.end_psn || requester.wait == Requester::Wait::kAfterRnrNak ||
      requester.next_psn - requester.acked_psn >= environment_.profile().adapter.window_packets) {
    return false;
  }
  const Wqe& wqe = requester.numbered(requester.cursor).wqe;
  return wqe.syndrome == Syndrome::kNone && !(wqe.fenced && requester.has_fetches_out(1)) &&
         !(wqe.is_fetch() && requester.has_fetches_out(qp.route.fetches_in_flight));
}

void SendEngine::offer_turn(QueuePairContext& qp) {
  Requester& requester = qp.requester;
  if (requester.requests.empty()) return;
  // A bad request fails only once every request before it has succeeded.
  if (const Syndrome syndrome = requester.requests.front().wqe.syndrome;
      syndrome != Syndrome::kNone) {
    return fail(qp, syndrome);
  }
  if (can_start_packet(qp) && !std::exchange(requester.awaits_turn, true)) {
    turns_.push() = {qp.number, false};
  }
}

void SendEngine::fill_pipeline() {
  while (!turns_.empty() && has_room()) {
    const Turn turn = turns_.front();
    turns_.pop();
    if (turn.is_responder) {
      if (QueuePairContext* qp = contexts_.find_answering(turn.qpn)) start_answer(*qp);
    } else if (QueuePairContext* qp = contexts_.find_ready(turn.qpn)) {
      qp->requester.awaits_turn = false;
      if (!can_start_packet(*qp)) continue;
      start_packet(*qp, qp->layout.send_ring,
                   qp->requester.numbered(qp->requester.cursor).wqe.index * mlx5::kBlockBytes);
      offer_turn(*qp);
    }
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
  const std::uint64_t psn = requester.next_psn;
  const auto position = static_cast<std::uint32_t>(psn - request.first_psn);
  const std::uint32_t done = position * profile.link.mtu_bytes;
  // One packet asks for all that a fetch still lacks, and stands for the PSNs of its answers.
  const bool is_fetch = wqe.is_fetch();
  requester.next_psn = is_fetch ? request.end_psn : psn + 1;

  PacketPointer packet = link_.packets().make({});
  packet->kind = kind_of(wqe.opcode);
  packet->service = qp.layout.service;
  packet->first = is_fetch || position == 0;
  packet->last = requester.next_psn == request.end_psn;
  packet->has_immediate = packet->last && wqe.opcode == Opcode::kWriteWithImm;
  packet->shielded = requester.silences() >= kShieldedRetries;
  packet->wants_ack = packet->service == Service::kReliable &&
                      (packet->last || requester.silences() != 0 ||
                       (position + 1) % profile.adapter.packets_per_ack == 0);
  const bool is_datagram = packet->service == Service::kDatagram;
  packet->destination = is_datagram ? wqe.destination : qp.route.peer;
  packet->qpn = is_datagram ? wqe.destination_qpn : qp.route.peer_qpn;
  packet->psn = static_cast<std::uint32_t>(psn & mlx5::kMask24);
  packet->immediate = packet->has_immediate ? wqe.immediate : 0;
  packet->payload_bytes = is_fetch ? 0 : std::min(profile.link.mtu_bytes, wqe.length - done);
  packet->request = tag_of(contexts_.host, qp.number, number);
  if (packet->first) {
    packet->message_bytes = wqe.length - done;
    packet->remote_key = wqe.remote_key;
    packet->remote_address = wqe.remote_address + done;
    packet->swap_add = wqe.swap_add;
    packet->compare = wqe.compare;
  }
  if (packet->last) ++requester.cursor;

  // What an earlier fetch brought may still be on its way to memory.
  Picoseconds filled = occupy_engine(
      wqe.fenced ? pcie_.last_landing() : 0,
      profile.adapter.packet_cycles + (packet->first ? profile.adapter.request_cycles : 0),
      *packet);
  Picoseconds lateness = 0;
  if (wqe.inline_offset != 0) {
    source.read(offset + wqe.inline_offset + done, packet->payload.data(), packet->payload_bytes);
  } else if (packet->payload_bytes != 0) {
    filled = gather(filled, wqe, done, *packet);
    lateness = environment_.delay(&Adversity::late_payload_read);
  }
  const Picoseconds due = reserve_wire(filled, *packet) + lateness;
  pipeline_.push(due) = {std::move(packet), qp.number, requester.epoch, number, psn};
}

void SendEngine::start_answer(QueuePairContext& qp) {
  const Profile& profile = environment_.profile();
  Responder& responder = qp.responder;
  responder.awaits_turn = false;
  if (responder.answers.empty()) return;

  Answer& answer = responder.answers.front();
  PacketHeader& rest = answer.header;
  PacketPointer packet = link_.packets().make(rest);
  packet->payload_bytes = std::min(profile.link.mtu_bytes, rest.message_bytes);
  packet->last = packet->payload_bytes == rest.message_bytes;

  Picoseconds filled = occupy_engine(
      answer.not_before,
      profile.adapter.packet_cycles + (packet->first ? profile.adapter.request_cycles : 0),
      *packet);
  Picoseconds lateness = 0;
  if (packet->kind == Kind::kReadAnswer && packet->payload_bytes != 0) {
    filled = pcie_.read(filled, packet->payload_bytes, Pcie::Content::kPayload, packet->request);
    lateness = environment_.delay(&Adversity::late_payload_read);
  }

  const std::uint32_t slot = answer.slot;
  if (packet->last) {
    responder.answers.pop();
  } else {
    rest.first = false;
    rest.psn = (rest.psn + 1) & mlx5::kMask24;
    rest.message_bytes -= packet->payload_bytes;
    rest.remote_address += packet->payload_bytes;
  }
  ++responder.answers_started;
  const Picoseconds due = reserve_wire(filled, *packet) + lateness;
  pipeline_.push(due) = {std::move(packet), qp.number, 0, slot, 0};

  responder.awaits_turn = !responder.answers.empty();
  if (responder.awaits_turn) turns_.push() = {qp.number, true};
}

// A packet passes the engine, the bus, the buffer and the wire, each of which serves one at a time.
Picoseconds SendEngine::occupy_engine(Picoseconds earliest, std::uint32_t cycles,
                                      const PacketHeader& packet) {
  const Picoseconds start = std::max({engine_free_at_, now(), earliest});
  engine_free_at_ = start + environment_.cycles(cycles);
  environment_.busy(contexts_.host, Track::kSendEngine, "start packet", start, engine_free_at_,
                    packet.request);
  return engine_free_at_;
}

// Each scatter entry takes a DMA read of its own.
Picoseconds SendEngine::gather(Picoseconds start, const Wqe& wqe, std::uint32_t done,
                               const PacketHeader& packet) {
  Picoseconds filled = start;
  for_each_piece(wqe, done, packet.payload_bytes,
                 [&](const Wqe::Entry&, std::uint32_t, std::uint32_t at, std::uint32_t length) {
                   if (at != 0) {
                     start = occupy_engine(0, environment_.profile().adapter.packet_cycles, packet);
                   }
                   filled = pcie_.read(start, length, Pcie::Content::kPayload, packet.request);
                 });
  return filled;
}

Picoseconds SendEngine::reserve_wire(Picoseconds filled, const PacketHeader& packet) {
  const Picoseconds start = std::max(buffer_free_at_, filled);
  buffer_free_at_ = start + buffer_rate_.time_for(packet.payload_bytes);
  const Picoseconds ready =
      buffer_free_at_ + environment_.cycles(environment_.profile().adapter.transmit_cycles);
  environment_.in_flight(contexts_.host, Track::kSendEngine, "send buffer", start, buffer_free_at_,
                         packet.request, packet.payload_bytes);
  environment_.in_flight(contexts_.host, Track::kSendEngine, "send pipeline", buffer_free_at_,
                         ready, packet.request);

  const Picoseconds due = std::max(wire_free_at_, ready);
  wire_free_at_ = due + link_.wire_time(packet);
  return due;
}

void SendEngine::emit_request(Pending pending) {
  QueuePairContext* qp = contexts_.find_ready(pending.qpn);
  if (qp == nullptr) return;
  Requester& requester = qp->requester;
  // Once a packet is acknowledged, its buffer may be the program's again.
  if (pending.epoch != requester.epoch || pending.psn < requester.acked_psn) return;
  if (!read_payload(*qp, pending)) return;

  const Request& request = requester.numbered(pending.number);
  const bool is_new = pending.psn >= requester.sent_psn;
  const bool ends_new_message = is_new && pending.packet->last;
  ++contexts_.counters.packets;
  if (is_new) {
    requester.sent_psn = request.wqe.is_fetch() ? request.end_psn : pending.psn + 1;
  } else {
    ++contexts_.counters.retransmissions;
  }
  link_.transmit(contexts_.host, now(), std::move(pending.packet));

  if (qp->layout.service != Service::kReliable) {
    acknowledge(*qp, requester.sent_psn);
    return offer_turn(*qp);
  }
  if (requester.deadline == kNoTime) await_ack(*qp);
  if (ends_new_message && environment_.chooses(&Adversity::resend)) {
    go_back(*qp);
    offer_turn(*qp);
  }
}

bool SendEngine::read_payload(QueuePairContext& qp, const Pending& pending) {
  Requester& requester = qp.requester;
  Request& request = requester.numbered(pending.number);
  const auto done = static_cast<std::uint32_t>(pending.psn - request.first_psn) *
                    environment_.profile().link.mtu_bytes;
  bool is_allowed = true;
  for_each_piece(
      request.wqe, done, pending.packet->payload_bytes,
      [&](const Wqe::Entry& entry, std::uint32_t from, std::uint32_t to, std::uint32_t length) {
        const std::byte* bytes = contexts_.memory.translate(
            entry.key, entry.address, entry.length, qp.layout.domain, HostMemory::Use::kLocal);
        is_allowed &= bytes != nullptr;
        if (is_allowed) std::memcpy(&pending.packet->payload[to], bytes + from, length);
      });
  if (is_allowed) return true;

  ++contexts_.counters.protection_errors;
  request.wqe.syndrome = Syndrome::kLocalProtection;
  ++requester.epoch;
  requester.cursor = pending.number;
  requester.next_psn = pending.psn;
  offer_turn(qp);
  return false;
}

void SendEngine::emit_answer(Pending pending) {
  QueuePairContext* qp = contexts_.find_answering(pending.qpn);
  if (qp == nullptr) return;
  --qp->responder.answers_started;
  if (!read_answer(*qp, pending)) return;
  // A queue pair that has failed could not send it again.
  pending.packet->shielded |= qp->responder.owes_refusal;
  if (pending.packet->is_fetched()) ++contexts_.counters.packets;
  link_.transmit(contexts_.host, now(), std::move(pending.packet));
}

bool SendEngine::read_answer(QueuePairContext& qp, const Pending& pending) {
  Packet& packet = *pending.packet;
  if (packet.payload_bytes == 0) return true;
  if (packet.kind == Kind::kAtomicAnswer) {
    const SavedAtomic& saved = qp.responder.atomics[pending.number];
    mlx5::store(packet.payload.data(), saved.original);
    return saved.psn == packet.psn;
  }
  // For each packet, as the region may be deregistered in the middle of a read.
  if (const std::byte* bytes =
          contexts_.memory.translate(packet.remote_key, packet.remote_address, packet.payload_bytes,
                                     qp.layout.domain, HostMemory::Use::kRemoteFetch)) {
    std::memcpy(packet.payload.data(), bytes, packet.payload_bytes);
    return true;
  }
  // A stray duplicate may come long after its read completed and its region went.
  if (packet.is_repeat) return false;

  ++contexts_.counters.protection_errors;
  packet.kind = Kind::kFatalNak;
  packet.syndrome = Syndrome::kRemoteAccess;
  packet.shielded = true;
  packet.payload_bytes = 0;
  qp.responder.owes_refusal = false;
  contexts_.interrupts.on_queue_pair_error(qp.number);
  completions_.fail(qp);
  return true;
}

}  // namespace weir::sim
