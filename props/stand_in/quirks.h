#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace weir::stand_in {

enum class Link : std::uint8_t {
  kRoce,
  kInfiniBand,
  // It has no write with immediate, and rdma_connect itself reports a closed port. A call that the
  // kernel would block until a handshake is over ends the process.
  kIwarp,
};

// What ibv_wr_* does.
enum class Builder : std::uint8_t {
  kAbsent,
  kWorks,
  kKeepsLastRequest,  // Of each batch, as bnxt_re does.
};

// What adapters and kernels may do, and the stand-in does only when asked. Change them only while
// no other thread uses the device. Those of the device and of posting count when it is opened.
struct Quirks {
  std::uint32_t vendor_id = 0x02c9;
  Link link = Link::kRoce;
  Builder builder = Builder::kAbsent;

  bool rounds_depths_up = false;     // To a power of two, but not a completion queue's.
  bool refuses_queue_pairs = false;  // And sets no errno.
  int completion_queue_errno = 0;    // With which none can be made.
  bool reuses_numbers = false;       // A new queue pair gets the lowest that is free.
  bool survives_overruns = false;    // With IBV_EVENT_CQ_ERR. Otherwise one ends the process.
  bool polls_through_queue_pairs =
      false;                      // As qedr: a destroyed one's completion ends the process.
  std::uint32_t ece_options = 0;  // What a new queue pair supports. With none it has no ECE.

  std::size_t locked_memory_bytes = SIZE_MAX;  // That all regions may have together.

  std::uint32_t most_inline_granted = 512;
  std::uint32_t most_inline_posted = 512;  // Whatever was granted, as on hns.
  bool ignores_inline_flag = false;        // As MANA does.
  bool inherits_lengths = false;  // In a chain, an empty request does so and fails, as on bnxt_re.
  bool needs_receive_entry = false;  // Even for no bytes, as MANA does.
  bool refuses_key_zero = false;     // Even for a write of no bytes.

  int answer_to_posts_in_error = 0;  // cxgb4 refuses them with -EINVAL, and erdma with -EIO.
  bool flushes_in_software = false;  // So also the unsignalled requests that succeeded last.
  // A request completes at once, but arrives only with rdma_disconnect. The error state drops it.
  bool leaves_bytes_to_tcp = false;

  bool sees_other_credentials = false;  // So no event can be read, and no id destroyed.
  bool has_lost_its_addresses = false;  // So none can be bound.
  bool drops_past_backlog = false;      // The requests that are unread, in silence.
  bool loses_ready_to_use = false;      // So only rdma_notify ends an acceptor's handshake.
  int stale_connections = 0;            // How many of the next requests are refused as such.

  // Runs first, with the call's name, in the calls that take long on hardware.
  std::function<void(std::string_view)> before_slow_call{};
};

inline Quirks quirks;

inline void note_slow_call(std::string_view name) {
  if (quirks.before_slow_call) quirks.before_slow_call(name);
}

// The context that was opened last gets IBV_EVENT_DEVICE_FATAL. It must still be open.
void fail_newest_context();

// A bond fails over: the listener gets RDMA_CM_EVENT_ADDR_CHANGE, and no more requests.
void move_address_of_listener(std::uint16_t port);

// What a queue pair was told as it changed state.
struct PathSettings {
  std::uint8_t traffic_class = 0;
  std::uint8_t timeout_exponent = 0;
  std::uint32_t ece_options = 0;
};

// What the connection manager suggests.
inline constexpr std::uint8_t kPathTimeoutExponent = 19;

PathSettings settings_of_queue_pair(std::uint32_t number);

// How many live regions have all of these ibv_access_flags.
std::ptrdiff_t regions_with(unsigned rights);

}  // namespace weir::stand_in
