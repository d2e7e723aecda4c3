#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/sim/device.h"
#include "backends/sim/event_channel.h"
#include "backends/sim/network.h"
#include "backends/sim/runtime.h"
#include "core/transport/transport.h"
#include "core/transport/verbs_queue_pair.h"

namespace weir::sim {

class CompletionRing;
class Driver;
class Endpoint;

// One machine's kernel: its addresses and ports, its locked memory, and its event channels.
class Host final : public transport::Transport, public transport::Device, private Interrupts {
 public:
  Host(Network& network, HostId id, const sim::Device& device);
  ~Host() override;

  Result<std::unique_ptr<transport::Acceptor>> listen(const Address& local, bool only_ipv6,
                                                      const FabricOptions& fabric) override;
  Result<std::unique_ptr<transport::QueuePair>> resolve(const Address& peer, const Address& local,
                                                        const FabricOptions& fabric) override;
  transport::EventSource& connection_events() override { return connection_events_; }
  transport::EventSource& completion_events() override { return completion_events_; }

  [[nodiscard]] transport::DeviceLimits limits() const override;
  Result<std::unique_ptr<transport::CompletionQueue>> create_completion_queue(
      std::uint32_t capacity) override;

  [[nodiscard]] HostId id() const { return id_; }
  [[nodiscard]] bool has_address(const Address& address) const;
  void add_address(const Address& address) { addresses_.push_back(address); }

  Runtime& runtime() { return runtime_; }
  Adapter& adapter() { return adapter_; }
  sim::Device& device() { return device_; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] Resources resources() const;

  void kill();
  void fail_device();
  void fail_queue_pairs();
  void refuse_registration(std::uint32_t after) { refusal_in_ = after; }

  // For the Network and this host's endpoints.
  void await_commands(const char* stage, std::uint32_t count = 1);
  void receive(const Message& message);
  void raise(transport::Event event);
  [[nodiscard]] Endpoint* find_endpoint(transport::EndpointId id) const;
  transport::EndpointId add_endpoint(Endpoint& endpoint);
  // Null for a queue of another host.
  [[nodiscard]] CompletionRing* find_ring(const transport::CompletionQueue& queue) const;
  // Returns the number that the program knows the queue pair by.
  std::uint32_t add_queues(const Driver& driver, transport::EndpointId owner,
                           transport::Service service);
  void remove_endpoint(transport::EndpointId id, const Driver* driver);
  Result<std::unique_ptr<transport::Region>> allocate(transport::EndpointId owner,
                                                      std::size_t bytes, transport::Access access);
  Result<std::unique_ptr<transport::Region>> expose(transport::EndpointId owner,
                                                    std::span<std::byte> memory);

 private:
  class Acceptor;
  class CompletionQueue;
  class Region;

  void on_completion_event(std::uint32_t cqn) override;
  void on_queue_pair_error(std::uint32_t qpn) override;
  void on_completion_queue_error(std::uint32_t cqn) override;
  void on_memory_written() override { runtime_.end_pauses(); }

  void on_read(transport::Event& event);
  [[nodiscard]] const Acceptor* find_acceptor(const Address& destination) const;
  void receive_request(const Message& request);
  [[nodiscard]] bool can_bind(const Address& local) const;
  [[nodiscard]] bool is_taken(const Address& local, bool only_ipv6) const;
  [[nodiscard]] Result<Address> claim_port(const Address& local, bool only_ipv6 = false);
  [[nodiscard]] std::optional<Address> source_for(const Address& peer) const;
  void await_registration(const char* stage, std::size_t bytes, Picoseconds each_page);
  Status pin(std::size_t bytes);
  void close_acceptor(const Acceptor& acceptor);

  Network& network_;
  HostId id_;
  sim::Device device_;
  Runtime runtime_;
  Adapter& adapter_;
  std::vector<Address> addresses_;
  bool has_failed_ = false;

  transport::EndpointId next_endpoint_ = 1;
  std::uint32_t ports_picked_ = 0;
  std::map<transport::EndpointId, Endpoint*> endpoints_;
  std::multimap<std::uint16_t, const Acceptor*> acceptors_;      // By port.
  std::map<std::uint32_t, CompletionQueue*> completion_queues_;  // By number.
  std::unordered_map<std::uint32_t, transport::EndpointId> owners_by_qpn_;
  std::vector<std::uint32_t> freed_numbers_;  // Unless the device purges completions.

  Resources resources_;
  std::optional<std::uint32_t> refusal_in_;

  EventChannel connection_events_;
  EventChannel completion_events_;
};

}  // namespace weir::sim
