#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/protocol/stream.h"
#include "props/exhaustive/bounds.h"

namespace weir::props::exhaustive {

// All the registered memory of one end.
inline constexpr std::size_t kMemoryBytes = 256;
using Memory = std::array<std::byte, kMemoryBytes>;

enum Key : std::uint8_t { kSendRing, kReceiveRing, kTable, kScratch, kWords, kKeys };

// Where an end's regions lie in its Memory. States are copied there to be run, so the addresses in
// them always hold.
class Regions {
 public:
  Regions(Memory& memory, const Bounds& bounds, const EndBounds& end) : memory_(memory) {
    const std::size_t receives = end.grant + protocol::ReceiveCredit::kSpareReceives;
    const std::array<std::size_t, kKeys> sizes{
        end.send_ring_bytes, end.receive_ring_bytes, protocol::PeerBuffers::kTableBytes,
        bounds.device_has_inline ? 0 : end.send_depth * protocol::Framing::kScratchBytes,
        bounds.is_iwarp ? receives * protocol::ReceiveQueue::kWordBytes : 0};
    std::size_t used = 0;
    for (std::size_t key = 0; key < kKeys; used += sizes[key++]) {
      WEIR_ASSERT(used + sizes[key] < memory.size());
      regions_[key] = std::span(memory).subspan(used, sizes[key]);
    }
  }

  [[nodiscard]] Memory& memory() const { return memory_; }

  [[nodiscard]] transport::LocalBuffer local(Key key) const {
    return {regions_[key].data(), static_cast<std::uint32_t>(regions_[key].size()), key};
  }
  [[nodiscard]] protocol::ExposedBuffer exposed(Key key) const { return {regions_[key], key}; }

  // The offset in Memory, if the key covers these bytes.
  [[nodiscard]] std::optional<std::uint8_t> locate(std::uint64_t address, std::uint32_t length,
                                                   std::uint32_t key) const {
    if (key >= kKeys) return std::nullopt;
    const std::span<std::byte> region = regions_[key];
    const std::uint64_t skipped = address - reinterpret_cast<std::uintptr_t>(region.data());
    if (skipped > region.size() || length > region.size() - skipped) return std::nullopt;
    return static_cast<std::uint8_t>(region.data() + skipped - memory_.data());
  }

 private:
  Memory& memory_;
  std::array<std::span<std::byte>, kKeys> regions_;
};

}  // namespace weir::props::exhaustive
