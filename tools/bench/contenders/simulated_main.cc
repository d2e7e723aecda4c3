// Both ends on the modeled adapter. Arguments: weir|floor TRIAL...
#include <cstring>

#include "backends/sim/rig.h"
#include "tools/bench/contenders/bare_end.h"
#include "tools/bench/contenders/program.h"
#include "tools/bench/harness/two_ends.h"
#include "tools/bench/harness/weir_end.h"
#include "tools/cli/simulated_pair.h"

namespace weir::bench {
namespace {

class SimulatedClock final : public Clock {
 public:
  SimulatedClock(sim::Simulation& simulation, sim::HostId host)
      : simulation_(simulation), host_(host) {}

  Duration now() override { return simulation_.runtime(host_).now(); }
  void sleep_for(Duration duration) override { simulation_.sleep_for(duration); }

 private:
  sim::Simulation& simulation_;
  sim::HostId host_;
};

// The region's first half is the ring, and the second is what is sent from. The copy into it takes
// no simulated time, and nor does the one out of the ring.
class ModelWire {
 public:
  ModelWire(sim::Rig& rig, sim::Rig::End& end, std::size_t ring_bytes)
      : end_(end), runtime_(rig.simulation().runtime(end.host())), ring_bytes_(ring_bytes) {
    end_.post_receives(BareLayout::kDepth);
  }

  void write(std::size_t offset, ConstBytes data, bool signalled) {
    const transport::WriteWithImm write{0, end_.remote(offset), 0, signalled};
    if (data.size() <= BareLayout::kInlineBytes) return end_.post(write, transport::Inline{data});
    const transport::LocalBuffer source =
        end_.local(ring_bytes_ + offset, static_cast<std::uint32_t>(data.size()));
    std::memcpy(source.data, data.data(), data.size());
    end_.post(write, source);
  }

  Reaped reap() {
    Reaped reaped;
    for (const transport::Completion& completion : end_.poll()) {
      ++(completion.kind == transport::CompletionKind::kRequest ? reaped.requests
                                                                : reaped.receives);
    }
    return reaped;
  }

  void repost() { end_.post_receives(BareLayout::kBatch); }
  [[nodiscard]] const std::byte* ring() const { return end_.memory().data(); }
  void idle() { runtime_.pause(); }

 private:
  sim::Rig::End& end_;
  transport::Runtime& runtime_;
  std::size_t ring_bytes_;
};

Figures run_floor(const Trial& trial) {
  const BareLayout layout(trial.bytes);
  sim::Rig rig({.sizes = {BareLayout::kDepth, BareLayout::kDepth, BareLayout::kInlineBytes},
                .memory_bytes = 2 * layout.ring_bytes()});
  BareEnd<ModelWire> leader({rig, rig.client(), layout.ring_bytes()}, layout);
  BareEnd<ModelWire> follower({rig, rig.server(), layout.ring_bytes()}, layout);
  leader.meet(follower);
  follower.meet(leader);

  Figures figures;
  SimulatedClock leaders(rig.simulation(), rig.client().host());
  SimulatedClock followers(rig.simulation(), rig.server().host());
  rig.run([&](sim::Rig::End&) { figures = lead(leader, leaders, trial); },
          [&](sim::Rig::End&) { follow(follower, followers, trial); });
  return figures;
}

Figures run_weir(const Trial& trial) {
  Figures figures;
  const auto leader = [&](Stack& stack, Socket& socket) {
    WeirEnd<Socket&> end(socket);
    StackClock clock(stack);
    figures = lead(end, clock, trial);
  };
  cli::run_pair({}, leader, [&](Stack& stack, Socket& socket) {
    WeirEnd<Socket&> end(socket);
    StackClock clock(stack);
    follow(end, clock, trial);
  });
  return figures;
}

Figures run(const std::vector<std::string>& arguments) {
  const bool is_floor = arguments.at(0) == "floor";
  Figures figures;
  for (const std::string& text : std::span(arguments).subspan(1)) {
    figures.merge((is_floor ? run_floor : run_weir)(Trial::parse(text)));
  }
  if (is_floor) {
    const sim::Profile::Cpu cpu = sim::Settings{}.profile.cpu;
    figures["copy_rate"] = 1e6 * cpu.copy_megabytes;
    figures["wake_up"] = static_cast<double>(cpu.wake) / 1000;
  }
  return figures;
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) { return weir::bench::run_contender(argc, argv, weir::bench::run); }
