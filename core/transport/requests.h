// Work requests and their completions. Each verb is a type with only its own fields, so the common
// request is not as large as the rarest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace weir::transport {

// Chosen by the poster, and returned in the request's completion.
using RequestId = std::uint64_t;

// Bytes of a Region: the one scatter entry that a request may have. Empty means no entry.
struct LocalBuffer {
  std::byte* data = nullptr;
  std::uint32_t length = 0;
  std::uint32_t key = 0;
};

// A place in the peer's memory. It is not checked for a write or a read of zero bytes.
struct RemoteAddress {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

// Puts the payload in the peer's next receive.
struct Send {
  RequestId id = 0;
  bool signalled = false;
};

// Puts the payload in the peer's memory. The peer sees no completion.
struct Write {
  RequestId id = 0;
  RemoteAddress target;
  bool signalled = false;
};

// A Write that also uses up the peer's next receive, whose completion carries `immediate`.
struct WriteWithImm {
  RequestId id = 0;
  RemoteAddress target;
  std::uint32_t immediate = 0;  // In host order here, and big-endian on the wire.
  bool signalled = false;
};

// The next three are the fetches: they fill their LocalBuffer from the peer's memory, and the peer
// sees no completion.
struct Read {
  RequestId id = 0;
  RemoteAddress target;
  bool signalled = false;
};

// An atomic works on an aligned word in host order, and fetches the value that it had before.
inline constexpr std::uint32_t kAtomicBytes = 8;

// Stores `swap` if the word equals `compare`.
struct CompareSwap {
  RequestId id = 0;
  RemoteAddress target;
  std::uint64_t compare = 0;
  std::uint64_t swap = 0;
  bool signalled = false;
};

// Adds modulo 2^64.
struct FetchAdd {
  RequestId id = 0;
  RemoteAddress target;
  std::uint64_t addend = 0;
  bool signalled = false;
};

// A request that does not start until every earlier fetch has completed. Without the fence, a Read
// may return what a later Write stored, and a later payload may be taken before a fetch fills it.
template <typename Verb>
struct Fenced : Verb {};

template <typename Verb>
constexpr Fenced<Verb> fenced(const Verb& verb) {
  return {verb};
}

// Where a datagram goes. QueuePair::peer_destination() gives one. With another `queue_pair`, it
// names any other datagram queue pair on the same adapter.
struct Destination {
  void* route = nullptr;  // The backend's address handle, valid for the queue pair that gave it.
  std::uint32_t queue_pair = 0;
  std::uint32_t key = 0;        // A datagram with the wrong one is dropped.
  std::uint32_t max_bytes = 0;  // The path's MTU.
};

// A receive that takes a datagram begins with this much room for a routing header. The bytes are
// undefined, and they count in the completion's length.
inline constexpr std::uint32_t kDatagramHeaderBytes = 40;

// A Send of one packet, to any destination.
struct DatagramSend {
  RequestId id = 0;
  Destination destination;
  bool signalled = false;
};

static_assert(sizeof(Send) == 16);
static_assert(sizeof(Write) == 32);
static_assert(sizeof(WriteWithImm) == 32);
static_assert(sizeof(Read) == 32);
static_assert(sizeof(CompareSwap) == 48);
static_assert(sizeof(FetchAdd) == 40);
static_assert(sizeof(DatagramSend) == 40);
static_assert(sizeof(Fenced<Write>) == sizeof(Write));

template <typename Verb>
inline constexpr bool kIsAtomic =
    std::is_base_of_v<CompareSwap, Verb> || std::is_base_of_v<FetchAdd, Verb>;
template <typename Verb>
inline constexpr bool kIsFetch = std::is_base_of_v<Read, Verb> || kIsAtomic<Verb>;
template <typename Verb>
inline constexpr bool kIsFenced = false;
template <typename Verb>
inline constexpr bool kIsFenced<Fenced<Verb>> = true;

struct Receive {
  RequestId id = 0;
  LocalBuffer buffer;  // Only a Send needs one.
};

enum class CompletionStatus : std::uint8_t {
  kSuccess,
  kFlushed,               // The queue pair was already in the error state.
  kLocalLength,           // A receive was too short.
  kLocalProtection,       // A local key or range was wrong.
  kLocalAccess,           // The peer's WriteWithImm broke this end's protection.
  kLocalOperation,        // The request itself was malformed.
  kRemoteAccess,          // The remote key, range or permission was wrong.
  kRemoteInvalidRequest,  // The peer's receive was too short, or it serves no fetches.
  kRemoteOperation,       // The peer could not complete it.
  kRetriesExceeded,       // The peer did not answer.
  kRnrRetriesExceeded,    // The peer never posted a receive.
  kOther,                 // Anything else that a device reports.
};

enum class CompletionKind : std::uint8_t {
  kRequest,  // Of the send queue.
  kReceivedSend,
  kReceivedWriteWithImm,
};

// Of a failed completion, only `id`, `status` and `queue_pair` mean anything.
struct Completion {
  RequestId id;
  std::uint32_t length;     // Of a receive: the bytes that were sent or written.
  std::uint32_t immediate;  // Of kReceivedWriteWithImm, in host order.
  CompletionStatus status;
  CompletionKind kind;
  std::uint32_t queue_pair;  // Its QueuePairInfo::number.
};

}  // namespace weir::transport
