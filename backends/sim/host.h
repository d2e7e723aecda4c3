#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/sim/device.h"
#include "backends/sim/network.h"
#include "backends/sim/runtime.h"
#include "core/transport/transport.h"

namespace weir::sim {

class Driver;
class Endpoint;

// One machine's kernel: its addresses and ports, its locked memory, and its event channel.
class Host final : public transport::Transport, private Interrupts {
 public:
  Host(Network& network, HostId id, const Device& device);
  ~Host() override;

  Result<std::unique_ptr<transport::Acceptor>> listen(const Address& local, int backlog,
                                                      bool only_ipv6 = false) override;
  Result<std::unique_ptr<transport::QueuePair>> resolve(const Address& peer,
                                                        const Address& local) override;
  std::optional<transport::Event> wait(transport::Time deadline) override;
  void interrupt() override;

  [[nodiscard]] HostId id() const { return id_; }
  [[nodiscard]] bool has_address(const Address& address) const;
  void add_address(const Address& address) { addresses_.push_back(address); }

  Runtime& runtime() { return runtime_; }
  Adapter& adapter() { return adapter_; }
  Device& device() { return device_; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] Resources resources() const;

  void kill();
  void fail_device();
  void refuse_registration(std::uint32_t after) { refusal_in_ = after; }

  // For the Network and this host's endpoints.
  void receive(const Message& message);
  void raise(transport::Event event);
  [[nodiscard]] Endpoint* find_endpoint(transport::EndpointId id) const;
  transport::EndpointId add_endpoint(Endpoint& endpoint);
  void add_queues(const Driver& driver, transport::EndpointId owner);
  void remove_endpoint(transport::EndpointId id, const Driver* driver);
  Result<std::unique_ptr<transport::Region>> allocate(transport::EndpointId owner,
                                                      std::size_t bytes, transport::Access access);
  Result<std::unique_ptr<transport::Region>> expose(transport::EndpointId owner,
                                                    std::span<std::byte> memory);

 private:
  class Acceptor;
  class Region;

  void on_completion_event(std::uint32_t cqn) override;
  void on_queue_pair_error(std::uint32_t qpn) override;
  void on_memory_written() override { runtime_.end_pauses(); }

  void receive_request(const Message& request);
  [[nodiscard]] bool can_bind(const Address& local) const;
  [[nodiscard]] bool is_taken(const Address& local, bool only_ipv6) const;
  [[nodiscard]] Result<Address> claim_port(const Address& local, bool only_ipv6 = false);
  [[nodiscard]] std::optional<Address> source_for(const Address& peer) const;
  Status check_lockable(std::size_t bytes);
  void close_acceptor(const Acceptor& acceptor);

  Network& network_;
  HostId id_;
  Device device_;
  Runtime runtime_;
  Adapter& adapter_;
  std::vector<Address> addresses_;
  bool has_failed_ = false;

  transport::EndpointId next_endpoint_ = 1;
  std::uint32_t ports_picked_ = 0;
  std::map<transport::EndpointId, Endpoint*> endpoints_;
  std::multimap<std::uint16_t, const Acceptor*> acceptors_;  // By port.
  std::unordered_map<std::uint32_t, transport::EndpointId> owners_by_cqn_;
  std::unordered_map<std::uint32_t, transport::EndpointId> owners_by_qpn_;

  Resources resources_;
  std::optional<std::uint32_t> refusal_in_;

  std::deque<transport::Event> events_;
  WaitList waiters_;
  bool interrupted_ = false;
};

}  // namespace weir::sim
