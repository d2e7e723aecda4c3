#pragma once

#include <set>
#include <systemc>
#include <utility>
#include <vector>

#include "sim/environment.h"
#include "sim/packet.h"
#include "sim/rate.h"

namespace weir::sim {

// The network: a full-duplex wire from each adapter to one lossless switch, where packets for one
// host queue for its wire.
class Link : public sc_core::sc_module {
 public:
  class Receiver {
   public:
    virtual ~Receiver() = default;
    virtual void arrive(Picoseconds time, PacketPointer packet) = 0;
  };

  Link(const sc_core::sc_module_name& name, Environment& environment)
      : sc_module(name),
        environment_(environment),
        rate_(environment.profile().link.megabits,
              environment.profile().link.overhead_millipercent) {}

  void attach(Receiver& receiver) { ports_.push_back({&receiver}); }
  PacketPool& packets() { return packets_; }

  [[nodiscard]] Picoseconds wire_time(const PacketHeader& packet) const;

  // Puts the packet on the source's wire at `time`, or as soon after as that is free.
  void transmit(HostId source, Picoseconds time, PacketPointer packet);

  void set_up(HostId host, bool up) { ports_.at(host).up = up; }
  void set_partitioned(HostId a, HostId b, bool partitioned);

  // A host always reaches itself, as its adapter loops the packets back.
  [[nodiscard]] bool connects(HostId a, HostId b) const {
    return a == b || (ports_[a].up && ports_[b].up && !partitions_.contains(std::minmax(a, b)));
  }

 private:
  struct Port {
    Receiver* receiver;
    bool up = true;
    Picoseconds free_at = 0;
    Picoseconds received_until = 0;  // The switch's wire to this host is busy so long.
    Picoseconds last_arrival = 0;    // Later still if the adversary delays a packet.
  };

  Environment& environment_;
  Rate rate_;
  PacketPool packets_;
  std::vector<Port> ports_;
  std::set<std::pair<HostId, HostId>> partitions_;
};

}  // namespace weir::sim
