#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vector>

#include "sim/mlx5.h"
#include "sim/trace.h"
#include "sim/wqe.h"

namespace weir::sim {

inline constexpr std::uint32_t kLargestMtuBytes = 4096;

// The fields of InfiniBand's transport headers. Their sizes are modeled, but not their encoding.
struct PacketHeader {
  enum class Kind : std::uint8_t {
    kSend,
    kWrite,
    kRead,
    kCompareSwap,
    kFetchAdd,
    kReadAnswer,
    kAtomicAnswer,
    kAck,
    kSequenceNak,
    kRnrNak,
    kFatalNak,
  };

  Kind kind;
  Service service;
  bool first;  // Of its message.
  bool last;
  bool has_immediate;  // Only a last packet has.
  bool wants_ack;
  // The adversary leaves it and its answer alone, because losing them could end the connection.
  bool shielded;
  bool is_repeat;           // It answers a duplicate.
  mlx5::Syndrome syndrome;  // Of a kFatalNak.
  std::uint8_t rnr_timer;   // Of a kRnrNak.
  HostId destination;
  std::uint32_t qpn;  // At the destination.
  std::uint32_t psn;  // An ACK has the last one executed, and a NAK the first that was not.
  std::uint32_t immediate;
  std::uint32_t payload_bytes;

  // Of a request's first packet.
  std::uint32_t message_bytes;
  std::uint32_t remote_key;  // Or a datagram's queue key.
  std::uint64_t remote_address;
  std::uint64_t swap_add;
  std::uint64_t compare;

  RequestTag request;  // For traces only.

  [[nodiscard]] bool is_request() const { return kind <= Kind::kFetchAdd; }
  [[nodiscard]] bool is_atomic() const {
    return kind == Kind::kCompareSwap || kind == Kind::kFetchAdd;
  }
  [[nodiscard]] bool is_fetch() const { return kind == Kind::kRead || is_atomic(); }
  [[nodiscard]] bool is_fetched() const {
    return kind == Kind::kReadAnswer || kind == Kind::kAtomicAnswer;
  }
  [[nodiscard]] bool is_acknowledgement() const { return kind >= Kind::kAck; }

  // A send needs its receive at its first packet, and a write with immediate only at its last.
  [[nodiscard]] bool takes_receive() const {
    return has_immediate || (kind == Kind::kSend && first);
  }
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

  // The payload is whatever it was.
  Pointer make(const PacketHeader& header) {
    if (free_.empty()) free_.push_back(std::make_unique_for_overwrite<Packet>());
    Pointer packet(free_.back().release(), Return{this});
    free_.pop_back();
    static_cast<PacketHeader&>(*packet) = header;
    return packet;
  }

  Pointer copy(const Packet& original) {
    Pointer packet = make(original);
    std::memcpy(packet->payload.data(), original.payload.data(), original.payload_bytes);
    return packet;
  }

 private:
  std::vector<std::unique_ptr<Packet>> free_;
};

using PacketPointer = PacketPool::Pointer;

// An empty message takes one too.
constexpr std::uint32_t packets_for(std::uint32_t bytes, std::uint32_t mtu_bytes) {
  return bytes <= mtu_bytes ? 1 : (bytes - 1) / mtu_bytes + 1;
}

// How far `psn` is ahead of `base`, or if negative behind it, in 24-bit arithmetic.
constexpr std::int32_t psn_distance(std::uint32_t psn, std::uint64_t base) {
  return static_cast<std::int32_t>((psn - static_cast<std::uint32_t>(base)) << 8) >> 8;
}

}  // namespace weir::sim
