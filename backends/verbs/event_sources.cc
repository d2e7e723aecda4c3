#include "backends/verbs/event_sources.h"

namespace weir::verbs {

using transport::Channel;
using transport::Event;

void ConnectionEvents::list_channels(std::vector<Channel>& channels) {
  devices_.copy_to(listed_);
  for (const auto& device : listed_) channels.push_back(device->context().async_fd);
  if (const std::optional<int> descriptor = manager_.descriptor()) channels.push_back(*descriptor);
}

void ConnectionEvents::read(Channel channel, std::vector<Event>& events) {
  for (const auto& device : listed_) {
    if (device->context().async_fd != channel) continue;
    device->read_async_event(events);
    if (device->has_failed()) devices_.remove(device);  // Its descriptors may be ready for ever.
    return;
  }
  manager_.read(events);
}

void CompletionEvents::list_channels(std::vector<Channel>& channels) {
  devices_.copy_to(listed_);
  for (const auto& device : listed_) {
    if (device->has_completion_events()) channels.push_back(device->completion_channel().fd);
  }
}

void CompletionEvents::read(Channel channel, std::vector<Event>& events) {
  for (const auto& device : listed_) {
    if (device->completion_channel().fd == channel) device->read_completion_event(events);
  }
}

}  // namespace weir::verbs
