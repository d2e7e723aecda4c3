#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "backends/verbs/device.h"
#include "backends/verbs/endpoint.h"
#include "backends/verbs/handles.h"
#include "backends/verbs/queues.h"
#include "core/transport/queue_pair.h"

namespace weir::verbs {

// One connection's set-up and teardown. Its queues are on Weir's own device context, which
// librdmacm does not know, so it moves them through their states itself, with the attributes that
// rdma_init_qp_attr gives. That also lets the connection manager introduce UC and UD queue pairs,
// which it takes for RC ones.
class QueuePair final : public transport::QueuePair {
 public:
  enum class Role : std::uint8_t { kConnector, kAcceptor };

  // Call it with the mutex held, and destroy it without.
  QueuePair(Endpoints& all, transport::EndpointId id, Handle<rdma_cm_id> cm_id, Role role,
            PostPath path);
  ~QueuePair() override;

  transport::EndpointId id() const override { return endpoint_.id(); }
  transport::DeviceLimits limits() const override { return device_->limits(); }
  Address local_address() const override { return local_; }
  Address peer_address() const override { return peer_; }

  Result<transport::QueueSizes> create(transport::QueueSizes wanted,
                                       transport::Service service) override;
  Result<std::unique_ptr<transport::Region>> allocate(std::size_t bytes,
                                                      transport::Access access) override;
  Result<std::unique_ptr<transport::Region>> expose(std::span<std::byte> memory) override;
  Status connect(std::span<const std::byte> private_data) override;
  Status accept(std::span<const std::byte> private_data) override;
  void refuse(std::span<const std::byte> private_data) override;
  void disconnect() override;
  Result<transport::Destination> peer_destination() const override;

  Status post(const transport::Batch& batch) override { return queues_->post(batch); }
  Status post(const transport::ReliableBatch& batch) override { return queues_->post(batch); }
  Status post(const transport::Datagrams& batch) override { return queues_->post(batch); }
  Status post_receives(std::span<const transport::Receive> receives) override {
    return queues_->post_receives(receives);
  }
  Result<std::size_t> poll(std::span<transport::Completion> completions) override {
    return queues_->poll(completions);
  }
  Status arm() override { return queues_->arm(); }

  // The transport calls these with the mutex held, as the connection manager's events arrive.
  void on_route_known(std::shared_ptr<Device> device);
  void on_offer(std::uint8_t fetches_served) { fetches_served_by_peer_ = fetches_served; }
  Status on_reply();
  void on_established();

 private:
  [[nodiscard]] rdma_conn_param parameters(std::span<const std::byte> private_data) const;
  Status move_to(ibv_qp_state state);
  Status make_ready_to_send();
  Status learn_destination(ibv_qp_attr& path);

  Endpoint endpoint_;
  PostPath path_;
  bool owes_answer_;  // To a connection request.
  bool disconnected_ = false;
  std::uint8_t fetches_served_by_peer_ = 0;
  Address local_;
  Address peer_;
  std::shared_ptr<Device> device_;
  std::optional<Queues> queues_;
  Handle<ibv_ah> route_;  // Of destination_. It goes before the domain, which is in queues_.
  transport::Destination destination_;
};

}  // namespace weir::verbs
