#include "sim/link.h"

#include <algorithm>

namespace weir::sim {
namespace {

using Kind = Packet::Kind;

// The transport headers that only some packets have.
std::uint32_t extended_header_bytes(const PacketHeader& packet) {
  constexpr std::uint32_t kRemote = 16;
  constexpr std::uint32_t kImmediate = 4;
  constexpr std::uint32_t kDatagram = 8;
  constexpr std::uint32_t kAtomic = 28;
  constexpr std::uint32_t kAcknowledgement = 4;

  switch (packet.kind) {
    case Kind::kSend:
      return packet.service == Service::kDatagram ? kDatagram : 0;
    case Kind::kWrite:
      return (packet.first ? kRemote : 0) + (packet.has_immediate ? kImmediate : 0);
    case Kind::kRead:
      return kRemote;
    case Kind::kCompareSwap:
    case Kind::kFetchAdd:
      return kAtomic;
    case Kind::kReadAnswer:
      return packet.first || packet.last ? kAcknowledgement : 0;
    default:
      return kAcknowledgement;
  }
}

}  // namespace

Picoseconds Link::wire_time(const PacketHeader& packet) const {
  return rate_.time_for(environment_.profile().link.header_bytes + extended_header_bytes(packet) +
                        ((packet.payload_bytes + 3) & ~3U));
}

void Link::transmit(HostId source, Picoseconds time, PacketPointer packet) {
  Port& port = ports_[source];
  const Picoseconds start = std::max(port.free_at, time);
  const Picoseconds duration = wire_time(*packet);
  port.free_at = start + duration;
  const bool is_ack = packet->is_acknowledgement();
  environment_.busy(source, Track::kWire, is_ack ? "ACK" : "packet", start, port.free_at,
                    packet->request, packet->payload_bytes);

  const bool exposed = !packet->shielded;
  if (packet->destination >= ports_.size() || !connects(source, packet->destination) ||
      (exposed && environment_.chooses(&Adversity::lose_packet))) {
    environment_.log(source, "link loses packet {} for host {} qp {}", packet->psn,
                     packet->destination, packet->qpn);
    return;
  }

  Port& target = ports_[packet->destination];
  Picoseconds unhindered = port.free_at + environment_.profile().link.latency;
  if (&target != &port) {
    unhindered = target.received_until = std::max(unhindered, target.received_until + duration);
  }
  environment_.in_flight(source, Track::kWire, is_ack ? "ACK flight" : "flight", port.free_at,
                         unhindered, packet->request);
  Picoseconds arrival = std::max(target.last_arrival, unhindered + environment_.delay());
  target.last_arrival = arrival;

  Receiver& receiver = *target.receiver;
  // Only a connection could tell a duplicate, and no fabric makes one of a datagram.
  if (packet->service != Service::kDatagram && environment_.chooses(&Adversity::duplicate_packet)) {
    receiver.arrive(arrival + environment_.any_delay(), packets_.copy(*packet));
  }
  if (exposed) arrival += environment_.delay(&Adversity::reorder_packet);
  receiver.arrive(arrival, std::move(packet));
}

void Link::set_partitioned(HostId a, HostId b, bool partitioned) {
  if (partitioned) {
    partitions_.insert(std::minmax(a, b));
  } else {
    partitions_.erase(std::minmax(a, b));
  }
}

}  // namespace weir::sim
