#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "core/socket/endpoint.h"
#include "core/socket/event_loop.h"
#include "core/socket/shared_queue.h"
#include "core/transport/device.h"
#include "core/transport/runtime.h"
#include "weir/result.h"

namespace weir::sockets {

// A host's completion queues. A device's first has room for one connection, and each new one is
// sized by the room of all its others, so there are few. A queue goes with its last member. A
// device that cannot share them has one for each connection.
class QueuePool {
 public:
  // What a connection that joins must tell.
  struct Applicant {
    std::size_t transport;
    std::weak_ptr<QueueMember> member;
    std::shared_ptr<transport::Mutex> mutex;
  };

  // `reader` is the loop that reads the completion events.
  QueuePool(transport::Runtime& runtime, EventLoop& reader)
      : runtime_(runtime), reader_(reader), mutex_(runtime.make_mutex()) {}

  // `completions` is the most that it can have outstanding. Only one task at a time may call it.
  Result<std::unique_ptr<Inbox>> join(const Applicant& applicant, transport::Device& device,
                                      std::uint32_t completions);

  // Null if there is no such queue any more.
  [[nodiscard]] std::shared_ptr<SharedQueue> find(EventKey key) const;

 private:
  struct Known {
    const transport::Device* device;
    std::weak_ptr<SharedQueue> queue;
  };

  Result<std::shared_ptr<SharedQueue>> create(const Applicant& applicant, transport::Device& device,
                                              std::uint32_t completions, std::uint64_t capacity);

  transport::Runtime& runtime_;
  EventLoop& reader_;
  const std::unique_ptr<transport::Mutex> mutex_;  // Only join() writes, so it reads without.
  std::map<EventKey, Known> queues_;
};

}  // namespace weir::sockets
