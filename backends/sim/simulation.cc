#include "backends/sim/simulation.h"

#include <stdexcept>
#include <utility>

#include "backends/sim/host.h"
#include "backends/sim/network.h"

namespace weir::sim {
namespace {

Recorder* recorder_of_all = nullptr;

template <typename... Args, typename Call>
void append_to(std::function<void(Args...)>& view, Call call) {
  view = [earlier = std::move(view), call](Args... args) {
    if (earlier) earlier(args...);
    call(args...);
  };
}

}  // namespace

struct Simulation::State : Network {
  using Network::Network;

  Host& host(HostId id) { return *hosts.at(id); }

  void kill(HostId id) {
    host(id).kill();
    ++kills[id];
  }

  Picoseconds after(transport::Duration duration) const {
    const Picoseconds span = to_picoseconds(duration);
    return span < kNoTime - environment.now() ? environment.now() + span : kNoTime;
  }

  Address unused_address(std::string_view text) const {
    const Address address = parse_host_address(text);
    if (find_host(address)) {
      throw std::invalid_argument(fmt::format("a host has the address {} already", text));
    }
    return address;
  }

  std::string describe_tasks() {
    std::string lines;
    for (const auto& entry : scheduler.threads()) {
      const Thread& thread = *entry.second;
      lines += fmt::format("\n  host {}: task '{}' waits {}", names[thread.host], thread.name,
                           thread.reason);
    }
    return lines;
  }

  Outcome unfinished(Outcome::Kind kind, const std::string& reason) {
    Outcome outcome{kind, reason + describe_tasks()};
    for (Recorder* recorder : recorders) recorder->on_event(environment.now(), 0, outcome.report);
    return outcome;
  }

  std::vector<Recorder*> recorders;
  std::vector<std::string> names;
  std::vector<std::uint32_t> kills;
};

Simulation::Simulation(Settings settings)
    : state_(
          std::make_unique<State>(settings.seed, settings.profile, std::move(settings.observer))) {
  set_adversity(settings.adversity);
  if (recorder_of_all != nullptr) record(*recorder_of_all);
}

Simulation::~Simulation() { unwind(); }

HostId Simulation::add_host(std::string_view address, const Device& device) {
  const Address parsed = state_->unused_address(address);
  if (state_->kernel.has_started()) {
    throw std::logic_error(fmt::format(
        "there is no host {}, and it is too late to add one; name it before the first run",
        address));
  }
  const auto id = static_cast<HostId>(state_->hosts.size());
  state_->hosts.emplace_back(std::make_unique<Host>(*state_, id, device))->add_address(parsed);
  state_->names.emplace_back(address);
  state_->kills.push_back(0);
  for (Recorder* recorder : state_->recorders) recorder->add_host(address);
  return id;
}

void Simulation::add_address(HostId host, std::string_view address) {
  state_->host(host).add_address(state_->unused_address(address));
}

std::optional<HostId> Simulation::find_host(std::string_view address) const {
  return state_->find_host(parse_host_address(address));
}

transport::Transport& Simulation::transport(HostId host) { return state_->host(host); }

transport::Runtime& Simulation::runtime(HostId host) { return state_->host(host).runtime(); }

void Simulation::spawn(HostId host, std::string name, std::function<void()> body) {
  state_->scheduler.spawn(state_->host(host).id(), std::move(name), true, std::move(body));
}

void Simulation::at(transport::Time time, std::function<void()> action) {
  state_->scheduler.at(to_picoseconds(time), std::move(action));
}

void Simulation::sleep_for(transport::Duration duration) {
  state_->scheduler.wait(nullptr, state_->after(duration), "for time to pass",
                         Scheduler::OnKill::kWake);
  state_->scheduler.check_killed();
}

Outcome Simulation::run(transport::Duration limit) {
  const auto seconds = [](Picoseconds time) { return static_cast<double>(time) / kSecond; };
  switch (state_->scheduler.run(Scheduler::Until::kTasksEnd, state_->after(limit))) {
    case Kernel::End::kStopped:
      break;
    case Kernel::End::kNothingLeft:
      return state_->unfinished(
          Outcome::Kind::kDeadlock,
          fmt::format("deadlock: no task has run since {:.6f} s, and none can be woken",
                      seconds(state_->scheduler.last_activity())));
    case Kernel::End::kTimeUp:
      return state_->unfinished(
          Outcome::Kind::kTimeLimit,
          fmt::format("time limit: tasks have not ended after {:.6f} s of simulated time",
                      seconds(state_->environment.now())));
  }
  return {};
}

bool Simulation::settle(transport::Duration limit) {
  return state_->scheduler.run(Scheduler::Until::kNothingLeft, state_->after(limit)) ==
         Kernel::End::kNothingLeft;
}

void Simulation::unwind() {
  set_adversity({});
  for (const auto& host : state_->hosts) state_->kill(host->id());
  state_->scheduler.unwind();
}

transport::Time Simulation::now() const { return to_time(state_->environment.now()); }

Picoseconds Simulation::task_time() const { return state_->scheduler.task_time(); }

void Simulation::record(Recorder& recorder) {
  state_->recorders.push_back(&recorder);
  recorder.begin_run();
  for (const std::string& address : state_->names) recorder.add_host(address);

  Environment& environment = state_->environment;
  Observer observer = environment.observer();
  append_to(observer.span, [&](const Span& span) { recorder.on_span(environment.now(), span); });
  append_to(observer.level,
            [&](const Level& level) { recorder.on_level(environment.now(), level); });
  append_to(observer.log, [&](transport::Time /*time*/, HostId host, std::string_view text) {
    recorder.on_event(environment.now(), host, text);
  });
  environment.set_observer(std::move(observer));
}

bool Simulation::has_started() const { return state_->kernel.has_started(); }

void Simulation::record_all(Recorder* recorder) { recorder_of_all = recorder; }

void Simulation::set_adversity(const Adversity& adversity) {
  state_->environment.set_adversity(adversity);
}

void Simulation::set_link_up(HostId host, bool up) {
  state_->environment.log(host, "the link goes {}", up ? "up" : "down");
  state_->fabric.set_link_up(host, up);
}

void Simulation::set_partitioned(HostId a, HostId b, bool partitioned) {
  state_->environment.log(a, "the path to host {} is {}", b, partitioned ? "cut" : "restored");
  state_->fabric.set_partitioned(a, b, partitioned);
}

void Simulation::kill(HostId host) {
  state_->environment.log(host, "the program is killed");
  state_->kill(host);
}

std::uint32_t Simulation::times_killed(HostId host) const { return state_->kills.at(host); }

bool Simulation::is_caller_killed() const { return state_->scheduler.current().is_killed; }

void Simulation::fail_device(HostId host) { state_->host(host).fail_device(); }

void Simulation::fail_queue_pairs(HostId host) { state_->host(host).fail_queue_pairs(); }

void Simulation::set_locked_memory_limit(HostId host, std::size_t bytes) {
  state_->host(host).device().locked_memory_bytes = bytes;
}

void Simulation::refuse_registration(HostId host, std::uint32_t after) {
  state_->host(host).refuse_registration(after);
}

const Counters& Simulation::counters(HostId host) const {
  return state_->host(host).adapter().counters();
}

Counters Simulation::counters() const {
  Counters total;
  for (const auto& host : state_->hosts) total += host->adapter().counters();
  return total;
}

Resources Simulation::resources(HostId host) const { return state_->host(host).resources(); }

const std::vector<std::string>& Simulation::violations() const {
  return state_->environment.violations();
}

std::uint64_t Simulation::digest() const { return state_->environment.digest(); }

}  // namespace weir::sim
