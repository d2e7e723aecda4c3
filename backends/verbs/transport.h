#pragma once

#include <poll.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/verbs/device.h"
#include "backends/verbs/endpoint.h"
#include "backends/verbs/handles.h"
#include "backends/verbs/queue_pair.h"
#include "backends/verbs/queues.h"
#include "core/transport/transport.h"

namespace weir::verbs {

// The host's adapters, through librdmacm and libibverbs. It holds two descriptors, and three more
// for each adapter in use, however many connections there are. It opens nothing until the first
// listen() or resolve(). Deadlines are on the clock of os::Runtime.
class Transport final : public transport::Transport {
 public:
  explicit Transport(PostPath path = PostPath::kBest) : path_(path) {}
  ~Transport() override;

  Result<std::unique_ptr<transport::Acceptor>> listen(const Address& local, int backlog,
                                                      bool only_ipv6 = false) override;
  Result<std::unique_ptr<transport::QueuePair>> resolve(const Address& peer,
                                                        const Address& local) override;
  std::optional<transport::Event> wait(transport::Time deadline) override;
  void interrupt() override;

  // For a library inside a program that counts on having the low descriptor numbers. `place` gets
  // each descriptor that is opened and kept, and returns the number that it moved it to. It may get
  // those of librdmacm, which a forked child goes on using, more than once.
  using Place = int (*)(int descriptor, bool is_librdmacms);
  void place_descriptors_with(Place place) { place_ = place; }

  // For pthread_atfork. They keep other threads out of librdmacm, whose global lock a child would
  // inherit held. The child closes its copies of the descriptors, or the parent's connections and
  // ports would outlive the parent. It must never use or destroy this object afterwards.
  void before_fork() { endpoints_.mutex.lock(); }
  void after_fork_in_parent() { endpoints_.mutex.unlock(); }
  void after_fork_in_child();

 private:
  struct Notice;

  // These need the mutex.
  Status open();
  Result<Handle<rdma_cm_id>> make_id();
  Result<std::shared_ptr<Device>> device_of(const rdma_cm_id& cm_id);
  void place(int& descriptor, bool is_librdmacms = false) const;
  void place_shared_context(const rdma_cm_id& cm_id) const;
  void give_up_on_channel(Error error);
  void handle_request(const Notice& notice, transport::EndpointId acceptor);
  void handle(const Notice& notice, QueuePair& pair);

  // These are parts of wait().
  bool wait_until_open(transport::Time deadline);
  void collect_events(transport::Time deadline);
  void take_connection_event();
  void drop_failed_devices();

  const PostPath path_;
  Place place_ = nullptr;

  Endpoints endpoints_;
  std::condition_variable opened_or_interrupted_;
  Handle<rdma_event_channel> channel_;
  std::atomic<int> wake_descriptor_ = -1;  // An eventfd. Set once, after channel_.
  std::atomic<bool> interrupted_ = false;
  transport::EndpointId last_id_ = 0;

  // These belong to the task in wait(), which holds the mutex to change the first two.
  Status channel_status_;
  std::vector<std::shared_ptr<Device>> devices_;
  std::vector<pollfd> watched_;
  std::vector<transport::Event> events_;  // The oldest last. A deque would allocate as it turns.
};

}  // namespace weir::verbs
