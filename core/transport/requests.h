// Work requests and their completions. Each verb is a type with only its own fields, so the common
// request is not as large as the rarest.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weir::transport {

// Chosen by the poster, and returned in the request's completion.
using RequestId = std::uint64_t;

// Bytes of a Region: the one scatter entry that a request may have. Empty means no entry.
struct LocalBuffer {
  std::byte* data = nullptr;
  std::uint32_t length = 0;
  std::uint32_t key = 0;
};

// A place in the peer's memory. It is not checked for a write of zero bytes.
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

static_assert(sizeof(Send) == 16 && sizeof(Write) == 32 && sizeof(WriteWithImm) == 32);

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
  kRemoteInvalidRequest,  // The peer's receive was too short.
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

// Of a failed completion, only `id` and `status` mean anything.
struct Completion {
  RequestId id;
  std::uint32_t length;     // Of a receive: the bytes that were sent or written.
  std::uint32_t immediate;  // Of kReceivedWriteWithImm, in host order.
  CompletionStatus status;
  CompletionKind kind;
};

}  // namespace weir::transport
