#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "core/transport/queue_pair.h"
#include "props/checkers/findings.h"
#include "props/checkers/queue_checker.h"
#include "props/checkers/wire.h"

namespace weir::props {

struct Registration {
  std::span<const std::byte> bytes;
  std::uint32_t local_key = 0;
  std::uint32_t remote_key = 0;
  transport::Access access = transport::Access::kLocal;
};

// Watches one end's registered memory: a request's one scatter entry lies within a region, and its
// bytes stay registered, unchanged and its own until it is reaped.
class MemoryChecker {
 public:
  explicit MemoryChecker(Judge& judge) : judge_(judge) {}

  void registered(const Registration& region) { regions_.push_back(region); }

  // `flights` are those that the adapter may still read.
  void deregistered(const Registration& region, const std::deque<Flight>& flights);

  // Records in `flight` what the adapter is to read. Returns the region, or null if there is none.
  const Registration* lend(Flight& flight, std::span<const std::byte> source, std::uint32_t key);
  void reclaim(const Flight& flight);

  // `source` is about to carry stream bytes out of `ring`.
  void check_ring_use(const Registration& ring, std::span<const std::byte> source);

  void check_receive(const transport::LocalBuffer& buffer);
  void check_offered(const wire::Buffer& buffer);

  [[nodiscard]] std::size_t registered_bytes(transport::Access access) const;

 private:
  [[nodiscard]] const Registration* holder_of(std::span<const std::byte> bytes,
                                              std::uint32_t key) const;

  Judge& judge_;
  std::vector<Registration> regions_;
  std::deque<std::span<const std::byte>> ring_in_flight_;
};

}  // namespace weir::props
