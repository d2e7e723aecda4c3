#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/protocol/wire.h"
#include "core/transport/assert.h"
#include "core/transport/requests.h"

namespace weir::protocol {

// The buffers that the peer has advertised, which are filled in order and without gaps. They are
// private copies, so the peer cannot change an entry once it has been checked.
class PeerBuffers {
 public:
  static constexpr std::uint32_t kSlots = 2;
  static constexpr std::size_t kTableBytes = kSlots * Entry::kBytes;

  // `table` is where the peer writes entries.
  explicit PeerBuffers(std::span<std::byte, kTableBytes> table) : table_(table) {}

  // False if the entry is unusable, or its slot's last buffer is still being filled.
  [[nodiscard]] bool add(const Entry& entry) {
    if (!entry.is_usable() || added_ - finished_ == kSlots) return false;
    buffers_[added_++ % kSlots] = entry;
    return true;
  }

  // Adds the entry in the table's next slot, and clears the slot.
  [[nodiscard]] bool add_from_table() {
    const Entry entry = next_in_table();
    std::ranges::fill(next_slot(), std::byte{});
    return add(entry);
  }

  // The entry may be half written: ask only where no completion can tell.
  [[nodiscard]] bool table_shows_entry() const { return next_in_table().length != 0; }

  // What is left of the buffer being filled. Zero if there is none.
  [[nodiscard]] std::uint32_t room() const { return buffers_[finished_ % kSlots].length; }

  // Of both buffers together.
  [[nodiscard]] std::uint64_t total_room() const {
    return std::uint64_t{buffers_[0].length} + buffers_[1].length;
  }

  // Forgets the buffers, and goes on in `first`. That takes no slot, so the table keeps its turn.
  void restart_in(const Entry& first) {
    WEIR_ASSERT(first.is_usable());
    buffers_ = {};
    finished_ = added_ - 1;
    buffers_[finished_ % kSlots] = first;
  }

  // Takes the next `bytes` of room(), and returns where they are.
  transport::RemoteAddress take(std::uint32_t bytes) {
    WEIR_ASSERT(bytes != 0 && bytes <= room());
    Entry& rest = buffers_[finished_ % kSlots];
    const transport::RemoteAddress place{rest.address, rest.key};
    rest.address += bytes;
    rest.length -= bytes;
    if (rest.length == 0) ++finished_;
    return place;
  }

 private:
  [[nodiscard]] std::span<std::byte, Entry::kBytes> next_slot() const {
    return table_.subspan(added_ % kSlots * Entry::kBytes).first<Entry::kBytes>();
  }
  [[nodiscard]] Entry next_in_table() const {
    return Entry::decode(next_slot(), std::endian::native);
  }

  std::span<std::byte, kTableBytes> table_;
  std::array<Entry, kSlots> buffers_;

  // Buffer counts, modulo 2^32: finished_ <= added_ <= finished_ + kSlots.
  std::uint32_t added_ = 0;
  std::uint32_t finished_ = 0;
};

// The table at the peer in which this end advertises its buffers, and then its mappings.
class PeerTable {
 public:
  PeerTable() = default;
  explicit PeerTable(const Greeting& peer)
      : table_(peer.table), iomap_slots_(peer.iomap_slots), byte_order_(peer.byte_order) {}

  [[nodiscard]] std::endian byte_order() const { return byte_order_; }

  // Some iWARP adapters treat key 0 specially, so even a write of no bytes names real memory.
  [[nodiscard]] transport::RemoteAddress start() const { return {table_.address, table_.key}; }

  // The greeting's buffer counts as slot 0, so the first call gives slot 1.
  transport::RemoteAddress take_slot() {
    slot_ = slot_ + 1 == table_.length ? 0 : slot_ + 1;
    return {table_.address + slot_ * Entry::kBytes, table_.key};
  }

  [[nodiscard]] std::uint32_t iomap_slots() const { return iomap_slots_; }

  [[nodiscard]] transport::RemoteAddress iomap_slot(std::uint32_t slot) const {
    WEIR_ASSERT(slot < iomap_slots_);
    return {table_.address + table_.length * Entry::kBytes + slot * Mapping::kBytes, table_.key};
  }

 private:
  Entry table_;
  std::uint32_t iomap_slots_ = 0;
  std::endian byte_order_ = std::endian::native;
  std::uint32_t slot_ = 0;
};

}  // namespace weir::protocol
