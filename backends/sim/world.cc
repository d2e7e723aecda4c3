#include "weir/world.h"

#include <optional>
#include <utility>

#include "backends/sim/cluster.h"
#include "backends/sim/trace/recording.h"

namespace weir {

struct World::State {
  State(std::uint64_t seed, std::string_view profile)
      : seed(seed), cluster({.seed = seed, .profile = sim::Profile::load(profile)}) {}

  sim::Simulation& simulation() { return cluster.simulation(); }

  std::uint64_t seed;
  std::optional<sim::Recording> recording;  // It hears the cluster to its end.
  sim::Cluster cluster;
  std::uint64_t unnamed_tasks = 0;
};

namespace {

sim::HostId id_of(std::size_t index) { return static_cast<sim::HostId>(index); }

}  // namespace

void World::Host::spawn(std::function<void(Stack&)> task) {
  spawn("unnamed " + std::to_string(++world_->state_->unnamed_tasks), std::move(task));
}

void World::Host::spawn(std::string name, std::function<void(Stack&)> task) {
  world_->state_->cluster.spawn(id_of(index_), std::move(name), std::move(task));
}

void World::Host::kill() {
  sim::Simulation& simulation = world_->state_->simulation();
  simulation.kill(id_of(index_));
  if (simulation.is_caller_killed()) simulation.sleep_for({});  // This unwinds it.
}

World::World(std::uint64_t seed, std::string_view profile)
    : state_(std::make_unique<State>(seed, profile)) {}

// While the state is whole, as the destructors of a task's objects may still call this World.
World::~World() { state_->cluster.shut_down(); }

World::Host World::host(std::string_view address) {
  const auto known = state_->simulation().find_host(address);
  return {*this, known ? *known : state_->cluster.add_host(address)};
}

void World::set_faults(bool enabled) {
  state_->simulation().set_adversity(enabled ? sim::Adversity::draw(state_->seed)
                                             : sim::Adversity{});
}

void World::partition(Host a, Host b) {
  state_->simulation().set_partitioned(id_of(a.index_), id_of(b.index_), true);
}

void World::heal(Host a, Host b) {
  state_->simulation().set_partitioned(id_of(a.index_), id_of(b.index_), false);
}

void World::trace(const std::string& file) {
  if (state_->recording || state_->simulation().has_started()) {
    throw std::logic_error(
        "it is too late to start a trace; call trace() once, before the first run()");
  }
  state_->simulation().record(state_->recording.emplace(file));
}

void World::run(Duration limit) {
  std::optional<sim::Recording>& recording = state_->recording;
  try {
    const sim::Outcome outcome = state_->simulation().run(limit);
    if (!outcome.finished()) throw Deadlock(outcome.report);
  } catch (...) {
    // Now, because an exception that nobody catches runs no destructor.
    if (recording) recording->try_to_save();
    throw;
  }
  if (recording) recording->save();
}

Duration World::now() const { return state_->simulation().now(); }

}  // namespace weir
