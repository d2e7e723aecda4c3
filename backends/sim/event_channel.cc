#include "backends/sim/event_channel.h"

#include <algorithm>
#include <utility>

#include "core/transport/assert.h"

namespace weir::sim {

using transport::Channel;
using transport::Event;

class EventChannel::Selector final : public transport::Selector {
 public:
  Selector(Environment& environment, Scheduler& scheduler, const EventChannels& all)
      : environment_(environment), scheduler_(scheduler), all_(all) {}
  ~Selector() override {
    for (EventChannel* channel : watched_) std::erase(channel->sleepers_, &sleeper_);
  }

  void wait(std::vector<Channel>& channels, transport::Time deadline) override {
    const Picoseconds end = to_picoseconds(deadline);
    const auto is_empty = [&](Channel number) { return find(number).events_.empty(); };
    scheduler_.maybe_preempt();
    while (!scheduler_.check_killed()) {
      if (std::exchange(is_interrupted_, false) || environment_.now() >= end ||
          !std::ranges::all_of(channels, is_empty)) {
        std::erase_if(channels, is_empty);
        return;
      }
      watch(channels);
      scheduler_.wait(&sleeper_, end, "for an RDMA event", Scheduler::OnKill::kWake);
      scheduler_.current().idle_pauses = 0;  // A spin after a sleep is a new one.
    }
    channels.clear();
  }

  void interrupt() override {
    is_interrupted_ = true;
    scheduler_.notify_all(sleeper_, environment_.profile().cpu.wake);
  }

 private:
  [[nodiscard]] EventChannel& find(Channel number) const {
    return *all_.at(static_cast<std::size_t>(number));
  }

  void watch(const std::vector<Channel>& channels) {
    for (EventChannel* channel : watched_) std::erase(channel->sleepers_, &sleeper_);
    watched_.clear();
    for (const Channel number : channels) {
      watched_.emplace_back(&find(number))->sleepers_.push_back(&sleeper_);
    }
  }

  Environment& environment_;
  Scheduler& scheduler_;
  const EventChannels& all_;
  EventChannels watched_;
  WaitList sleeper_;
  bool is_interrupted_ = false;
};

EventChannel::EventChannel(Scheduler& scheduler, EventChannels& all,
                           std::function<void(Event&)> on_read)
    : scheduler_(scheduler),
      number_(static_cast<Channel>(all.size())),
      on_read_(std::move(on_read)) {
  all.push_back(this);
}

std::unique_ptr<transport::Selector> EventChannel::make_selector(Environment& environment,
                                                                 Scheduler& scheduler,
                                                                 const EventChannels& all) {
  return std::make_unique<Selector>(environment, scheduler, all);
}

void EventChannel::list_channels(std::vector<Channel>& channels) { channels.push_back(number_); }

void EventChannel::read(Channel channel, std::vector<Event>& events) {
  WEIR_ASSERT(channel == number_);
  if (events_.empty()) return;
  events.push_back(std::move(events_.front()));
  events_.pop_front();
  on_read_(events.back());
}

void EventChannel::push(Event event, Picoseconds wake_latency) {
  events_.push_back(std::move(event));
  for (WaitList* sleeper : sleepers_) scheduler_.notify_all(*sleeper, wake_latency);
}

// Destroying a request calls back into the host, so the queue is put in order first.
void EventChannel::drop(transport::EndpointId endpoint) {
  std::deque<Event> unread = std::exchange(events_, {});
  for (Event& event : unread) {
    if (event.endpoint != endpoint) events_.push_back(std::move(event));
  }
}

void EventChannel::drop_all() { std::exchange(events_, {}).clear(); }

}  // namespace weir::sim
