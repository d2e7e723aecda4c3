#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "sim/containers.h"

namespace weir::sim {

// The memory that an adapter may reach by key. Addresses are those of this process, but every
// decision depends only on an offset into a region, so a run does not depend on where regions lie.
class HostMemory {
 public:
  // A region that allows one allows those before it. A fetch is a read or an atomic.
  enum class Use : std::uint8_t { kLocal, kRemoteWrite, kRemoteFetch };

  std::uint32_t add(std::span<std::byte> bytes, std::uint32_t domain, Use allowed) {
    const std::uint32_t key = key_of(regions_.next_number());
    regions_.add() = {bytes, domain, allowed};
    return key;
  }

  void remove(std::uint32_t key) { regions_.remove(key >> 8); }

  // Null unless the key is live, of that protection domain, allows the use and covers the range.
  [[nodiscard]] std::byte* translate(std::uint32_t key, std::uint64_t address, std::uint32_t length,
                                     std::uint32_t domain, Use use) const {
    const Region* region = regions_.find(key >> 8);
    if (region == nullptr || key != key_of(key >> 8) || region->domain != domain) return nullptr;
    if (use > region->allowed) return nullptr;
    const std::uint64_t offset = address - reinterpret_cast<std::uintptr_t>(region->bytes.data());
    if (offset > region->bytes.size() || length > region->bytes.size() - offset) return nullptr;
    return region->bytes.data() + offset;
  }

 private:
  struct Region {
    std::span<std::byte> bytes;
    std::uint32_t domain;
    Use allowed;
  };

  // As on mlx5, the low byte is a tag that must match, and local and remote keys are the same.
  static std::uint32_t key_of(std::uint32_t number) { return number << 8 | (number * 37 & 0xff); }

  Table<Region> regions_;
};

}  // namespace weir::sim
