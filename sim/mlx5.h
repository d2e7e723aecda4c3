// The bytes that an mlx5 adapter and its driver exchange. The tests compare them with rdma-core's.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace weir::sim::mlx5 {

template <typename T>
class BigEndian {
 public:
  BigEndian() = default;
  constexpr BigEndian(T value) : stored_(swap(value)) {}
  constexpr operator T() const { return swap(stored_); }

 private:
  static constexpr T swap(T value) {
    if constexpr (std::endian::native == std::endian::big) return value;
    return static_cast<T>(__builtin_bswap64(value) >> (64 - 8 * sizeof(T)));
  }

  T stored_;
};

using Be16 = BigEndian<std::uint16_t>;
using Be32 = BigEndian<std::uint32_t>;
using Be64 = BigEndian<std::uint64_t>;

template <typename T>
T load(const std::byte* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

template <typename T>
void store(std::byte* place, const T& value) {
  std::memcpy(place, &value, sizeof value);
}

inline constexpr std::uint32_t kBlockBytes = 64;
inline constexpr std::uint32_t kSegmentBytes = 16;
inline constexpr std::uint32_t kMaxWqeBytes = 63 * kSegmentBytes;
inline constexpr std::uint32_t kMaxRingEntries = 32768;  // Half the range of the 16-bit counters.
inline constexpr std::uint32_t kDoorbellBytes = 8;
inline constexpr std::uint32_t kBlueFlameBytes = 256;  // One half of the register.
inline constexpr std::uint32_t kInlineFlag = 0x8000'0000;
inline constexpr std::uint32_t kInlineHeaderBytes = 4;
inline constexpr std::uint32_t kInvalidKey = 0x100;
inline constexpr std::uint32_t kMask24 = 0xff'ffff;  // Queue numbers, PSNs and the consumer index.
inline constexpr std::uint32_t kAtomicBytes = 8;
inline constexpr std::uint32_t kRoutingHeaderBytes = 40;  // Before a datagram, in its receive.

enum class Opcode : std::uint8_t {
  kWrite = 0x08,
  kWriteWithImm = 0x09,
  kSend = 0x0a,
  kRead = 0x10,
  kCompareSwap = 0x11,
  kFetchAdd = 0x12,
};

struct ControlSegment {
  static constexpr std::uint8_t kSignalled = 2 << 2;
  static constexpr std::uint8_t kFenced = 4 << 5;

  Be32 index_opcode;
  Be32 qpn_size;
  std::array<std::uint8_t, 3> unused;
  std::uint8_t flags;
  Be32 immediate;

  // `index` counts the blocks posted before this WQE, and `bytes` is a multiple of 16.
  static ControlSegment make(Opcode opcode, std::uint16_t index, std::uint32_t qpn,
                             std::uint32_t bytes, std::uint8_t flags, std::uint32_t immediate) {
    return {std::uint32_t{index} << 8 | static_cast<std::uint8_t>(opcode),
            qpn << 8 | bytes / kSegmentBytes,
            {},
            flags,
            immediate};
  }

  [[nodiscard]] Opcode opcode() const { return static_cast<Opcode>(index_opcode & 0xff); }
  [[nodiscard]] std::uint16_t index() const {
    return static_cast<std::uint16_t>(index_opcode >> 8);
  }
  [[nodiscard]] std::uint32_t qpn() const { return qpn_size >> 8; }
  [[nodiscard]] std::uint32_t bytes() const { return (qpn_size & 0x3f) * kSegmentBytes; }

  // At least one, even if the size is malformed.
  [[nodiscard]] std::uint16_t blocks() const {
    return static_cast<std::uint16_t>(std::max(1U, (bytes() + kBlockBytes - 1) / kBlockBytes));
  }
};

struct RemoteSegment {
  Be64 address;
  Be32 key;
  Be32 unused;
};

struct AtomicSegment {
  Be64 swap_add;
  Be64 compare;
};

// An address vector. Of the route, the model's fabric needs only the LID.
struct DatagramSegment {
  static constexpr std::uint32_t kExtended = 0x8000'0000;

  Be32 queue_key;
  Be32 unused;
  Be32 extended_qpn;
  Be16 rate_and_level;
  Be16 lid;
  std::array<std::uint8_t, 32> global_route;
};

struct DataSegment {
  Be32 length;
  Be32 key;
  Be64 address;
};

struct QueuePairRecord {
  Be32 receives;     // WQEs posted, modulo 2^16.
  Be32 send_blocks;  // Likewise.
};

struct CompletionQueueRecord {
  Be32 consumed;  // Modulo 2^24.
  Be32 arm;       // sequence << 28 | consumed
};

// What software writes to the CQ doorbell register.
struct ArmDoorbell {
  Be32 arm;
  Be32 cqn;
};

enum class CqeOpcode : std::uint8_t {
  kRequest = 0,
  kReceivedWriteWithImm = 1,
  kReceivedSend = 2,
  kRequestError = 13,
  kReceiveError = 14,
  kInvalid = 15,
};

enum class Syndrome : std::uint8_t {
  kNone = 0x00,
  kLocalLength = 0x01,
  kLocalOperation = 0x02,
  kLocalProtection = 0x04,
  kFlushed = 0x05,
  kLocalAccess = 0x11,
  kRemoteInvalidRequest = 0x12,
  kRemoteAccess = 0x13,
  kRemoteOperation = 0x14,
  kRetriesExceeded = 0x15,
};

struct Cqe {
  std::array<std::uint8_t, 8> reserved;
  std::uint64_t
      request;  // Reserved on a real adapter. It lets a trace follow a request to its poll.
  std::array<std::uint8_t, 20> unused;
  Be32 immediate;
  Be32 unused_too;
  Be32 byte_count;
  std::array<std::uint8_t, 7> timestamp;
  Syndrome syndrome;  // Only of an error. It is the timestamp's last byte otherwise.
  Be32 opcode_qpn;    // The WQE's opcode, then the queue pair's number.
  Be16 wqe_counter;
  std::uint8_t signature;
  std::uint8_t opcode_owner;

  [[nodiscard]] CqeOpcode opcode() const { return static_cast<CqeOpcode>(opcode_owner >> 4); }
  [[nodiscard]] std::uint32_t qpn() const { return opcode_qpn & kMask24; }

  // The last byte of the CQE that is number `count`, from 0, in a ring of so many entries.
  static std::uint8_t last_byte(CqeOpcode opcode, std::uint32_t count, std::uint32_t entries) {
    return static_cast<std::uint8_t>(static_cast<unsigned>(opcode) << 4 | ((count & entries) != 0));
  }
};

static_assert(sizeof(ControlSegment) == kSegmentBytes && sizeof(RemoteSegment) == kSegmentBytes &&
              sizeof(DataSegment) == kSegmentBytes && sizeof(AtomicSegment) == kSegmentBytes &&
              sizeof(DatagramSegment) == 48 && sizeof(Cqe) == 64);

// A ring in host memory, whose size is a power of two. Offsets wrap, and so do the copies.
class Ring {
 public:
  Ring() = default;
  explicit Ring(std::span<std::byte> bytes) : bytes_(bytes) {}

  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(bytes_.size()); }
  [[nodiscard]] std::byte* at(std::uint32_t offset) const { return &bytes_[offset & (size() - 1)]; }

  [[nodiscard]] std::uint32_t bytes_to_end(std::uint32_t offset) const {
    return size() - (offset & (size() - 1));
  }

  void read(std::uint32_t offset, std::byte* to, std::uint32_t length) const {
    const std::uint32_t first = std::min(length, bytes_to_end(offset));
    std::memcpy(to, at(offset), first);
    if (first != length) std::memcpy(to + first, at(0), length - first);
  }

  void write(std::uint32_t offset, const std::byte* from, std::uint32_t length) const {
    const std::uint32_t first = std::min(length, bytes_to_end(offset));
    std::memcpy(at(offset), from, first);
    if (first != length) std::memcpy(at(0), from + first, length - first);
  }

 private:
  std::span<std::byte> bytes_;
};

const char* name_of(Opcode opcode);
const char* name_of(Syndrome syndrome);

}  // namespace weir::sim::mlx5
