#include "core/transport/events.h"

#include <algorithm>
#include <utility>

namespace weir::transport {

EventReader::EventReader(std::unique_ptr<Selector> selector, std::vector<EventSource*> sources)
    : selector_(std::move(selector)), sources_(std::move(sources)) {}

std::optional<Event> EventReader::wait(Time deadline) {
  if (events_.empty()) collect(deadline);
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.back());
  events_.pop_back();
  return event;
}

// Reads once from each channel that is ready, so that a busy one starves no other.
void EventReader::collect(Time deadline) {
  listed_.clear();
  owners_.clear();
  for (std::size_t source = 0; source < sources_.size(); ++source) {
    sources_[source]->list_channels(listed_);
    owners_.resize(listed_.size(), source);
  }
  ready_ = listed_;
  selector_->wait(ready_, deadline);

  for (std::size_t i = 0; i < listed_.size(); ++i) {
    if (std::ranges::find(ready_, listed_[i]) == ready_.end()) continue;
    const std::size_t first = events_.size();
    sources_[owners_[i]]->read(listed_[i], events_);
    for (Event& event : std::span(events_).subspan(first)) event.source = owners_[i];
  }
  std::ranges::reverse(events_);
}

}  // namespace weir::transport
