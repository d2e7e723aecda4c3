#pragma once

#include <cstdint>
#include <string_view>

namespace weir::sim {

// The model's unit of time. 64 bits of them last for 213 days.
using Picoseconds = std::uint64_t;

inline constexpr Picoseconds kNanosecond = 1000;
inline constexpr Picoseconds kMicrosecond = 1000 * kNanosecond;
inline constexpr Picoseconds kMillisecond = 1000 * kMicrosecond;
inline constexpr Picoseconds kSecond = 1000 * kMillisecond;

// The physical parameters of an adapter, its link and its host. The defaults are like a ConnectX-7
// on a direct RoCEv2 cable. Each says where it comes from: a standard, a published measurement, or
// an estimate. None is fitted, so the model's times are not calibrated.
struct Profile {
  struct Adapter {
    Picoseconds clock_period = 1000;         // Estimated.
    std::uint32_t doorbell_cycles = 20;      // Estimated. From the register to the send engine.
    std::uint32_t request_cycles = 60;       // Estimated. The send engine is busy with each WQE,
    std::uint32_t packet_cycles = 10;        // Estimated. and either engine with each packet.
    std::uint32_t transmit_cycles = 100;     // Estimated. The depth of the send pipeline.
    std::uint32_t receive_cycles = 150;      // Estimated. The depth of the receive pipeline.
    std::uint32_t completion_cycles = 30;    // Estimated.
    std::uint32_t packets_in_pipeline = 32;  // Estimated. Bounds the payload reads in flight.
    std::uint32_t window_packets = 512;      // Estimated. Unacknowledged, for each queue pair.
    std::uint32_t packets_per_ack = 16;      // Estimated. Within a long message.
  } adapter;

  struct Pcie {
    std::uint32_t lanes = 16;                       // Estimated.
    std::uint32_t lane_megabits = 15754;            // Standard: generation 4.
    std::uint32_t link_layer_percent = 8;           // Estimated. ACKs and flow control.
    std::uint32_t max_payload_bytes = 256;          // Estimated.
    Picoseconds mmio_latency = 250 * kNanosecond;   // Estimated.
    Picoseconds write_latency = 250 * kNanosecond;  // Estimated.
    Picoseconds read_latency = 440 * kNanosecond;   // Measured, as BlueFlame off less BlueFlame on.
  } pcie;

  struct Link {
    std::uint32_t megabits = 200'000;         // Standard.
    std::uint32_t mtu_bytes = 1024;           // Standard: RoCE on 1500-byte Ethernet.
    std::uint32_t header_bytes = 82;          // Standard: RoCEv2 on IPv4, preamble and gap.
    Picoseconds latency = 100 * kNanosecond;  // Estimated. Cable and both transceivers.
  } link;

  // A silent peer is given up after 0.9 s: the wait grows fourfold with each retry, to its limit.
  struct Retry {
    Picoseconds first_ack_timeout = 262 * kMicrosecond;    // Estimated.
    Picoseconds longest_ack_timeout = 268 * kMillisecond;  // Standard: time-out code 16.
    std::uint32_t count = 7;                               // Standard: the most that verbs allow.
    Picoseconds rnr_delay = 640 * kMicrosecond;            // Standard: timer code 12.
  } retry;

  // All estimated.
  struct Cpu {
    Picoseconds post = 60 * kNanosecond;  // For each doorbell.
    Picoseconds build_request = 15 * kNanosecond;
    Picoseconds blueflame_block = 20 * kNanosecond;
    Picoseconds post_receive = 5 * kNanosecond;
    Picoseconds poll = 10 * kNanosecond;  // For each call, and again for each completion.
    Picoseconds arm = 50 * kNanosecond;
    Picoseconds socket_call = 30 * kNanosecond;
    Picoseconds copy_byte = 50;
    Picoseconds wake = 4 * kMicrosecond;  // From an event or a notification to the thread running.
    Picoseconds manager_step = 50 * kMicrosecond;  // For each step of connection set-up.
  } cpu;

  // Throws std::invalid_argument, which lists the names that there are.
  static Profile named(std::string_view name);
};

}  // namespace weir::sim
