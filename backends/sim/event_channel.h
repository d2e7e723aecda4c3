#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "backends/sim/scheduler.h"
#include "core/transport/events.h"

namespace weir::sim {

class EventChannel;

// Those of all hosts, by number.
using EventChannels = std::vector<EventChannel*>;

// A kernel's queue of events, which gives one for each read, as a descriptor of librdmacm or
// libibverbs does.
class EventChannel final : public transport::EventSource {
 public:
  EventChannel(Scheduler& scheduler, EventChannels& all,
               std::function<void(transport::Event&)> on_read);

  static std::unique_ptr<transport::Selector> make_selector(Environment& environment,
                                                            Scheduler& scheduler,
                                                            const EventChannels& all);

  void list_channels(std::vector<transport::Channel>& channels) override;
  void read(transport::Channel channel, std::vector<transport::Event>& events) override;

  void push(transport::Event event, Picoseconds wake_latency);

  // Of the events that nobody has read. A connection request is refused as it goes.
  void drop(transport::EndpointId endpoint);
  void drop_all();

 private:
  class Selector;

  Scheduler& scheduler_;
  transport::Channel number_;
  std::function<void(transport::Event&)> on_read_;
  std::deque<transport::Event> events_;
  std::vector<WaitList*> sleepers_;  // Of the selectors whose latest wait was on it.
};

}  // namespace weir::sim
