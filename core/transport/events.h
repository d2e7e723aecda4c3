#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/transport/queue_pair.h"
#include "core/transport/runtime.h"
#include "weir/result.h"

namespace weir::transport {

enum class EventKind : std::uint8_t {
  kRouteResolved,
  kConnectRequest,  // For an Acceptor, with `queue_pair` and `private_data`, or else `error`.
  kEstablished,     // With the reply's `private_data` at the connector.
  kDisconnected,    // The peer disconnected or died. It may also follow one's own disconnect().
  kFailed,          // With `error`. Set-up failed, or the endpoint or its device did. May repeat.
  kCompletion,      // For a CompletionQueue: the answer to arm().
};

struct Event {
  EventKind kind{};
  EndpointId endpoint = 0;
  std::unique_ptr<QueuePair> queue_pair{};
  std::array<std::byte, kMaxPrivateDataBytes> private_data{};  // Padded with zeros.
  Status error{};
  std::size_t source = 0;  // Set by an EventReader: which of its sources had the event.
};

// Events, and the channels to sleep on until there are some. One task at a time may use it.
class EventSource {
 public:
  virtual ~EventSource() = default;

  // Appends the channels that it has now. They stay open until the next call.
  virtual void list_channels(std::vector<Channel>& channels) = 0;

  // Appends what one of those channels has, or some of it, or nothing. It does not wait for more.
  virtual void read(Channel channel, std::vector<Event>& events) = 0;
};

// One task's wait for the events of several sources. It allocates only while its lists grow.
class EventReader {
 public:
  EventReader(std::unique_ptr<Selector> selector, std::vector<EventSource*> sources);

  // The next event. Nothing once the deadline has passed, after interrupt(), or for no reason.
  std::optional<Event> wait(Time deadline);

  // Ends the current or the next sleep in wait(). Any task may call it.
  void interrupt() { selector_->interrupt(); }

 private:
  void collect(Time deadline);

  std::unique_ptr<Selector> selector_;
  std::vector<EventSource*> sources_;
  std::vector<Channel> listed_;
  std::vector<std::size_t> owners_;  // The source of each of listed_.
  std::vector<Channel> ready_;
  std::vector<Event> events_;  // The oldest last. A deque would allocate as it turns.
};

}  // namespace weir::transport
