#include "props/bypass/play.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <string>

#include "core/bypass/rdma_wire.h"
#include "props/bypass/end.h"
#include "props/scenario/fields.h"

namespace weir::props {
namespace {

using namespace std::chrono_literals;
using std::chrono::microseconds;
using transport::Time;

// Connections to different services share their connector's port.
constexpr std::uint16_t kConnectorPort = 20000;
constexpr std::uint16_t kFirstService = 80;

sim::Settings settings_of(const Scenario& scenario, sim::Observer observer) {
  sim::Settings settings{
      .seed = scenario.seed, .adversity = scenario.adversity, .observer = std::move(observer)};
  if (!scenario.slow_set_up) settings.profile.firmware = {};
  return settings;
}

class Play {
 public:
  Play(const Scenario& scenario, const Narrator& narrator)
      : scenario_(scenario),
        narrator_(narrator),
        judge_(findings_, "the run"),
        simulation_(settings_of(scenario, observer())),
        a_(simulation_, "a", "192.0.2.1", device_of(scenario.a), 1),
        b_(simulation_, "b", "192.0.2.2", device_of(scenario.b), scenario.bypass.wrong_key ? 2 : 1),
        stranger_(simulation_.add_host("192.0.2.3")),
        world_{scenario, [this] { on_call(); }} {
    if (narrator) findings_.narrator = [this](std::string_view line) { tell(line); };
    world_.is_calm = scenario.adversity == sim::Adversity{};
    for (const Host* host : {&scenario.a, &scenario.b}) {
      world_.may_lack_bypass |=
          scenario.iwarp || host->locked_memory_kib != 0 || host->max_queue_depth < 32;
    }
  }
  Play(const Play&) = delete;
  Play& operator=(const Play&) = delete;

  // Links and searches go before their finders.
  ~Play() {
    findings_.narrator = nullptr;
    a_.is_killed = b_.is_killed = true;
    world_.is_winding_down = true;
    simulation_.unwind();
    a_.release_everything();
    b_.release_everything();
  }

  Run run() {
    for (const Connection& connection : scenario_.connections) open(connection);
    a_.start();
    b_.start();
    schedule_incidents();
    if (come_to_rest()) wind_down();
    return {findings_.violation, findings_.rare, simulation_.counters().work_requests,
            simulation_.digest()};
  }

 private:
  void tell(std::string_view line) const {
    const Time time = simulation_.now();
    narrator_(fmt::format("{:>10}.{:03} us  {}", time / 1us, time.count() % 1000, line));
  }

  sim::Observer observer() {
    sim::Observer observer;
    observer.not_ready = [this](const sim::NotReady& /*message*/) {
      judge_.require(false, Invariant::kDataFindsReceive, "a message found no receive");
    };
    if (!narrator_) return observer;
    observer.log = [this](Time /*time*/, sim::HostId host, std::string_view text) {
      judge_.tell("{} hardware: {}", static_cast<char>('a' + host), text);
    };
    return observer;
  }

  [[nodiscard]] sim::Device device_of(const Host& host) const {
    sim::Device device{host.max_queue_depth, host.max_inline_bytes, scenario_.iwarp};
    if (host.locked_memory_kib != 0) {
      device.locked_memory_bytes = std::size_t{host.locked_memory_kib} * 1024;
    }
    device.flushes_exactly = !host.inexact_flush;
    device.purges_completions = !host.stale_completions;
    return device;
  }

  void open(const Connection& connection) {
    const std::size_t number = ends_.size() / 2;
    BypassProcess& from = connection.route == Route::kBToA ? b_ : a_;
    BypassProcess& to = connection.route == Route::kAToB ? b_ : a_;
    const Address client = from.address.with_port(kConnectorPort);
    const Address server = to.address.with_port(static_cast<std::uint16_t>(kFirstService + number));
    Neighbourhood* const place =
        scenario_.bypass.shared_memory ? &neighbourhoods_.emplace_back() : nullptr;
    const auto add = [&](BypassProcess& process, const End& end,
                         bypass::Terms terms) -> BypassEnd& {
      terms.sizes = {end.send_buffer_bytes, end.receive_buffer_bytes, end.send_queue_size,
                     end.receive_queue_size, end.inline_bytes};
      terms.timeout = 2s;
      const char* role = terms.role == bypass::Role::kConnector ? "connector" : "acceptor";
      processes_.push_back(&process);
      return ends_.emplace_back(world_, process, end, terms, place, ends_.size(),
                                Judge(findings_, fmt::format("{} {}", role, number)));
    };
    BypassEnd& connector =
        add(from, connection.connector, {bypass::Role::kConnector, client, server});
    BypassEnd& acceptor = add(to, connection.acceptor, {bypass::Role::kAcceptor, server, client});
    connector.connect(acceptor);
    acceptor.connect(connector);
    connector.start(microseconds(connection.start_us));
    acceptor.start(microseconds(connection.start_us));
  }

  void on_call() {
    ++calls_;
    if (!world_.is_winding_down) schedule_incidents();
  }

  void schedule_incidents() {
    for (const Incident& incident : scenario_.bypass.incidents) {
      if (incident.at_call != calls_) continue;
      simulation_.at(simulation_.now() + microseconds(incident.after_us),
                     [this, &incident] { strike(incident); });
    }
  }

