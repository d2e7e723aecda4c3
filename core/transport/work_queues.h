#pragma once

#include <span>

#include "core/transport/requests.h"
#include "weir/result.h"

namespace weir::transport {

template <typename Queues, typename... Verbs>
class BatchOf;
class WorkQueues;

// The verbs of a stream, the commonest first. Its path pays nothing for the others.
using Batch = BatchOf<WorkQueues, WriteWithImm, Write, Send>;

// The send queue and the receive queue of a reliable connected queue pair. No call blocks or
// allocates. Calls on one object must not overlap; calls on different objects may. Service says
// what differs when it is unreliable.
//
// Ownership
//   - Inline data is copied before post() returns.
//   - A LocalBuffer belongs to the adapter, which may read it at any time and more than once, until
//     the completion of its request, or of a later request, has been polled.
//   - A request keeps its send-queue slot just as long. A queue that is full of unsignalled
//     requests is stuck for good. The caller counts slots, and never posts more than the granted
//     depth.
//
// Order
//   - Requests execute at the peer and complete in posting order. So do receives.
//   - A receive's completion means that its bytes, and those of every earlier write, are in memory.
//     Before that, they may be there in part and in any order.
//   - A request's completion means only that the peer's adapter acknowledged it.
//   - The two queues interleave freely: a reply may complete before the request that caused it.
//   - A request that finds no receive is retried for ever, and holds up all later ones. With
//     SharedMemory there is no adapter: an event asks for a poll, and the poll retries it.
//
// Errors
//   - A failed request completes even if it is unsignalled, and every request before it succeeded.
//     It moves the queue pair to the error state, as QueuePair::disconnect() does.
//   - In that state every outstanding request and receive, and every request posted later,
//     completes in order with kFlushed. A receive posted later may never complete.
//   - A failed or flushed request may have run in part or in full.
//   - Less holds on a device without DeviceLimits::flushes_exactly.
class WorkQueues {
 public:
  virtual ~WorkQueues() = default;

  // Posts a valid batch with one doorbell. Only Batch::commit() calls this. It fails only if the
  // device does, and the queue pair is then of no more use.
  virtual Status post(const Batch& batch) = 0;

  virtual Status post_receives(std::span<const Receive> receives) = 0;
};

}  // namespace weir::transport
