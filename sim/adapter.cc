#include "sim/adapter.h"

#include <stdexcept>
#include <string>
#include <vector>

#include "sim/completion_writer.h"
#include "sim/contexts.h"
#include "sim/doorbell.h"
#include "sim/link.h"
#include "sim/pcie.h"
#include "sim/receive_engine.h"
#include "sim/send_engine.h"

namespace weir::sim {
namespace {

// The stages wired together, and the firmware that manages their contexts.
class Card final : public sc_core::sc_module, public Adapter {
 public:
  Card(const sc_core::sc_module_name& name, Environment& environment, Link& link, HostId host,
       bool is_iwarp, Interrupts& interrupts)
      : sc_module(name),
        contexts_{host, is_iwarp, interrupts},
        pcie_("pcie", environment, contexts_),
        completions_("completion_writer", environment, contexts_, pcie_),
        send_engine_("send_engine", environment, contexts_, pcie_, completions_, link),
        receive_engine_("receive_engine", environment, contexts_, pcie_, completions_, send_engine_,
                        link),
        doorbell_("doorbell", environment, contexts_, pcie_, send_engine_) {
    link.attach(receive_engine_);
  }

  std::uint32_t register_memory(std::span<std::byte> bytes, std::uint32_t domain,
                                HostMemory::Use allowed) override {
    return contexts_.memory.add(bytes, domain, allowed);
  }

  void deregister_memory(std::uint32_t key) override {
    pcie_.land_all();
    contexts_.memory.remove(key);
  }

  std::uint32_t create_completion_queue(mlx5::Ring ring,
                                        const mlx5::CompletionQueueRecord* record) override {
    const std::uint32_t cqn = contexts_.completion_queues.next_number();
    contexts_.completion_queues.add() = {ring, record};
    return cqn;
  }

  void destroy_completion_queue(std::uint32_t cqn) override {
    pcie_.land_all();
    contexts_.completion_queues.remove(cqn);
  }

  std::uint32_t create_queue_pair(const QueuePairLayout& layout) override {
    const std::uint32_t qpn = contexts_.queue_pairs.next_number();
    QueuePairContext& qp = contexts_.queue_pairs.add();
    qp.number = qpn;
    qp.layout = layout;
    qp.responder.atomics.resize(layout.fetch_depth);
    return qpn;
  }

  void connect_queue_pair(std::uint32_t qpn, const Route& route) override {
    QueuePairContext& qp = *contexts_.queue_pairs.find(qpn);
    if (qp.state != QueuePairContext::State::kInitial) return;
    qp.state = QueuePairContext::State::kReady;
    qp.route = route;
    Requester& requester = qp.requester;
    requester.acked_psn = requester.next_psn = requester.sent_psn = requester.end_psn =
        route.send_psn;
    qp.responder.expected_psn = route.receive_psn;
  }

  void fail_queue_pair(std::uint32_t qpn) override {
    completions_.write_all();
    pcie_.land_all();
    QueuePairContext& qp = *contexts_.queue_pairs.find(qpn);
    qp.responder.owes_refusal = false;
    completions_.fail(qp);
  }

  void destroy_queue_pair(std::uint32_t qpn) override {
    pcie_.land_all();
    contexts_.queue_pairs.remove(qpn);
  }

  [[nodiscard]] bool has_failed(std::uint32_t qpn) const override {
    return contexts_.queue_pairs.find(qpn)->state == QueuePairContext::State::kError;
  }

  [[nodiscard]] bool is_drained(std::uint32_t qpn) const override {
    const QueuePairContext& qp = *contexts_.queue_pairs.find(qpn);
    return qp.requester.requests.empty() && qp.requester.fetched == qp.layout.record->send_blocks;
  }

  void write_send_register(std::span<const std::byte> bytes, RequestTag request) override {
    doorbell_.write(bytes, request);
  }

  void write_arm_register(const mlx5::ArmDoorbell& doorbell) override {
    completions_.arm(doorbell);
  }

  void announce_payloads() override { pcie_.announce_payloads(); }

  [[nodiscard]] const Counters& counters() const override { return contexts_.counters; }

 private:
  Contexts contexts_;
  Pcie pcie_;
  CompletionWriter completions_;
  SendEngine send_engine_;
  ReceiveEngine receive_engine_;
  Doorbell doorbell_;
};

}  // namespace

struct Fabric::Parts {
  explicit Parts(Environment& environment) : environment(environment), link("link", environment) {}

  Environment& environment;
  Link link;
  std::vector<std::unique_ptr<Card>> cards;
};

Fabric::Fabric(Environment& environment) : parts_(std::make_unique<Parts>(environment)) {
  const std::uint32_t mtu = environment.profile().link.mtu_bytes;
  if (!std::has_single_bit(mtu) || mtu < 256 || mtu > kLargestMtuBytes) {
    throw std::invalid_argument("the profile's MTU must be 256, 512, 1024, 2048 or 4096");
  }
}

Fabric::~Fabric() = default;

Adapter& Fabric::add_adapter(Interrupts& interrupts, bool is_iwarp) {
  const auto host = static_cast<HostId>(parts_->cards.size());
  const std::string name = "adapter" + std::to_string(host);
  return *parts_->cards.emplace_back(std::make_unique<Card>(
      name.c_str(), parts_->environment, parts_->link, host, is_iwarp, interrupts));
}

void Fabric::set_link_up(HostId host, bool up) { parts_->link.set_up(host, up); }

void Fabric::set_partitioned(HostId a, HostId b, bool partitioned) {
  parts_->link.set_partitioned(a, b, partitioned);
}

bool Fabric::connects(HostId a, HostId b) const { return parts_->link.connects(a, b); }

}  // namespace weir::sim
