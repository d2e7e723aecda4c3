#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/trace.h"

namespace weir::sim {

inline constexpr Picoseconds kNanosecond = 1000;
inline constexpr Picoseconds kMicrosecond = 1000 * kNanosecond;
inline constexpr Picoseconds kMillisecond = 1000 * kMicrosecond;
inline constexpr Picoseconds kSecond = 1000 * kMillisecond;

// Where a parameter's value comes from.
enum class Standing : std::uint8_t { kMeasured, kFitted, kEstimated };

// Which lone requests the driver writes to the adapter whole.
enum class BlueFlame : std::uint8_t {
  kOff,
  kMlx4,  // One with inline data, a read, or a write with no data.
  kMlx5,  // Any that fits.
};

// The physical parameters of an adapter, its link and its host. sim/profiles holds their values,
// and docs/profiles.md their keys and ranges.
struct Profile {
  struct Adapter {
    Picoseconds clock_period;
    std::uint32_t doorbell_cycles;  // From the register to the send engine.

    // How long an engine is busy: either with each packet, the send engine also with each request,
    // and the receive engine also with each receive WQE and with each answer to a read or atomic.
    std::uint32_t packet_cycles;
    std::uint32_t request_cycles;
    std::uint32_t receive_wqe_cycles;
    std::uint32_t read_answer_cycles;

    std::uint32_t transmit_cycles;  // The depth of the send pipeline.
    std::uint32_t receive_cycles;   // The depth of the receive pipeline.
    std::uint32_t completion_cycles;
    std::uint32_t atomic_cycles;    // Beyond its DMA read. Atomics run one at a time.
    std::uint32_t buffer_megabits;  // Either engine stores a packet whole, at this rate.

    std::uint32_t packets_in_pipeline;  // Bounds the payload reads in flight.
    std::uint32_t window_packets;       // Unacknowledged, for each queue pair.
    std::uint32_t packets_per_ack;      // Within a long message.
    std::uint32_t reads_in_flight;      // With atomics, for each queue pair: max_rd_atomic.
  } adapter{};

  struct Pcie {
    std::uint32_t generation;
    std::uint32_t lanes;
    std::uint32_t max_payload_bytes;
    std::uint32_t overhead_millipercent;  // Link-layer ACKs, flow control and a slow host.
    Picoseconds mmio_latency;
    Picoseconds write_latency;
    Picoseconds read_latency;  // From the request to its first byte.
  } pcie{};

  struct Link {
    std::uint32_t megabits;
    std::uint32_t mtu_bytes;
    std::uint32_t header_bytes;           // That every packet has.
    std::uint32_t overhead_millipercent;  // Flow control and idle symbols.
    Picoseconds latency;                  // Transceivers, cables and switches.
  } link{};

  // Each of the first three is 0, unless the adapter ignores that attribute of a queue pair.
  struct Retry {
    Picoseconds ack_timeout;
    std::uint32_t tries;
    Picoseconds rnr_delay;
    Picoseconds early_resend;  // Only under the adversary. It grows fourfold each time.
  } retry{};

  // What the calling task waits for. All zero makes set-up and teardown free.
  struct Firmware {
    Picoseconds command;       // To create a queue, change its state or destroy it.
    Picoseconds registration;  // To register a region or deregister it,
    Picoseconds pin_page;      // and with each 4 KiB of it.
    Picoseconds unpin_page;
  } firmware{};

  struct Driver {
    BlueFlame blueflame;
    bool blueflame_without_data;  // Whether a write with no data qualifies.
    bool perftest_inlines;        // Whether perftest on this host sent small messages inline.
  } driver{};

  struct Cpu {
    Picoseconds post;  // For each doorbell, before it.
    Picoseconds build_request;
    Picoseconds blueflame_block;
    Picoseconds doorbell_flush;  // The fence after it, which delays only the CPU.
    Picoseconds post_receive;
    Picoseconds poll;  // For each call, and again for each completion.
    Picoseconds arm;
    Picoseconds socket_call;       // Weir's own work in each send, receive or poll,
    std::uint32_t copy_megabytes;  // and how fast it copies.
    Picoseconds wake;              // From an event or a notification to the thread running.
    Picoseconds manager_step;      // For each step of connection set-up.
  } cpu{};

  std::string name;
  std::string description;
  std::vector<Standing> standings;  // In the order of parameters().

  static constexpr std::string_view kDefaultName = "connectx-7";

  Profile();  // The default.

  static std::vector<std::string_view> names();  // Of those that are built in.

  // load() takes a name before a file. These throw std::invalid_argument, which names the file, the
  // key and what is allowed.
  static Profile named(std::string_view name);
  static Profile load(std::string_view name_or_file);
  static Profile parse(std::string_view json, std::string_view file);

  [[nodiscard]] std::string to_json() const;

 private:
  struct Blank {};
  explicit Profile(Blank /*blank*/) {}
  static const std::vector<Profile>& built_in();
};

}  // namespace weir::sim
