#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "backends/sim/driver.h"
#include "backends/sim/host.h"
#include "backends/sim/network.h"
#include "core/transport/path.h"
#include "core/transport/verbs_queue_pair.h"

namespace weir::sim {

// One end of a connection: the connection manager's state machine, around a Driver.
class Endpoint final : public transport::VerbsQueuePair, public transport::Path {
 public:
  static constexpr std::uint32_t kCommandsToStart = 2;  // To RTR, and to RTS.

  Endpoint(Network& network, Host& host, const Address& local, const Address& peer);
  ~Endpoint() override;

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
  void disconnect() override;
  void confirm_established() override;
  bool start_orderly_close() override;

  [[nodiscard]] transport::Gid local_gid() const override;
  [[nodiscard]] transport::Gid peer_gid() const override;
  [[nodiscard]] Result<std::uint32_t> peer_number() const override { return peer_number_; }

  Status post(const transport::Batch& batch) override;
  Status post(const transport::ReliableBatch& batch) override;
  Status post(const transport::Datagrams& batch) override;
  [[nodiscard]] Result<transport::Destination> peer_destination() const override;
  Status post_receives(std::span<const transport::Receive> receives) override;

  [[nodiscard]] Driver& driver() { return driver_.value(); }

  // For the Host.
  void resolve(std::optional<HostId> route);
  void receive(const Message& message);
  void set_fabric(const FabricOptions& fabric);
  void disconnect_at_once();  // The kernel's own doing, which takes no task's time.
  void fail_queue_pair();
  [[nodiscard]] bool is_connector() const { return is_connector_; }

 private:
  enum class State : std::uint8_t {
    kIdle,
    kResolved,
    kConnecting,
    kRequested,
    kAccepting,
    kEstablished,
    kDraining,  // An orderly close waits for the send queue.
    kDisconnecting,
    kClosed,
  };

  Status offer(State from, State to, Message::Kind kind, std::span<const std::byte> private_data);
  template <typename Batch>
  Status post_if(bool is_supported, const Batch& batch);
  void learn_peer(const Message& message);
  void start_queue_pair();
  void close_once_drained(Picoseconds wait);
  void send(Message message, Picoseconds delay = 0);
  void fail(const Error& error, const Message& cause = {});

  // Calls `action` with this endpoint then, if it still exists and is in the same state.
  template <typename Action>
  void unless_changed_by(Picoseconds time, Action action);

  Network& network_;
  Host& host_;
  transport::QueuePairInfo info_;
  bool is_connector_ = false;
  State state_ = State::kIdle;
  transport::EndpointId peer_id_ = 0;
  std::uint32_t peer_number_ = 0;  // As the peer's program knows it.
  Route route_{};
  mutable Driver::AddressHandle address_handle_;  // A Destination points at it, and not as const.
  Picoseconds last_arrival_ = 0;                  // Its messages stay in order.
  transport::Service service_ = transport::Service::kReliable;
  std::uint32_t fetch_depth_ = 0;
  std::optional<Driver> driver_;
};

}  // namespace weir::sim
