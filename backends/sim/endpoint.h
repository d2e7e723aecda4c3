#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "backends/sim/driver.h"
#include "backends/sim/host.h"
#include "backends/sim/network.h"
#include "core/transport/queue_pair.h"

namespace weir::sim {

// One end of a connection: the connection manager's state machine, around a Driver.
class Endpoint final : public transport::QueuePair {
 public:
  Endpoint(Network& network, Host& host, const Address& local, const Address& peer);
  ~Endpoint() override;

  [[nodiscard]] transport::EndpointId id() const override { return id_; }
  [[nodiscard]] transport::DeviceLimits limits() const override;
  [[nodiscard]] Address local_address() const override { return local_; }
  [[nodiscard]] Address peer_address() const override { return peer_; }

  Result<transport::QueueSizes> create(transport::QueueSizes wanted,
                                       transport::Service service) override;
  Result<std::unique_ptr<transport::Region>> allocate(std::size_t bytes,
                                                      transport::Access access) override;
  Result<std::unique_ptr<transport::Region>> expose(std::span<std::byte> memory) override;
  Status connect(std::span<const std::byte> private_data) override;
  Status accept(std::span<const std::byte> private_data) override;
  void refuse(std::span<const std::byte> private_data) override;
  void disconnect() override;

  Status post(const transport::Batch& batch) override;
  Status post(const transport::ReliableBatch& batch) override;
  Status post(const transport::Datagrams& batch) override;
  [[nodiscard]] Result<transport::Destination> peer_destination() const override;
  Status post_receives(std::span<const transport::Receive> receives) override;
  Result<std::size_t> poll(std::span<transport::Completion> completions) override;
  Status arm() override;

  [[nodiscard]] Driver& driver() { return driver_.value(); }

  // For the Host.
  void resolve(std::optional<HostId> route);
  void receive(const Message& message);
  void on_event_taken() { driver_->on_event_taken(); }

 private:
  enum class State : std::uint8_t {
    kIdle,
    kResolved,
    kConnecting,
    kRequested,
    kAccepting,
    kEstablished,
    kDisconnecting,
    kClosed,
  };

  Status offer(State from, State to, Message::Kind kind, std::span<const std::byte> private_data);
  template <typename Batch>
  Status post_if(bool is_supported, const Batch& batch);
  void learn_peer(const Message& message);
  void start_queue_pair();
  void send(Message message);
  void fail(const Error& error, const Message& cause = {});

  // Calls `action` with this endpoint then, if it still exists and is in the same state.
  template <typename Action>
  void unless_changed_by(Picoseconds time, Action action);

  Network& network_;
  Host& host_;
  transport::EndpointId id_;
  Address local_;
  Address peer_;
  State state_ = State::kIdle;
  transport::EndpointId peer_id_ = 0;
  Route route_{};
  mutable Driver::AddressHandle address_handle_;  // A Destination points at it, and not as const.
  Picoseconds last_arrival_ = 0;                  // Its messages stay in order.
  transport::Service service_ = transport::Service::kReliable;
  std::uint32_t fetch_depth_ = 0;
  std::optional<Driver> driver_;
};

}  // namespace weir::sim
