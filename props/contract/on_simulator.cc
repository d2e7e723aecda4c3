// Runs the contract on the modeled adapter.
#include <gtest/gtest.h>

#include <array>

#include "backends/sim/simulation.h"
#include "props/contract/testbed.h"

namespace weir::contract {
namespace {

constexpr std::uint64_t kAdversarialSeeds = 12;

struct Variant {
  sim::Settings settings{};
  sim::Device device{};
  bool ipv6 = false;
};

class SimulatedHosts final : public Testbed {
 public:
  explicit SimulatedHosts(const Variant& variant)
      : simulation_(variant.settings),
        is_adversarial_(variant.settings.adversity != sim::Adversity{}) {
    for (std::size_t i = 0; i < hosts_.size(); ++i) {
      const std::string ip = (variant.ipv6 ? "2001:db8::" : "192.0.2.") + std::to_string(i + 1);
      hosts_[i] = simulation_.add_host(ip, variant.device);
      addresses_[i] = Address::parse(variant.ipv6 ? "[" + ip + "]:0" : ip + ":0").value();
    }
  }

  // The model also judges the suite, and the backend's teardown.
  ~SimulatedHosts() override {
    EXPECT_EQ(simulation_.violations(), std::vector<std::string>{});
    for (const sim::HostId host : hosts_) {
      EXPECT_EQ(simulation_.resources(host).regions, 0);
      EXPECT_EQ(simulation_.resources(host).queue_bytes, 0);
      EXPECT_EQ(simulation_.resources(host).memory_bytes, 0);
      EXPECT_EQ(simulation_.resources(host).acceptors, 0);
    }
  }

  transport::Transport& transport(Side side) override { return simulation_.transport(host(side)); }
  transport::Runtime& runtime(Side side) override { return simulation_.runtime(host(side)); }
  Address address(Side side) const override { return addresses_[static_cast<std::size_t>(side)]; }

  void limit_locked_memory(Side side, std::size_t bytes) override {
    simulation_.set_locked_memory_limit(host(side), bytes);
  }

  bool may_lose_packets() const override { return is_adversarial_; }

 private:
  sim::HostId host(Side side) const { return hosts_[static_cast<std::size_t>(side)]; }

  sim::Simulation simulation_;
  bool is_adversarial_;
  std::array<sim::HostId, 2> hosts_{};
  std::array<Address, 2> addresses_;
};

Backend backend(std::string name, const Variant& variant) {
  return {std::move(name), [variant] { return std::make_unique<SimulatedHosts>(variant); }};
}

}  // namespace

std::vector<Backend> backends() {
  std::vector<Backend> all{
      backend("timed", {}),
      backend("ipv6", {.ipv6 = true}),
      backend("iwarp", {.device = {.is_iwarp = true}}),
      backend("software_flush",
              {.device = {.flushes_exactly = false, .purges_completions = false}}),
      backend("small_device", {.device = {.max_queue_depth = 16, .max_inline_bytes = 0}}),
  };
  for (std::uint64_t seed = 1; seed <= kAdversarialSeeds; ++seed) {
    all.push_back(backend("adversarial_" + std::to_string(seed),
                          {.settings = {.seed = seed, .adversity = sim::Adversity::draw(seed)}}));
  }
  return all;
}

}  // namespace weir::contract
