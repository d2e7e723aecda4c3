#pragma once

#include <vector>

#include "backends/verbs/connection_manager.h"
#include "backends/verbs/devices.h"
#include "core/transport/events.h"

namespace weir::verbs {

// The connection manager's channel, and each device's asynchronous events.
class ConnectionEvents final : public transport::EventSource {
 public:
  ConnectionEvents(ConnectionManager& manager, Devices& devices)
      : manager_(manager), devices_(devices) {}

  void list_channels(std::vector<transport::Channel>& channels) override;
  void read(transport::Channel channel, std::vector<transport::Event>& events) override;

 private:
  ConnectionManager& manager_;
  Devices& devices_;
  Devices::List listed_;  // It keeps their descriptors open.
};

// Each device's completion channel.
class CompletionEvents final : public transport::EventSource {
 public:
  explicit CompletionEvents(Devices& devices) : devices_(devices) {}

  void list_channels(std::vector<transport::Channel>& channels) override;
  void read(transport::Channel channel, std::vector<transport::Event>& events) override;

 private:
  Devices& devices_;
  Devices::List listed_;  // It keeps their descriptors open.
};

}  // namespace weir::verbs
