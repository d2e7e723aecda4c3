#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "backends/shm/descriptors.h"
#include "core/transport/events.h"

namespace weir::shm {

// Events that come from sockets, and events that this process makes. It has one channel, an epoll
// set, however many sockets there are.
class EventSource final : public transport::EventSource {
 public:
  class Reader {
   public:
    virtual ~Reader() = default;

    // Its socket is ready, or was a moment ago. It is called with the source locked.
    virtual void on_ready(std::vector<transport::Event>& events) = 0;
  };

  // Any task may call the rest. The first must have succeeded before the others are called.
  Status open(Descriptors& descriptors);

  // While it is held, no Reader is called.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  // `conditions` are epoll's. A second call changes them.
  Status watch(int socket, std::uint32_t conditions, Reader& reader);
  void forget(int socket);

  // It comes before anything that is read from now on. This takes no lock that a Reader holds.
  void post(transport::Event event);

  void list_channels(std::vector<transport::Channel>& channels) override;
  void read(transport::Channel channel, std::vector<transport::Event>& events) override;

 private:
  std::recursive_mutex mutex_;
  Descriptor set_;
  std::unordered_map<int, Reader*> readers_;

  std::mutex posted_mutex_;
  Descriptor has_posted_;  // An eventfd, which is ready while posted_ is not empty.
  std::vector<transport::Event> posted_;
};

}  // namespace weir::shm
