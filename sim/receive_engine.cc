#include "sim/receive_engine.h"

#include <algorithm>
#include <utility>

namespace weir::sim {
namespace {

using mlx5::Syndrome;
using Kind = Packet::Kind;

// The way back to the requester, for the same request and with the same shield.
PacketHeader reply_to(const QueuePairContext& qp, Kind kind, const PacketHeader& cause) {
  PacketHeader reply{};
  reply.kind = kind;
  reply.shielded = cause.shielded;
  reply.rnr_timer = qp.route.retry.min_rnr_timer;
  reply.destination = qp.route.peer;
  reply.qpn = qp.route.peer_qpn;
  reply.psn = (qp.responder.expected_psn - (kind == Kind::kAck ? 1 : 0)) & mlx5::kMask24;
  reply.request = cause.request;
  return reply;
}

}  // namespace

void ReceiveEngine::arrive(Picoseconds time, PacketPointer packet) {
  const Picoseconds due = time + environment_.cycles(environment_.profile().adapter.receive_cycles);
  environment_.in_flight(contexts_.host, Track::kReceiveEngine,
                         packet->is_acknowledgement() ? "ACK pipeline" : "receive pipeline", time,
                         due, packet->request);
  arrivals_.push(due, std::move(packet));
  wake_at(due);
}

Picoseconds ReceiveEngine::step() {
  if (std::max(arrivals_.next_due(), free_at_) <= now()) {
    PacketPointer packet = arrivals_.pop();
    occupy_engine(*packet);
    receive(std::move(packet));
    free_at_ = std::max(free_at_, pcie_.full_until());
  }
  while (held_acks_.next_due() <= now()) {
    QueuePairContext* qp = contexts_.find_ready(held_acks_.pop());
    if (qp != nullptr && qp->responder.owes_ack) respond(*qp, Kind::kAck, {});
  }
  return std::min(std::max(arrivals_.next_due(), free_at_), held_acks_.next_due());
}

// The bookkeeping follows the payload, so it delays the next packet and not this one.
void ReceiveEngine::occupy_engine(const PacketHeader& packet) {
  const Profile::Adapter& adapter = environment_.profile().adapter;
  std::uint32_t cycles = adapter.packet_cycles;
  if (packet.takes_receive()) cycles += adapter.receive_wqe_cycles;
  if (packet.is_fetched() && packet.last) cycles += adapter.read_answer_cycles;
  stored_at_ = now() + buffer_rate_.time_for(packet.payload_bytes);
  free_at_ = stored_at_ + environment_.cycles(cycles);
  environment_.busy(contexts_.host, Track::kReceiveEngine, "receive buffer", now(), stored_at_,
                    packet.request, packet.payload_bytes);
  environment_.busy(contexts_.host, Track::kReceiveEngine, "update context", stored_at_, free_at_,
                    kNoRequest);
}

void ReceiveEngine::receive(PacketPointer packet) {
  environment_.record(contexts_.host, std::uint64_t{packet->qpn} << 24 | packet->psn,
                      std::uint64_t{packet->immediate} << 32 | packet->payload_bytes << 8 |
                          static_cast<std::uint8_t>(packet->kind));
  QueuePairContext* qp = contexts_.find_ready(packet->qpn);
  if (qp == nullptr || qp->layout.service != packet->service) return;
  if (packet->is_acknowledgement()) return send_engine_.on_acknowledgement(*qp, *packet);
  if (packet->is_fetched()) return receive_fetched(*qp, std::move(packet));
  switch (packet->service) {
    case Service::kReliable:
      return receive_reliable(*qp, std::move(packet));
    case Service::kUnreliable:
      return receive_unreliable(*qp, std::move(packet));
    case Service::kDatagram:
      return receive_datagram(*qp, std::move(packet));
  }
}

void ReceiveEngine::receive_fetched(QueuePairContext& qp, PacketPointer packet) {
  std::byte* const destination = send_engine_.locate_fetched(qp, *packet);
  if (destination == nullptr) return;
  const std::uint32_t bytes = packet->payload_bytes;
  if (bytes >= 2 && environment_.chooses(&Adversity::tear_placement)) {
    place_torn(destination, std::move(packet));
  } else {
    pcie_.write_payload(stored_at_, destination, std::move(packet), 0, bytes);
  }
  send_engine_.finish_fetched(qp);
}

void ReceiveEngine::receive_reliable(QueuePairContext& qp, PacketPointer packet) {
  Responder& responder = qp.responder;
  const std::int32_t ahead = psn_distance(packet->psn, responder.expected_psn);
  if (ahead < 0) {
    ++contexts_.counters.duplicates;
    if (packet->is_fetch()) return repeat_fetch(qp, *packet);
    acknowledge(qp, *packet);
  } else if (ahead > 0) {
    if (std::exchange(responder.has_nakked, true)) return;
    ++contexts_.counters.sequence_naks;
    environment_.log(contexts_.host, "qp {} misses packet {}", qp.number, responder.expected_psn);
    respond(qp, Kind::kSequenceNak, *packet);
  } else if (packet->is_fetch()) {
    execute_fetch(qp, std::move(packet));
  } else if (is_ready_for(qp, *packet)) {
    execute(qp, std::move(packet));
  } else {
    responder.has_nakked = true;
    respond(qp, Kind::kRnrNak, *packet);
  }
}

// After a gap or a refusal, the rest of that message is dropped. The next one starts afresh.
void ReceiveEngine::receive_unreliable(QueuePairContext& qp, PacketPointer packet) {
  Responder& responder = qp.responder;
  const std::int32_t ahead = psn_distance(packet->psn, responder.expected_psn);
  if (ahead < 0) return;
  responder.expected_psn = packet->psn;
  if (packet->first) responder.withheld.reset();
  const bool is_intact = packet->first || (ahead == 0 && !responder.drops_message);
  responder.drops_message = !is_intact || (packet->takes_receive() && !qp.has_receive()) ||
                            !execute(qp, std::move(packet));
  if (responder.drops_message) responder.advance(1);
}

void ReceiveEngine::receive_datagram(QueuePairContext& qp, PacketPointer packet) {
  if (packet->remote_key != qp.layout.queue_key || !qp.has_receive()) return;
  const RequestTag request = packet->request;
  const std::uint32_t bytes = mlx5::kRoutingHeaderBytes + packet->payload_bytes;
  qp.responder.received_bytes = mlx5::kRoutingHeaderBytes;
  std::byte* const message = locate_send(qp, *packet);
  if (message == nullptr) return;
  if (packet->payload_bytes != 0) place(qp.responder, message, std::move(packet));
  completions_.complete_receive(qp, mlx5::CqeOpcode::kReceivedSend, bytes, 0, request);
}

bool ReceiveEngine::is_ready_for(QueuePairContext& qp, const Packet& packet) {
  if (!packet.takes_receive()) return true;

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

bool ReceiveEngine::execute(QueuePairContext& qp, PacketPointer packet) {
  Responder& responder = qp.responder;
  const PacketHeader header = *packet;
  if (header.first) responder.received_bytes = 0;

  // An empty message touches no memory, so its key and address are not looked at.
  if (header.payload_bytes != 0) {
    std::byte* message =
        header.kind == Kind::kSend ? locate_send(qp, header) : locate_write(qp, header);
    if (message == nullptr) return false;
    place(responder, message, std::move(packet));
    responder.received_bytes += header.payload_bytes;
  }
  responder.advance(1);

  if (header.has_immediate || (header.kind == Kind::kSend && header.last)) {
    completions_.complete_receive(qp,
                                  header.has_immediate ? mlx5::CqeOpcode::kReceivedWriteWithImm
                                                       : mlx5::CqeOpcode::kReceivedSend,
                                  responder.received_bytes, header.immediate, header.request);
  }
  // The ACK does not wait for the bus, so a request can complete before its bytes are in memory.
  if (header.wants_ack) acknowledge(qp, header);
  return true;
}

void ReceiveEngine::execute_fetch(QueuePairContext& qp, PacketPointer packet) {
  Responder& responder = qp.responder;
  const PacketHeader header = *packet;
  if (responder.atomics.empty() ||
      (header.is_atomic() && header.remote_address % mlx5::kAtomicBytes != 0)) {
    contexts_.interrupts.on_queue_pair_error(qp.number);
    return refuse(qp, header, Syndrome::kRemoteInvalidRequest);
  }
  std::byte* const target =
      contexts_.memory.translate(header.remote_key, header.remote_address, header.message_bytes,
                                 qp.layout.domain, HostMemory::Use::kRemoteFetch);
  if (target == nullptr && header.message_bytes != 0) {
    ++contexts_.counters.protection_errors;
    contexts_.interrupts.on_queue_pair_error(qp.number);
    return refuse(qp, header, Syndrome::kRemoteAccess);
  }

  std::uint32_t slot = 0;
  if (header.is_atomic()) {
    slot = static_cast<std::uint32_t>(responder.atomics_run++ % responder.atomics.size());
    responder.atomics[slot].psn = header.psn;
    pcie_.run_atomic(target, std::move(packet), slot);
  }
  answer_fetch(qp, header, slot);
  responder.advance(packets_for(header.message_bytes, environment_.profile().link.mtu_bytes));
}

// A read is read again. An atomic gets its saved answer, unless it is too old to be waited for.
void ReceiveEngine::repeat_fetch(QueuePairContext& qp, const PacketHeader& packet) {
  Responder& responder = qp.responder;
  const auto saved = std::ranges::find(responder.atomics, packet.psn, &SavedAtomic::psn);
  if (packet.is_atomic() && saved == responder.atomics.end()) return;

  // The requester has gone back, and asks for all that follows again.
  Fifo<Answer>& answers = responder.answers;
  while (!answers.empty() && psn_distance(answers.back().header.psn, packet.psn) >= 0) {
    answers.pop_back();
  }
  answer_fetch(qp, packet, static_cast<std::uint32_t>(saved - responder.atomics.begin()));
}

void ReceiveEngine::answer_fetch(QueuePairContext& qp, const PacketHeader& packet,
                                 std::uint32_t slot) {
  PacketHeader reply =
      reply_to(qp, packet.is_atomic() ? Kind::kAtomicAnswer : Kind::kReadAnswer, packet);
  reply.first = true;
  reply.is_repeat = packet.psn != qp.responder.expected_psn;
  reply.psn = packet.psn;
  reply.message_bytes = packet.message_bytes;
  reply.remote_key = packet.remote_key;
  reply.remote_address = packet.remote_address;
  // A read does not pass the writes before it.
  send_engine_.answer(qp, {reply, slot, pcie_.last_landing()});
}

std::byte* ReceiveEngine::locate_send(QueuePairContext& qp, const PacketHeader& packet) {
  const auto buffer = mlx5::load<mlx5::DataSegment>(
      qp.layout.receive_ring.at(qp.responder.receives_used * mlx5::kSegmentBytes));
  if (qp.responder.received_bytes + packet.payload_bytes > buffer.length) {
    completions_.fail_receive(qp, Syndrome::kLocalLength);
    refuse(qp, packet, Syndrome::kRemoteInvalidRequest);
    return nullptr;
  }
  std::byte* message = contexts_.memory.translate(buffer.key, buffer.address, buffer.length,
                                                  qp.layout.domain, HostMemory::Use::kLocal);
  if (message == nullptr) {
    ++contexts_.counters.protection_errors;
    completions_.fail_receive(qp, Syndrome::kLocalProtection);
    refuse(qp, packet, Syndrome::kRemoteOperation);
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
  if (message != nullptr) return message;

  ++contexts_.counters.protection_errors;
  if (packet.service != Service::kReliable) return nullptr;
  if (packet.has_immediate) {
    completions_.fail_receive(qp, Syndrome::kLocalAccess);
  } else {
    contexts_.interrupts.on_queue_pair_error(qp.number);
  }
  refuse(qp, packet, Syndrome::kRemoteAccess);
  return nullptr;
}

void ReceiveEngine::refuse(QueuePairContext& qp, const PacketHeader& packet,
                           Syndrome for_requester) {
  environment_.log(contexts_.host, "qp {} refuses packet {}: {}", qp.number, packet.psn,
                   mlx5::name_of(for_requester));
  if (packet.service == Service::kReliable) {
    PacketHeader reply = reply_to(qp, Kind::kFatalNak, packet);
    reply.shielded = true;
    reply.syndrome = for_requester;
    qp.responder.owes_refusal = true;
    send_engine_.answer(qp, {reply});
  }
  completions_.fail(qp);
}

void ReceiveEngine::place(Responder& responder, std::byte* message, PacketPointer packet) {
  std::byte* const destination = message + responder.received_bytes;
  const std::uint32_t bytes = packet->payload_bytes;
  const bool last = packet->last;

  if (bytes < 2 || !environment_.chooses(&Adversity::tear_placement)) {
    pcie_.write_payload(stored_at_, destination, std::move(packet), 0, bytes);
  } else if (packet->first && !last) {
    ++contexts_.counters.torn_placements;
    responder.withheld = std::move(packet);
  } else {
    place_torn(destination, std::move(packet));
  }

  if (last && responder.withheld) {
    const std::uint32_t withheld_bytes = responder.withheld->payload_bytes;
    pcie_.write_payload(stored_at_, message, std::move(responder.withheld), 0, withheld_bytes,
                        environment_.any_delay());
  }
}

void ReceiveEngine::place_torn(std::byte* destination, PacketPointer packet) {
  ++contexts_.counters.torn_placements;
  const std::uint32_t bytes = packet->payload_bytes;
  const std::uint32_t cut = 1 + environment_.random().below(bytes - 1);
  std::pair early{0U, cut};
  std::pair late{cut, bytes};
  if (environment_.random().below(2) == 0) std::swap(early, late);
  pcie_.write_payload(stored_at_, destination, packets_.copy(*packet), early.first, early.second);
  pcie_.write_payload(stored_at_, destination, std::move(packet), late.first, late.second,
                      environment_.any_delay());
}

void ReceiveEngine::acknowledge(QueuePairContext& qp, const PacketHeader& cause) {
  if (cause.shielded || !environment_.chooses(&Adversity::hold_ack)) {
    respond(qp, Kind::kAck, cause);
  } else if (!std::exchange(qp.responder.owes_ack, true)) {
    held_acks_.push(now() + environment_.any_delay(), qp.number);
  }
}

void ReceiveEngine::respond(QueuePairContext& qp, Kind kind, const PacketHeader& cause) {
  qp.responder.owes_ack = false;  // A NAK too acknowledges what precedes it.
  send_engine_.answer(qp, {reply_to(qp, kind, cause)});
}

}  // namespace weir::sim
