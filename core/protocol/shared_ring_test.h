// Both ends' rings, in ordinary memory.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>

#include "core/protocol/shared_ring.h"
#include "core/transport/errors.h"

namespace weir::protocol {

struct TwoRings {
  struct Region {
    Cursors cursors{};
    alignas(Cursors::kBytes) std::array<std::byte, Cursors::kRingBytes> ring{};

    std::span<std::byte> bytes() { return std::as_writable_bytes(std::span(this, 1)); }
  };

  struct Memory final : transport::SharedMemory {
    Result<std::span<std::byte>> map(transport::RemoteAddress, std::size_t) override {
      return transport::kUnsupported;
    }
    Status back(std::span<std::byte> bytes) override {
      backed_bytes += bytes.size();
      return backing;
    }
    void discard(std::span<std::byte> bytes) override {
      discarded_bytes += bytes.size();
      std::ranges::fill(bytes, std::byte{});
    }

    Status backing;
    std::size_t backed_bytes = 0;
    std::size_t discarded_bytes = 0;
  };

  explicit TwoRings(std::size_t capacity, std::size_t budget = SIZE_MAX)
      : near(nears->bytes(), fars->bytes(), capacity, memory, {budget_used, budget}),
        far(fars->bytes(), nears->bytes(), capacity, memory, {budget_used, budget}) {}

  const std::unique_ptr<Region> nears = std::make_unique<Region>();
  const std::unique_ptr<Region> fars = std::make_unique<Region>();
  Memory memory;
  std::atomic<std::size_t> budget_used = 0;
  SharedRings near;
  SharedRings far;
};

// Returns how much fitted.
inline std::size_t write(SharedRings& rings, std::string_view text) {
  const std::span bytes = std::as_bytes(std::span(text));
  Source source({&bytes, 1});
  RingWriter& writer = rings.writer;
  while (source.remaining() != 0) {
    if (writer.writable().empty()) writer.extend(source.remaining()).value();
    if (writer.writable().empty()) break;
    writer.commit(source.copy_to(writer.writable()));
  }
  return source.done();
}

inline std::string read(SharedRings& rings, std::size_t most) {
  rings.reader.refresh().value();
  std::string text(std::min(most, rings.reader.unread()), '\0');
  OneBuffer sink(std::as_writable_bytes(std::span(text)));
  while (const std::size_t bytes = sink.copy_from(rings.reader.readable())) {
    static_cast<void>(rings.reader.consume(bytes));
  }
  return text;
}

}  // namespace weir::protocol
