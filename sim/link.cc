#include "sim/link.h"

#include <algorithm>

namespace weir::sim {

Picoseconds Link::wire_time(const PacketHeader& packet) const {
  constexpr std::uint32_t kRethBytes = 16;
  constexpr std::uint32_t kWordBytes = 4;  // An immediate, or an ACK's AETH.

  const Profile::Link& link = environment_.profile().link;
  std::uint64_t bytes = link.header_bytes + ((packet.payload_bytes + 3) & ~3U);
  if (packet.kind == Packet::Kind::kWrite && packet.first) bytes += kRethBytes;
  if (packet.has_immediate || !packet.is_request()) bytes += kWordBytes;
  return bytes * 8 * kMicrosecond / link.megabits;
}

void Link::transmit(HostId source, Picoseconds time, PacketPointer packet) {
  Port& port = ports_[source];
  port.free_at = std::max(port.free_at, time) + wire_time(*packet);

  const bool exposed = !packet->shielded;
  if (!connects(source, packet->destination) ||
      (exposed && environment_.chooses(&Adversity::lose_packet))) {
    environment_.log(source, "link loses packet {} for host {} qp {}", packet->psn,
                     packet->destination, packet->qpn);
    return;
  }

  const Picoseconds unhindered = port.free_at + environment_.profile().link.latency;
  Picoseconds arrival = std::max(port.last_arrival, unhindered + environment_.delay());
  port.last_arrival = arrival;

  Receiver& receiver = *ports_[packet->destination].receiver;
  if (environment_.chooses(&Adversity::duplicate_packet)) {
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

void Link::repair() {
  for (Port& port : ports_) port.up = true;
  partitions_.clear();
}

}  // namespace weir::sim
