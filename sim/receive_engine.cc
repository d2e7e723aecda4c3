#include "sim/receive_engine.h"

#include <algorithm>
#include <utility>

namespace weir::sim {

using mlx5::Syndrome;
using Kind = Packet::Kind;

void ReceiveEngine::arrive(Picoseconds time, PacketPointer packet) {
  const Picoseconds due = time + environment_.cycles(environment_.profile().adapter.receive_cycles);
  arrivals_.push(due, std::move(packet));
  wake_at(due);
}

Picoseconds ReceiveEngine::step() {
  if (std::max(arrivals_.next_due(), free_at_) <= now()) {
    free_at_ = now() + environment_.cycles(environment_.profile().adapter.packet_cycles);
    receive(arrivals_.pop());
  }
  while (held_acks_.next_due() <= now()) {
    QueuePairContext* qp = contexts_.find_ready(held_acks_.pop());
    if (qp != nullptr && qp->responder.owes_ack) respond(*qp, Kind::kAck, false);
  }
  return std::min(std::max(arrivals_.next_due(), free_at_), held_acks_.next_due());
}

void ReceiveEngine::receive(PacketPointer packet) {
  environment_.record(contexts_.host, std::uint64_t{packet->qpn} << 24 | packet->psn,
                      std::uint64_t{packet->immediate} << 32 | packet->payload_bytes << 8 |
                          static_cast<std::uint8_t>(packet->kind));
  QueuePairContext* qp = contexts_.find_ready(packet->qpn);
  if (qp == nullptr) return;
  if (!packet->is_request()) return send_engine_.on_response(*qp, *packet);

  Responder& responder = qp->responder;
  const std::int32_t ahead = psn_distance(packet->psn, responder.expected_psn);
  if (ahead < 0) {
    ++contexts_.counters.duplicates;
    acknowledge(*qp, packet->shielded);
  } else if (ahead > 0) {
    if (std::exchange(responder.has_nakked, true)) return;
    ++contexts_.counters.sequence_naks;
    environment_.log(contexts_.host, "qp {} misses packet {}", qp->number, responder.expected_psn);
    respond(*qp, Kind::kSequenceNak, packet->shielded);
  } else if (is_ready_for(*qp, *packet)) {
    execute(*qp, std::move(packet));
  } else {
    responder.has_nakked = true;
    respond(*qp, Kind::kRnrNak, packet->shielded);
  }
}

// A send needs its receive at its first packet, and a write with immediate only at its last.
bool ReceiveEngine::is_ready_for(QueuePairContext& qp, const Packet& packet) {
  if (!packet.has_immediate && !(packet.kind == Kind::kSend && packet.first)) return true;

  if (!qp.has_receive()) {
    ++contexts_.counters.rnr_naks;
    environment_.log(contexts_.host, "qp {} has no receive for packet {}", qp.number, packet.psn);
    if (const auto& tell = environment_.observer().not_ready) {
      tell({contexts_.host,
            packet.has_immediate ? std::optional(packet.immediate) : std::nullopt,
            {packet.payload.data(), packet.payload_bytes}});
    }
    return false;
  }
  qp.responder.has_lied =
      !qp.responder.has_lied && environment_.chooses(&Adversity::false_not_ready);
  if (!qp.responder.has_lied) return true;
  ++contexts_.counters.false_rnr_naks;
  environment_.log(contexts_.host, "qp {} feigns having no receive for packet {}", qp.number,
                   packet.psn);
  return false;
}

void ReceiveEngine::execute(QueuePairContext& qp, PacketPointer packet) {
  Responder& responder = qp.responder;
  const PacketHeader header = *packet;
  if (header.first) responder.received_bytes = 0;

  // An empty message touches no memory, so its key and address are not looked at.
  if (header.payload_bytes != 0) {
    std::byte* message =
        header.kind == Kind::kSend ? locate_send(qp, header) : locate_write(qp, header);
    if (message == nullptr) return;
    place(responder, message, std::move(packet));
    responder.received_bytes += header.payload_bytes;
  }
  responder.expected_psn = (responder.expected_psn + 1) & mlx5::kMask24;
  responder.has_nakked = false;

  if (header.has_immediate) {
    completions_.complete_receive(qp, mlx5::CqeOpcode::kReceivedWriteWithImm,
                                  responder.received_bytes, header.immediate);
  } else if (header.kind == Kind::kSend && header.last) {
    completions_.complete_receive(qp, mlx5::CqeOpcode::kReceivedSend, responder.received_bytes, 0);
  }
  // The ACK does not wait for the bus, so a request can complete before its bytes are in memory.
  if (header.wants_ack) acknowledge(qp, header.shielded);
}

std::byte* ReceiveEngine::locate_send(QueuePairContext& qp, const PacketHeader& packet) {
  const auto buffer = mlx5::load<mlx5::DataSegment>(
      qp.layout.receive_ring.at(qp.responder.receives_used * mlx5::kSegmentBytes));
  if (qp.responder.received_bytes + packet.payload_bytes > buffer.length) {
    completions_.fail_receive(qp, Syndrome::kLocalLength);
    refuse(qp, Syndrome::kRemoteInvalidRequest);
    return nullptr;
  }
  std::byte* message = contexts_.memory.translate(buffer.key, buffer.address, buffer.length,
                                                  qp.layout.domain, HostMemory::Use::kLocal);
  if (message == nullptr) {
    ++contexts_.counters.protection_errors;
    completions_.fail_receive(qp, Syndrome::kLocalProtection);
    refuse(qp, Syndrome::kRemoteOperation);
  }
  return message;
}

std::byte* ReceiveEngine::locate_write(QueuePairContext& qp, const PacketHeader& packet) {
  Responder& responder = qp.responder;
  if (packet.first) {
    responder.key = packet.remote_key;
    responder.address = packet.remote_address;
    responder.message_bytes = packet.message_bytes;
  }
  // For each packet, as the region may be deregistered in the middle of a message.
  std::byte* message =
      contexts_.memory.translate(responder.key, responder.address, responder.message_bytes,
                                 qp.layout.domain, HostMemory::Use::kRemoteWrite);
  if (message == nullptr) {
    ++contexts_.counters.protection_errors;
    if (packet.has_immediate) {
      completions_.fail_receive(qp, Syndrome::kLocalAccess);
    } else {
      contexts_.interrupts.on_queue_pair_error(qp.number);
    }
    refuse(qp, Syndrome::kRemoteAccess);
  }
  return message;
}

void ReceiveEngine::refuse(QueuePairContext& qp, Syndrome for_requester) {
  environment_.log(contexts_.host, "qp {} refuses packet {}: {}", qp.number,
                   qp.responder.expected_psn, mlx5::name_of(for_requester));
  respond(qp, Kind::kFatalNak, true, for_requester);
  completions_.fail(qp);
}

void ReceiveEngine::place(Responder& responder, std::byte* message, PacketPointer packet) {
  std::byte* const destination = message + responder.received_bytes;
  const std::uint32_t bytes = packet->payload_bytes;
  const bool last = packet->last;

  if (bytes < 2 || !environment_.chooses(&Adversity::tear_placement)) {
    pcie_.write_payload(destination, std::move(packet), 0, bytes, 0);
  } else if (packet->first && !last) {
    ++contexts_.counters.torn_placements;
    responder.withheld = std::move(packet);
  } else {
    ++contexts_.counters.torn_placements;
    const std::uint32_t cut = 1 + environment_.random().below(bytes - 1);
    std::pair early{0U, cut};
    std::pair late{cut, bytes};
    if (environment_.random().below(2) == 0) std::swap(early, late);
    pcie_.write_payload(destination, packets_.copy(*packet), early.first, early.second, 0);
    pcie_.write_payload(destination, std::move(packet), late.first, late.second,
                        environment_.any_delay());
  }

  if (last && responder.withheld) {
    const std::uint32_t withheld_bytes = responder.withheld->payload_bytes;
    pcie_.write_payload(message, std::move(responder.withheld), 0, withheld_bytes,
                        environment_.any_delay());
  }
}

void ReceiveEngine::acknowledge(QueuePairContext& qp, bool shielded) {
  if (shielded || !environment_.chooses(&Adversity::hold_ack)) {
    respond(qp, Kind::kAck, shielded);
  } else if (!std::exchange(qp.responder.owes_ack, true)) {
    held_acks_.push(now() + environment_.any_delay(), qp.number);
  }
}

void ReceiveEngine::respond(QueuePairContext& qp, Kind kind, bool shielded, Syndrome syndrome) {
  qp.responder.owes_ack = false;  // A NAK too acknowledges what precedes it.
  PacketPointer response = packets_.make();
  response->kind = kind;
  response->shielded = shielded;
  response->syndrome = syndrome;
  response->destination = qp.route.peer;
  response->qpn = qp.route.peer_qpn;
  response->psn = (qp.responder.expected_psn - (kind == Kind::kAck ? 1 : 0)) & mlx5::kMask24;
  send_engine_.send_response(std::move(response));
}

}  // namespace weir::sim
