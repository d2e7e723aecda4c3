#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/transport/completion_queue.h"
#include "core/transport/device.h"
#include "core/transport/errors.h"
#include "core/transport/shared_memory.h"
#include "core/transport/work_queues.h"
#include "weir/address.h"
#include "weir/result.h"

namespace weir::transport {

// What a connection request can carry. A reply holds more, but Weir needs no more.
inline constexpr std::size_t kMaxPrivateDataBytes = 56;

struct QueueSizes {
  std::uint32_t send_depth = 0;
  std::uint32_t receive_depth = 0;
  std::uint32_t inline_bytes = 0;
  // Reads and atomics under way at once, in each direction; more wait their turn in the send queue.
  // With none, as for a stream, this end neither posts them nor serves them, whatever its regions
  // allow: the peer's fail with kRemoteAccess or kRemoteInvalidRequest.
  std::uint32_t fetch_depth = 0;
};

enum class Access : std::uint8_t {
  kLocal,        // For payloads and receives.
  kRemoteWrite,  // And the queue pair's peer may write it. No other peer can.
  kRemoteAll,    // And read it, and use atomics on it if the device has them.
};

enum class Ordering : std::uint8_t {
  kStrict,
  // Two writes to one place may land in either order, unless a completion was polled between them.
  // A completion still means that all earlier writes have landed. A device may ignore it.
  kRelaxed,
};

// Registered memory, zero at first, on pages of its own. Destroy it before its queue pair, and only
// when no request uses it or disconnect() has returned. That may overlap a call on the queue pair.
class Region {
 public:
  virtual ~Region() = default;

  // Exactly as many as were asked for.
  [[nodiscard]] virtual std::span<std::byte> bytes() const = 0;
  [[nodiscard]] virtual std::uint32_t local_key() const = 0;
  [[nodiscard]] virtual std::uint32_t remote_key() const = 0;

  // What the peer calls the first byte. On an adapter that is its own address.
  [[nodiscard]] virtual std::uint64_t remote_address() const {
    return reinterpret_cast<std::uintptr_t>(bytes().data());
  }
};

struct QueuePairInfo {
  EndpointId id = 0;

  // These hold from kRouteResolved or kConnectRequest on.
  Device* device = nullptr;
  Address local{};
  Address peer{};

  std::uint32_t number = 0;  // From create() on. No other queue pair of the device has it.
};

// One end of a reliable connection, from set-up to teardown: all that a stream needs.
//
//   connector:  Transport::resolve, kRouteResolved, create, connect, kEstablished
//   acceptor:   kConnectRequest, create, accept, kEstablished
//
// kFailed may come in place of any of these events. Allocate and post receives after create() and
// before connect() or accept(); post requests after kEstablished. Data may arrive before the
// acceptor's kEstablished, and if the peer is quick, kDisconnected may come in its place.
//
// Destroying a queue pair disconnects it, or refuses a request that was not accepted. That may be
// done while other tasks read events, and they may still get some that name it.
//
// On hardware, each call below but info() takes up to a millisecond, and so does the destructor.
class QueuePair : public WorkQueues {
 public:
  [[nodiscard]] virtual const QueuePairInfo& info() const = 0;

  // Returns the sizes that may be used: the depths clamped to the device, and the inline size that
  // it granted, which may be less than wanted, or more. A refused inline size is retried smaller.
  // Both work queues complete on `completions`, which is of the same device.
  virtual Result<QueueSizes> create(QueueSizes wanted, CompletionQueue& completions) = 0;

  // Fails with not_enough_memory past the locked-memory limit.
  virtual Result<std::unique_ptr<Region>> allocate(std::size_t bytes, Access access,
                                                   Ordering ordering = Ordering::kStrict) = 0;

  virtual Status connect(std::span<const std::byte> private_data) = 0;
  virtual Status accept(std::span<const std::byte> private_data) = 0;

  // In place of create() and accept(). The connector's kFailed brings the private data.
  virtual void refuse(std::span<const std::byte> private_data) = 0;

  // Moves the queue pair to the error state and tells the peer, which gets kDisconnected. Once it
  // returns, the adapter touches no Region, and every completion that succeeded can be polled. It
  // may be called at any time, and more than once.
  virtual void disconnect() = 0;

  // A backend that has no use for the rest leaves them as they are.

  // Not null if its Transport is_local().
  [[nodiscard]] virtual SharedMemory* shared_memory() { return nullptr; }

  // Lets the peer write memory that the caller owns, and keeps valid for as long as the Region.
  virtual Result<std::unique_ptr<Region>> expose(std::span<std::byte> /*memory*/) {
    return kUnsupported;
  }

  // For an acceptor that has a completion but no kEstablished: the handshake's last message may
  // have been lost, and need not be waited for. kEstablished then follows, as for rdma_notify().
  virtual void confirm_established() {}

  // On iWARP a request completes once TCP has its bytes, and disconnect() would drop them. This
  // closes behind them instead. If it returns true, kDisconnected or kFailed follows unless the
  // peer is silent. Post nothing meanwhile, and call disconnect() afterwards as ever.
  virtual bool start_orderly_close() { return false; }
};

}  // namespace weir::transport
