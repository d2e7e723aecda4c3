// What a process shares with `weir stat`: System V segments that are marked for removal as soon as
// they are attached. Linux still lets their owner, and nobody else, attach them; and it frees them
// when the process exits, is killed or calls exec. So no file or descriptor is left to go stale.
#pragma once

#include <netinet/in.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <type_traits>

#include "backends/linux/status/description.h"
#include "core/transport/gauges.h"

namespace weir::status {

// A Description without pointers.
struct Label {
  std::int32_t descriptor;
  State state;
  Path path;
  Path bypass;
  std::uint8_t unused;
  sockaddr_in6 local;  // Or a sockaddr_in. All zero in a record that is free.
  sockaddr_in6 peer;
  std::array<char, Description::kMaxReasonBytes + 1> reason;
};

// Whole cache lines, so that threads on different sockets share none.
struct alignas(64) Record {
  using Words = std::array<std::uint64_t, sizeof(Label) / sizeof(std::uint64_t)>;

  transport::Gauges gauges;
  std::atomic<std::uint32_t> edits;  // Odd while the label is being written.
  std::array<std::atomic<std::uint64_t>, std::tuple_size_v<Words>> label;
};

struct Segment {
  static constexpr std::uint64_t kMagic = 0x7461'7473'7269'6577;  // "weirstat"
  static constexpr std::uint32_t kVersion = 2;
  static constexpr std::uint32_t kRecords = 1024;

  // These two come first in every version.
  std::atomic<std::uint64_t> magic;
  std::uint32_t version;
  std::atomic<std::uint32_t> records_used;  // The pages of the others are never touched.
  std::array<Record, kRecords> records;
};

static_assert(sizeof(Label) == sizeof(Record::Words) && std::is_trivially_copyable_v<Label>);
static_assert(sizeof(Record) == 256);

}  // namespace weir::status
