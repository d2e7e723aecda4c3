#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "sim/mlx5.h"
#include "sim/observer.h"

namespace weir::sim {

inline constexpr std::uint32_t kLargestMtuBytes = 4096;

// The fields of InfiniBand's transport headers. Their sizes are modeled, but not their encoding.
struct PacketHeader {
  enum class Kind : std::uint8_t { kSend, kWrite, kAck, kSequenceNak, kRnrNak, kFatalNak };

  Kind kind;
  bool first;  // Of its message.
  bool last;
  bool has_immediate;  // Only a last packet has.
  bool wants_ack;
  // The adversary leaves it and its answer alone, because losing them could end the connection.
  bool shielded;
  mlx5::Syndrome syndrome;  // Of a kFatalNak.
  HostId destination;
  std::uint32_t qpn;  // At the destination.
  std::uint32_t psn;  // An ACK has the last one executed, and a NAK the first that was not.
  std::uint32_t immediate;
  std::uint32_t payload_bytes;

  // Of a write's first packet.
  std::uint32_t message_bytes;
  std::uint32_t remote_key;
  std::uint64_t remote_address;

  [[nodiscard]] bool is_request() const { return kind == Kind::kSend || kind == Kind::kWrite; }
};

struct Packet : PacketHeader {
  std::array<std::byte, kLargestMtuBytes> payload;
};

// Recycles packets, and outlives them.
class PacketPool {
 public:
  struct Return {
    PacketPool* pool;
    void operator()(Packet* packet) const { pool->free_.emplace_back(packet); }
  };
  using Pointer = std::unique_ptr<Packet, Return>;

  // The header is zero, and the payload is whatever it was.
  Pointer make() {
    if (free_.empty()) free_.push_back(std::make_unique_for_overwrite<Packet>());
    Pointer packet(free_.back().release(), Return{this});
    free_.pop_back();
    static_cast<PacketHeader&>(*packet) = {};
    return packet;
  }

  Pointer copy(const Packet& original) {
    Pointer packet = make();
    static_cast<PacketHeader&>(*packet) = original;
    std::memcpy(packet->payload.data(), original.payload.data(), original.payload_bytes);
    return packet;
  }

 private:
  std::vector<std::unique_ptr<Packet>> free_;
};

using PacketPointer = PacketPool::Pointer;

// How far `psn` is ahead of `base`, or if negative behind it, in 24-bit arithmetic.
constexpr std::int32_t psn_distance(std::uint32_t psn, std::uint64_t base) {
  return static_cast<std::int32_t>((psn - static_cast<std::uint32_t>(base)) << 8) >> 8;
}

}  // namespace weir::sim
