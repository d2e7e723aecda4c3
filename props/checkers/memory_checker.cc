#include "props/checkers/memory_checker.h"

#include <algorithm>
#include <functional>
#include <string_view>

namespace weir::props {
namespace {

std::uint64_t address_of(const std::byte* place) { return reinterpret_cast<std::uintptr_t>(place); }

bool contains(std::span<const std::byte> region, std::uint64_t address, std::uint64_t length) {
  const std::uint64_t offset = address - address_of(region.data());
  return offset <= region.size() && length <= region.size() - offset;
}

std::size_t hash_of(std::span<const std::byte> bytes) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

void MemoryChecker::deregistered(const Registration& region, const std::deque<Flight>& flights) {
  const bool in_use = std::ranges::any_of(flights, [&](const Flight& flight) {
    return !flight.source.empty() && contains(region.bytes, address_of(flight.source.data()), 1);
  });
  judge_.require(!in_use, Invariant::kStableBuffer,
                 "a region of {} bytes was freed while a request may read it", region.bytes.size());
  std::erase_if(regions_,
                [&](const Registration& each) { return each.local_key == region.local_key; });
}

const Registration* MemoryChecker::lend(Flight& flight, std::span<const std::byte> source,
                                        std::uint32_t key) {
  const Registration* region = holder_of(source, key);
  if (judge_.require(region != nullptr, Invariant::kScatterEntry,
                     "a request's {} bytes do not lie within the region of its key",
                     source.size())) {
    flight.source = source;
    flight.source_hash = hash_of(source);
  }
  return region;
}

void MemoryChecker::reclaim(const Flight& flight) {
  if (flight.source.empty()) return;
  if (flight.stream_bytes != 0 && !ring_in_flight_.empty()) ring_in_flight_.pop_front();
  judge_.require(hash_of(flight.source) == flight.source_hash, Invariant::kStableBuffer,
                 "a request's {} bytes changed before it was reaped", flight.source.size());
}

void MemoryChecker::check_ring_use(const Registration& ring, std::span<const std::byte> source) {
  // In a ring, bytes in flight run from the oldest request's start to the newest's end.
  if (!ring_in_flight_.empty() && contains(ring.bytes, address_of(ring_in_flight_[0].data()), 1)) {
    const std::byte* oldest = ring_in_flight_.front().data();
    const auto lap = [&](const std::byte* place) {
      return static_cast<std::size_t>(place - oldest) + (place < oldest ? ring.bytes.size() : 0);
    };
    const std::size_t used = lap(ring_in_flight_.back().data()) + ring_in_flight_.back().size();
    const std::size_t start = lap(source.data());
    judge_.require(start >= used && start + source.size() <= ring.bytes.size(),
                   Invariant::kRingBytes,
                   "{} bytes at offset {} of the send ring were used again before they were reaped",
                   source.size(), source.data() - ring.bytes.data());
  }
  ring_in_flight_.push_back(source);
}

void MemoryChecker::check_receive(const transport::LocalBuffer& buffer) {
  judge_.require(
      buffer.length == 0 || holder_of({buffer.data, buffer.length}, buffer.key) != nullptr,
      Invariant::kScatterEntry, "a receive's {} bytes do not lie within the region of its key",
      buffer.length);
}

void MemoryChecker::check_offered(const wire::Buffer& buffer) {
  const bool writable = std::ranges::any_of(regions_, [&](const Registration& region) {
    return region.access == transport::Access::kRemoteWrite && region.remote_key == buffer.key &&
           contains(region.bytes, buffer.address, buffer.length);
  });
  judge_.require(writable && buffer.length != 0, Invariant::kAdvertisedBuffer,
                 "it advertised {} bytes that are not within a region that the peer may write",
                 buffer.length);
}

std::size_t MemoryChecker::registered_bytes(transport::Access access) const {
  std::size_t bytes = 0;
  for (const Registration& region : regions_) {
    if (region.access == access) bytes += region.bytes.size();
  }
  return bytes;
}

const Registration* MemoryChecker::holder_of(std::span<const std::byte> bytes,
                                             std::uint32_t key) const {
  const auto region = std::ranges::find_if(regions_, [&](const Registration& each) {
    return each.local_key == key && contains(each.bytes, address_of(bytes.data()), bytes.size());
  });
  return region == regions_.end() ? nullptr : &*region;
}

}  // namespace weir::props
