#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/transport/requests.h"
#include "weir/result.h"

namespace weir::transport {

// Names a QueuePair, an Acceptor or a CompletionQueue in events. A Transport never uses one twice.
using EndpointId = std::uint64_t;

// Where completions are found. No call blocks or allocates. Calls on one object must not overlap,
// but they may overlap any call on a queue pair, and its creation and destruction.
class Completions {
 public:
  virtual ~Completions() = default;

  // Takes the oldest completions. It returns fewer than fit only if it found no more.
  virtual Result<std::size_t> poll(std::span<Completion> completions) = 0;

  // Asks for one kCompletion event. The event is promised only for a completion that is added after
  // this call, so arm, poll until empty, and only then sleep. An event may find the queue empty.
  virtual Status arm() = 0;
};

// A device's completion queue, which its queue pairs may share. It fails for all of them if it
// overruns, so the caller keeps room for the full depth of each. Destroy it after them.
//
// Nothing is added for a queue pair once its destructor has returned. What was added before may
// vanish then, or stay until it is polled, although the number may go to a new queue pair at once.
class CompletionQueue : public Completions {
 public:
  // Its kCompletion events have this. So has the kFailed of a queue that broke, beside that of each
  // of its queue pairs.
  [[nodiscard]] virtual EndpointId id() const = 0;
};

}  // namespace weir::transport