  void strike(const Incident& incident) {
    if (world_.is_winding_down) return;
    BypassProcess& victim = incident.on_b ? b_ : a_;
    const Duration length = microseconds(incident.lasts_us);
    const Time end = simulation_.now() + length;
    judge_.tell("{} befalls {} for {} us", kMishapNames[static_cast<std::size_t>(incident.kind)],
                victim.name, incident.lasts_us);
    world_.is_calm &= incident.kind == Mishap::kStranger || incident.kind == Mishap::kSquatter;
    switch (incident.kind) {
      case Mishap::kDepart:
        return for_each_end_of(victim, &BypassEnd::depart);
      case Mishap::kStop:
        world_.stopped += length;
        world_.obstructed += length;
        return victim.runtime.stop_until(end);
      case Mishap::kKill:
        if (std::exchange(victim.is_killed, true)) return;
        simulation_.kill(victim.id);
        return for_each_end_of(victim, &BypassEnd::on_killed);
      case Mishap::kFailQueuePairs:
        world_.failed_at = std::min(world_.failed_at, simulation_.now());
        return simulation_.fail_queue_pairs(victim.id);
      case Mishap::kOutage:
        world_.tcp_down_until = std::max(world_.tcp_down_until, end);
        [[fallthrough]];
      case Mishap::kRdmaOutage:
        world_.obstructed += length;
        world_.has_had_long_outage |= length >= 30s;
        ++outages_;
        simulation_.set_partitioned(a_.id, b_.id, true);
        return simulation_.at(end, [this] {
          if (--outages_ == 0) simulation_.set_partitioned(a_.id, b_.id, false);
        });
      case Mishap::kSquatter:
        return squat(victim, end);
      case Mishap::kStranger:
        return simulation_.spawn(stranger_, "stranger", [this, &victim] { pester(victim); });
    }
  }

  void for_each_end_of(const BypassProcess& process, void (BypassEnd::*action)()) {
    for (std::size_t i = 0; i < ends_.size(); ++i) {
      if (processes_[i] == &process) (ends_[i].*action)();
    }
  }

  void squat(BypassProcess& victim, Time end) {
    auto port = simulation_.transport(victim.id).listen(victim.address.with_port(kConnectorPort));
    if (!port) return;
    world_.may_lack_bypass = true;
    simulation_.at(end,
                   [&squatter = squatters_.emplace_back(std::move(*port))] { squatter.reset(); });
  }

  // Its dials are well formed, but it has no key.
  void pester(const BypassProcess& victim) {
    if (std::exchange(is_stranger_busy_, true)) return;
    transport::Transport& transport = simulation_.transport(stranger_);
    transport::EventReader events(simulation_.runtime(stranger_).make_selector().value(),
                                  {&transport.connection_events()});
    for (const auto kind :
         {bypass::wire::Greeting::Kind::kDial, bypass::wire::Greeting::Kind::kRedial}) {
      std::unique_ptr<transport::CompletionQueue> completions;
      const auto pair = transport.resolve(victim.address.with_port(kConnectorPort), {}).value();
      const auto next = [&] {
        for (;;) {
          const std::optional<transport::Event> event = events.wait(transport::kNever);
          if (event && event->endpoint == pair->info().id) return event->kind;
        }
      };
      next();
      completions = pair->info().device->create_completion_queue(2).value();
      pair->create({1, 1}, *completions).value();
      pair->connect(bypass::wire::Greeting{.kind = kind, .port = kFirstService}.encode()).value();
      judge_.require(next() == transport::EventKind::kFailed, Invariant::kRightConnection,
                     "a stranger's dial was accepted");
    }
    is_stranger_busy_ = false;
  }

  bool come_to_rest() {
    bool is_at_rest = simulation_.settle(10min);
    if (!is_at_rest && !findings_.violation) {
      simulation_.set_adversity({});
      is_at_rest = simulation_.settle(24h);
    }
    for (const std::string& violation : simulation_.violations()) {
      judge_.require(false, Invariant::kTransportContract, "{}", violation);
    }
    judge_.require(is_at_rest, Invariant::kLiveness, "it never comes to rest");
    judge_.tell("everything is at rest");
    for (BypassEnd& end : ends_) end.check_at_rest();
    for (BypassProcess* process : {&a_, &b_}) {
      const sim::Resources held = simulation_.resources(process->id);
      judge_.require(process->is_killed || held == sim::Resources{}, Invariant::kNoLeak,
                     "{} is idle, and holds {} queue pairs, {} ports and {} bytes", process->name,
                     held.queue_pairs, held.acceptors, held.memory_bytes);
    }
    return !findings_.violation;
  }

  void wind_down() {
    judge_.tell("the scripts can go no further, and adversity stops");
    simulation_.set_adversity({});
    world_.is_winding_down = true;
    for (BypassEnd& end : ends_) end.wind_down();
    if (!come_to_rest()) return;
    for (BypassEnd& end : ends_) end.check_finished();
  }

  const Scenario& scenario_;
  const Narrator& narrator_;
  Findings findings_;
  Judge judge_;
  sim::Simulation simulation_;
  BypassProcess a_;
  BypassProcess b_;
  const sim::HostId stranger_;
  Circumstances world_;
  std::deque<Neighbourhood> neighbourhoods_;
  std::deque<BypassEnd> ends_;
  std::vector<const BypassProcess*> processes_;  // Of each end.
  std::deque<std::unique_ptr<transport::Acceptor>> squatters_;
  std::uint32_t calls_ = 0;
  int outages_ = 0;
  bool is_stranger_busy_ = false;
};

}  // namespace

Run simulate_bypass(const Scenario& scenario, const Narrator& narrator) {
  return Play(scenario, narrator).run();
}

}  // namespace weir::props
