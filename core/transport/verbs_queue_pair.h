// What an RDMA adapter's queue pair can do beyond a stream's needs.
#pragma once

#include <cstdint>

#include "core/transport/queue_pair.h"
#include "core/transport/requests.h"
#include "core/transport/work_queues.h"
#include "weir/result.h"

namespace weir::transport {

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

class VerbsQueuePair;

using ReliableBatch = BatchOf<VerbsQueuePair, Send, Write, WriteWithImm, Read, CompareSwap,
                              FetchAdd, Fenced<Send>, Fenced<Write>, Fenced<WriteWithImm>,
                              Fenced<Read>, Fenced<CompareSwap>, Fenced<FetchAdd>>;
using Datagrams = BatchOf<VerbsQueuePair, DatagramSend>;  // A DatagramBatch makes them.

class VerbsQueuePair : public QueuePair {
 public:
  // Throws std::bad_cast for a queue pair of a backend that has only streams.
  static VerbsQueuePair& of(QueuePair& pair) { return dynamic_cast<VerbsQueuePair&>(pair); }

  // The fetch depth is zero unless the service is kReliable. A service that the device lacks fails
  // with kUnsupported.
  virtual Result<QueueSizes> create(QueueSizes wanted, CompletionQueue& completions,
                                    Service service) = 0;
  Result<QueueSizes> create(QueueSizes wanted, CompletionQueue& completions) final {
    return create(wanted, completions, Service::kReliable);
  }

  // A batch that the service does not take, or with an atomic that the device lacks, fails with
  // kUnsupported. Nothing of it is posted, and the queue pair goes on working.
  using WorkQueues::post;
  virtual Status post(const ReliableBatch& batch) = 0;
  virtual Status post(const Datagrams& batch) = 0;

  // Of a kDatagram queue pair, from kEstablished on. Otherwise it fails with kUnsupported.
  [[nodiscard]] virtual Result<Destination> peer_destination() const = 0;
};

}  // namespace weir::transport
