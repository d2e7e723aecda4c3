#include "props/run/simulate.h"

#include <algorithm>
#include <chrono>
#include <deque>

#include "props/bypass/play.h"
#include "props/run/meeting.h"
#include "props/run/testbed.h"

namespace weir::props {
namespace {

using std::chrono::microseconds;

class Play {
 public:
  Play(const Scenario& scenario, const Narrator& narrator)
      : scenario_(scenario),
        testbed_(scenario.seed, scenario.adversity,
                 static_cast<std::uint16_t>(scenario.first_sequence), scenario.slow_set_up,
                 narrator),
        a_(add_machine(scenario.a)),
        b_(add_machine(scenario.b)),
        judge_(testbed_.monitor().findings(), "the run") {}
  Play(const Play&) = delete;
  Play& operator=(const Play&) = delete;
  ~Play() { testbed_.unwind(); }

  Run run() {
    for (const Connection& connection : scenario_.connections) {
      meetings_
          .emplace_back(testbed_, scenario_, static_cast<std::uint16_t>(meetings_.size()),
                        connection.route == Route::kBToA ? b_ : a_,
                        connection.route == Route::kAToB ? b_ : a_)
          .start();
    }
    schedule_fatal_fault();
    if (come_to_rest()) wind_down();
    return testbed_.result();
  }

 private:
  Machine& add_machine(const Host& host) {
    sim::Device device{host.max_queue_depth, host.max_inline_bytes, scenario_.iwarp};
    if (host.locked_memory_kib != 0) {
      device.locked_memory_bytes = std::size_t{host.locked_memory_kib} * 1024;
    }
    if (host.memory_kib != 0) device.memory_bytes = std::size_t{host.memory_kib} * 1024;
    device.flushes_exactly = !host.inexact_flush;
    device.purges_completions = !host.stale_completions;
    const Growth& growth = host.growth;
    return testbed_.add_machine(device, microseconds(host.spin_us),
                                {.first_send_bytes = growth.first_send_bytes,
                                 .first_receive_bytes = growth.first_receive_bytes,
                                 .most_bytes = growth.most_bytes,
                                 .most_intake_bytes = growth.most_intake_bytes,
                                 .intake_chunk_bytes = growth.intake_chunk_bytes,
                                 .quick = microseconds(growth.quick_us),
                                 .idle = microseconds(growth.idle_us)});
  }

  void schedule_fatal_fault() {
    const FatalFault& fault = scenario_.fatal;
    if (fault.kind == Blow::kNone) return;
    Machine& victim = fault.on_b ? b_ : a_;
    testbed_.simulation().at(microseconds(fault.at_us), [this, &victim] { strike(victim); });
  }

  void strike(Machine& victim) {
    sim::Simulation& simulation = testbed_.simulation();
    const FatalFault& fault = scenario_.fatal;
    const sim::HostId host = victim.id;
    const bool hits_connection = victim.view.holdings.queue_pairs != 0;
    switch (fault.kind) {
      case Blow::kKill:
        judge_.reach_if(hits_connection, Rare::kPeerKilled);
        return testbed_.kill(victim);
      case Blow::kDeviceFatal:
        judge_.reach_if(hits_connection, Rare::kDeviceFatal);
        judge_.tell("the device of {} fails", victim.view.name);
        testbed_.monitor().befall(victim.view, Fate::kDeviceFailed);
        simulation.fail_device(host);
        // Real devices report it more than once.
        return simulation.at(simulation.now() + microseconds(scenario_.seed % 16),
                             [&simulation, host] { simulation.fail_device(host); });
      case Blow::kLinkDown:
        judge_.reach_if(hits_connection, Rare::kLinkDown);
        judge_.tell("the link of {} goes down", victim.view.name);
        testbed_.monitor().befall(victim.view, Fate::kCutOff);
        simulation.set_link_up(host, false);
        if (fault.lasts_us == 0) return;
        return simulation.at(simulation.now() + microseconds(fault.lasts_us),
                             [&simulation, host] { simulation.set_link_up(host, true); });
      case Blow::kRefuseRegistration:
        return simulation.refuse_registration(host, fault.registrations);
      case Blow::kNone:
        return;
    }
  }

  bool come_to_rest() {
    if (!testbed_.run_to_rest()) return false;
    for (Meeting& meeting : meetings_) meeting.check_at_rest();
    return testbed_.is_sound();
  }

  // Each stage takes away one more reason to wait.
  void wind_down() {
    judge_.tell("the scripts can go no further, and adversity stops");
    testbed_.simulation().set_adversity({});
    for (const auto stage :
         {&Actor::read_to_end, &Actor::shut_output, &Actor::shut_input, &Actor::close}) {
      bool has_acted = false;
      for (Meeting& meeting : meetings_) {
        has_acted |= (meeting.connector().*stage)();
        has_acted |= (meeting.acceptor().*stage)();
        if (stage == &Actor::close) has_acted |= meeting.close_listener();
      }
      if (has_acted && !come_to_rest()) return;
    }

    // A drain may rightly wait for ever for a peer that is cut off or reads no more.
    const bool is_any_open = std::ranges::any_of(meetings_, [](Meeting& meeting) {
      return meeting.connector().is_open() || meeting.acceptor().is_open();
    });
    if (!is_any_open) testbed_.monitor().check_nothing_held();
  }

  const Scenario& scenario_;
  Testbed testbed_;
  Machine& a_;
  Machine& b_;
  Judge judge_;
  std::deque<Meeting> meetings_;
};

}  // namespace

Run simulate(const Scenario& scenario, const Narrator& narrator) {
  if (scenario.bypass.is_on) return simulate_bypass(scenario, narrator);
  return Play(scenario, narrator).run();
}

}  // namespace weir::props
