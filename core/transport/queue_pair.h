#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/transport/work_queues.h"
#include "weir/address.h"
#include "weir/result.h"

namespace weir::transport {

// Names a QueuePair or an Acceptor in events. A Transport never uses one twice.
using EndpointId = std::uint64_t;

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

// Both ends must choose the same. Set-up and teardown are alike for all three.
enum class Service : std::uint8_t {
  // RC: all that WorkQueues promises. It takes a Batch, and with a fetch depth a ReliableBatch.
  kReliable,
  // UC: it takes a Batch. A request succeeds once it has left. A message that loses a packet, finds
  // no receive or breaks the peer's protection is dropped, though part of a write may have landed.
  // The others arrive in order.
  kUnreliable,
  // UD: it takes Datagrams, and receives from anybody who has its Destination. A request succeeds
  // once it has left. Datagrams may be lost or reordered, and one that finds no receive is dropped.
  kDatagram,
};

class QueuePair;

using ReliableBatch = BatchOf<QueuePair, Send, Write, WriteWithImm, Read, CompareSwap, FetchAdd,
                              Fenced<Send>, Fenced<Write>, Fenced<WriteWithImm>, Fenced<Read>,
                              Fenced<CompareSwap>, Fenced<FetchAdd>>;
using Datagrams = BatchOf<QueuePair, DatagramSend>;  // A DatagramBatch makes them.

struct DeviceLimits {
  // Any two depths up to this can be created together, completion queue included.
  std::uint32_t max_queue_depth = 0;
  // An iWARP device has no WriteWithImm, and no service but kReliable.
  bool is_iwarp = false;
  // What all of this process's regions may take together.
  std::size_t locked_memory_bytes = SIZE_MAX;
  std::uint32_t max_fetch_depth = 0;
  bool has_atomics = false;
};

enum class Access : std::uint8_t {
  kLocal,        // For payloads and receives.
  kRemoteWrite,  // And the queue pair's peer may write it. No other peer can.
  kRemoteAll,    // And read it, and use atomics on it if the device has them.
};

// Registered memory, zero at first, on pages of its own. Destroy it before its queue pair, and only
// when no request uses it or disconnect() has returned.
class Region {
 public:
  virtual ~Region() = default;

  // Exactly as many as were asked for. The peer addresses them by their own addresses.
  [[nodiscard]] virtual std::span<std::byte> bytes() const = 0;
  [[nodiscard]] virtual std::uint32_t local_key() const = 0;
  [[nodiscard]] virtual std::uint32_t remote_key() const = 0;
};

// One end of a connection, from set-up to teardown.
//
//   connector:  Transport::resolve, kRouteResolved, create, connect, kEstablished
//   acceptor:   kConnectRequest, create, accept, kEstablished
//
// kFailed may come in place of any of these events. Allocate and post receives after create() and
// before connect() or accept(); post requests after kEstablished. Data may arrive before the
// acceptor's kEstablished, and if the peer is quick, kDisconnected may come in its place.
//
// Destroying a queue pair disconnects it, or refuses a request that was not accepted. That may be
// done while another task is in Transport::wait(), which may still return events that name it.
class QueuePair : public WorkQueues {
 public:
  [[nodiscard]] virtual EndpointId id() const = 0;

  // These hold from kRouteResolved or kConnectRequest on.
  [[nodiscard]] virtual DeviceLimits limits() const = 0;
  [[nodiscard]] virtual Address local_address() const = 0;
  [[nodiscard]] virtual Address peer_address() const = 0;

  // Returns the sizes that may be used: the depths clamped to the device, and the inline size that
  // it granted, which may be less than wanted, or more. A refused inline size is retried smaller.
  // The fetch depth is zero unless the service is kReliable. A service that the device lacks fails
  // with kUnsupported.
  virtual Result<QueueSizes> create(QueueSizes wanted, Service service = Service::kReliable) = 0;

  // Fails with not_enough_memory past the locked-memory limit.
  virtual Result<std::unique_ptr<Region>> allocate(std::size_t bytes, Access access) = 0;

  // Lets the peer write memory that the caller owns, and keeps valid for as long as the Region.
  virtual Result<std::unique_ptr<Region>> expose(std::span<std::byte> memory) = 0;

  virtual Status connect(std::span<const std::byte> private_data) = 0;
  virtual Status accept(std::span<const std::byte> private_data) = 0;

  // In place of create() and accept(). The connector's kFailed brings the private data.
  virtual void refuse(std::span<const std::byte> private_data) = 0;

  // Moves the queue pair to the error state and tells the peer, which gets kDisconnected. Once it
  // returns, the adapter touches no Region, and every completion that succeeded can be polled. It
  // may be called at any time, and more than once.
  virtual void disconnect() = 0;

  // A batch that the service does not take, or with an atomic that the device lacks, fails with
  // kUnsupported. Nothing of it is posted, and the queue pair goes on working.
  using WorkQueues::post;
  virtual Status post(const ReliableBatch& batch) = 0;
  virtual Status post(const Datagrams& batch) = 0;

  // Of a kDatagram queue pair, from kEstablished on. Otherwise it fails with kUnsupported.
  [[nodiscard]] virtual Result<Destination> peer_destination() const = 0;
};

}  // namespace weir::transport
