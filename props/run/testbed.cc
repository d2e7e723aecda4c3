#include "props/run/testbed.h"

#include <chrono>
#include <utility>

#include "props/checkers/watched_runtime.h"
#include "props/checkers/watched_transport.h"

namespace weir::props {
namespace {

// Of simulated time, and past every timer of Weir's.
constexpr Duration kPatience = std::chrono::hours(1);
constexpr Duration kPatienceUnderAdversity = std::chrono::minutes(10);

std::string stamp(transport::Time time) {
  return fmt::format("{:>10}.{:03} us  ", time.count() / 1000, time.count() % 1000);
}

sim::Profile profile_with(bool slow_set_up) {
  sim::Profile profile;
  if (!slow_set_up) profile.firmware = {};
  return profile;
}

std::string name_of_host(std::size_t number) { return {static_cast<char>('a' + number)}; }

}  // namespace

Machine::Machine(sim::Simulation& simulation, sim::HostId id, Monitor::Host& view, Address address,
                 sockets::Tuning tuning)
    : id(id),
      address(address),
      view(view),
      runtime(simulation.runtime(id)),
      watched_runtime(watch(runtime, view)),
      transport(watch(simulation.transport(id), view)),
      progress(*transport, *watched_runtime, tuning),
      stack(progress) {}

Testbed::Testbed(std::uint64_t seed, const sim::Adversity& adversity, std::uint16_t first_sequence,
                 bool slow_set_up, Narrator narrator)
    : narrator_(std::move(narrator)),
      first_sequence_(first_sequence),
      monitor_([this] { return simulation_.now(); }, first_sequence),
      simulation_({.seed = seed,
                   .adversity = adversity,
                   .profile = profile_with(slow_set_up),
                   .observer = make_observer()}) {
  // A task may then lose its CPU many times in one call.
  if (adversity.preempt_task != 0) monitor_.set_time_out_slack(std::chrono::seconds(1));
  if (!narrator_) return;
  monitor_.findings().narrator = [this](std::string_view line) {
    narrator_(stamp(simulation_.now()).append(line));
  };
}

sim::Observer Testbed::make_observer() {
  sim::Observer observer;
  observer.not_ready = [this](const sim::NotReady& message) {
    monitor_.message_not_ready(message.immediate, message.payload);
  };
  if (narrator_) {
    observer.log = [this](transport::Time time, sim::HostId host, std::string_view text) {
      if (!monitor_.findings().narrator) return;
      narrator_(fmt::format("{}{} hardware: {}", stamp(time), name_of_host(host), text));
    };
  }
  return observer;
}

Machine& Testbed::add_machine(const sim::Device& device, Duration spin,
                              const sockets::BufferPolicy& buffers) {
  const std::string ip = fmt::format("192.0.2.{}", machines_.size() + 1);
  const IntakeLimits limits{buffers.most_intake_bytes, buffers.intake_chunk_bytes,
                            device.memory_bytes / 16};
  return machines_.emplace_back(
      simulation_, simulation_.add_host(ip, device),
      monitor_.add_host(name_of_host(machines_.size()), limits), Address::parse(ip + ":0").value(),
      sockets::Tuning{.spin = spin, .first_sequence = first_sequence_, .buffers = buffers});
}

bool Testbed::run_to_rest() {
  Judge judge(monitor_.findings(), "the run");
  bool is_at_rest = simulation_.settle(kPatienceUnderAdversity);
  if (!is_at_rest && is_sound()) {
    judge.tell("adversity stops");
    simulation_.set_adversity({});
    is_at_rest = simulation_.settle(kPatience);
  }
  for (const std::string& violation : simulation_.violations()) {
    judge.require(simulation_.counters().cq_overruns == 0, Invariant::kCompletionQueueRoom, "{}",
                  violation);
    judge.require(false, Invariant::kTransportContract, "{}", violation);
  }
  judge.require(is_at_rest, Invariant::kLiveness,
                "it is still busy an hour after the faults stopped");
  judge.tell("everything is at rest");
  monitor_.check_at_rest();
  return is_sound();
}

void Testbed::kill(Machine& machine) {
  Judge(monitor_.findings(), machine.view.name).tell("is killed");
  monitor_.befall(machine.view, Fate::kKilled);
  simulation_.kill(machine.id);
}

void Testbed::exit(Machine& machine) {
  if (!machine.is_alive()) return;
  Judge judge(monitor_.findings(), machine.view.name);
  judge.tell("begins to exit");
  monitor_.exit(machine.view);
  const std::uint64_t given_up = machine.progress.finish();
  judge.tell("has exited, and gave up {} bytes", given_up);
  Monitor::exited(machine.view, given_up);
  simulation_.kill(machine.id);
}

Run Testbed::result() {
  Findings findings = monitor_.findings();
  monitor_.findings().narrator = nullptr;  // Teardown is no part of the story.
  const sim::Counters counters = simulation_.counters();
  findings.reach(Rare::kInlineWrapsQueue, counters.inline_wraps);
  findings.reach(Rare::kReceiverNotReady, counters.rnr_naks + counters.false_rnr_naks);
  findings.reach(Rare::kRetransmission, counters.retransmissions);
  return {std::move(findings.violation), findings.rare, monitor_.work_requests(),
          simulation_.digest()};
}

}  // namespace weir::props
