#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/protocol/wire.h"

namespace weir::protocol {

// The peer's memory that riowrite may write, as the peer announced it with riomap. Like buffer
// entries, mappings are used only as private copies.
class PeerMappings {
 public:
  // The peer writes `table`, which has Mapping::kBytes for each of `copies`.
  PeerMappings(std::span<const std::byte> table, std::span<Mapping> copies)
      : table_(table), copies_(copies) {}

  [[nodiscard]] std::uint32_t slots() const { return static_cast<std::uint32_t>(copies_.size()); }

  // False if there is no such slot.
  [[nodiscard]] bool add_from_table(std::uint32_t slot) {
    if (slot >= slots()) return false;
    copies_[slot] = Mapping::decode(table_.subspan(slot * Mapping::kBytes).first<Mapping::kBytes>(),
                                    std::endian::native);
    return true;
  }

  // From `offset` to the end of the first mapping that contains it. Empty if none does.
  [[nodiscard]] Entry find(std::uint64_t offset) const {
    for (const auto& [start, memory] : copies_) {
      if (offset < start || offset - start >= memory.length) continue;
      const auto skipped = static_cast<std::uint32_t>(offset - start);
      return {memory.address + skipped, memory.key, memory.length - skipped};
    }
    return {};
  }

 private:
  std::span<const std::byte> table_;
  std::span<Mapping> copies_;
};

}  // namespace weir::protocol
