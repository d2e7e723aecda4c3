#pragma once

#include <rdma/rdma_cma.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "backends/verbs/connection_manager.h"
#include "backends/verbs/devices.h"
#include "backends/verbs/endpoint.h"
#include "backends/verbs/queues.h"
#include "backends/verbs/transitions.h"
#include "core/transport/path.h"
#include "core/transport/verbs_queue_pair.h"

namespace weir::verbs {

// What the endpoints of one transport share.
struct Host {
  ConnectionManager& manager;
  Devices& devices;
  PostPath path;
};

// One connection's handshake and teardown.
class QueuePair final : public transport::VerbsQueuePair, public transport::Path, private Endpoint {
 public:
  QueuePair(Host host, const FabricOptions& fabric) : host_(host), fabric_(fabric) {}
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;
  ~QueuePair() override;

  // The first call is one of these two.
  Status resolve(const Address& peer, const Address& local);
  Status take_request(const Notice& notice);

  [[nodiscard]] const transport::QueuePairInfo& info() const override { return info_; }

  using VerbsQueuePair::create;
  Result<transport::QueueSizes> create(transport::QueueSizes wanted,
                                       transport::CompletionQueue& completions,
                                       transport::Service service) override;
  Result<std::unique_ptr<transport::Region>> allocate(std::size_t bytes, transport::Access access,
                                                      transport::Ordering ordering) override;
  Result<std::unique_ptr<transport::Region>> expose(std::span<std::byte> memory) override;
  Status connect(std::span<const std::byte> private_data) override;
  Status accept(std::span<const std::byte> private_data) override;
  void refuse(std::span<const std::byte> private_data) override;
  void confirm_established() override;
  bool start_orderly_close() override;
  void disconnect() override;
  [[nodiscard]] Result<transport::Destination> peer_destination() const override;

  [[nodiscard]] transport::Gid local_gid() const override;
  [[nodiscard]] transport::Gid peer_gid() const override;
  [[nodiscard]] Result<std::uint32_t> peer_number() const override;

  Status post(const transport::Batch& batch) override { return queues_->post(batch); }
  Status post(const transport::ReliableBatch& batch) override { return queues_->post(batch); }
  Status post(const transport::Datagrams& batch) override { return queues_->post(batch); }
  Status post_receives(std::span<const transport::Receive> receives) override {
    return queues_->post_receives(receives);
  }

 private:
  // Where the connection manager stands.
  enum class Stage : std::uint8_t {
    kResolving,   // Until connect().
    kConnecting,  // The request has gone.
    kRepeating,   // It met a stale connection, and goes again once a new identifier has a route.
    kRequested,   // The peer waits for accept() or refuse().
    kAccepting,   // The reply has gone.
    kEstablished,
    kEnded,  // Refused, failed, or disconnected by the peer.
  };

  void handle(const Notice& notice, std::vector<transport::Event>& events) override;
  void lose_events(Error error, std::vector<transport::Event>& events) const override;

  // All the rest need the mutex. A result of nothing means that there is nothing to report.
  Result<std::optional<transport::EventKind>> advance(const Notice& notice);
  Status look_up(const Address& peer, const Address& local);
  Status learn_route();
  Status send_request();
  Status repeat_request();
  Status take_reply();
  [[nodiscard]] bool may_repeat(const Notice& refusal) const;
  [[nodiscard]] bool is_in_iwarp_handshake() const;
  [[nodiscard]] rdma_conn_param parameters(std::span<const std::byte> private_data) const;

  const Host host_;
  const FabricOptions fabric_;
  transport::QueuePairInfo info_{.id = new_endpoint_id()};

  mutable std::mutex mutex_;
  rdma_cm_id* cm_id_ = nullptr;                   // Null if a look-up could not start.
  std::atomic<Stage> stage_ = Stage::kResolving;  // It may be read without the mutex.
  bool is_disconnected_ = false;                  // By this end, at any stage.
  std::vector<std::byte> request_;                // The private data, in case it must be repeated.
  int repeats_ = 0;
  std::uint8_t fetches_served_by_peer_ = 0;

  // Each needs the one before it.
  std::shared_ptr<Device> device_;
  std::optional<Queues> queues_;
  std::optional<Transitions> transitions_;
};

}  // namespace weir::verbs
