#include "backends/sim/cluster.h"

#include <mutex>
#include <utility>

#include "backends/linux/lost_bytes.h"

namespace weir::sim {

// One process.
struct Cluster::Program {
  enum class State : std::uint8_t { kRunning, kExiting, kGone };

  Program(transport::Transport& transport, transport::Runtime& runtime, sockets::Tuning tuning,
          std::uint32_t kills, Program* predecessor)
      : progress(transport, runtime, tuning),
        kills(kills),
        predecessor(predecessor),
        mutex(runtime.make_mutex()),
        gone(runtime.make_condition()) {}

  void run(std::function<void(Stack&)> body) {
    // Only one program at a time may read the events of the host's Transport.
    if (predecessor != nullptr) predecessor->wait_until_gone();
    try {
      std::exchange(body, nullptr)(stack);  // What it captured goes before the program does.
    } catch (...) {
      --tasks;
      throw;
    }
    if (--tasks == 0) exit();
  }

  void exit() {
    state = State::kExiting;
    os::report_lost_bytes(progress.finish());
    const std::scoped_lock lock(*mutex);
    state = State::kGone;
    gone->notify_all();
  }

  void wait_until_gone() {
    const std::scoped_lock lock(*mutex);
    while (state != State::kGone) {
      gone->wait(*mutex, transport::kNever, "for the host's previous program to exit");
    }
  }

  sockets::Progress progress;
  Stack stack{progress};
  std::uint32_t kills;  // Of its host, before it started.
  Program* predecessor;
  State state = State::kRunning;
  std::size_t tasks = 0;
  std::unique_ptr<transport::Mutex> mutex;
  std::unique_ptr<transport::Condition> gone;
};

struct Cluster::Machine {
  sockets::Tuning tuning;
  std::vector<std::unique_ptr<Program>> programs{};  // The dead too, as sockets may outlive them.
};

Cluster::Cluster(Settings settings) : simulation_(std::move(settings)) {}

Cluster::~Cluster() { shut_down(); }

HostId Cluster::add_host(std::string_view address, const HostSettings& settings) {
  const HostId host = simulation_.add_host(address, settings.device);
  machines_.resize(host + 1);
  machines_[host] = std::make_unique<Machine>(Machine{settings.tuning});
  return host;
}

void Cluster::spawn(HostId host, std::string name, std::function<void(Stack&)> body) {
  if (simulation_.is_caller_killed()) return;

  Machine& machine = *machines_.at(host);
  const std::uint32_t kills = simulation_.times_killed(host);
  Program* program = machine.programs.empty() ? nullptr : machine.programs.back().get();
  if (program != nullptr && program->kills != kills) program = nullptr;
  if (program == nullptr || program->state != Program::State::kRunning) {
    machine.programs.push_back(std::make_unique<Program>(
        simulation_.transport(host), simulation_.runtime(host), machine.tuning, kills, program));
    program = machine.programs.back().get();
  }
  ++program->tasks;
  simulation_.spawn(host, std::move(name),
                    [program, body = std::move(body)]() mutable { program->run(std::move(body)); });
}

void Cluster::shut_down() {
  simulation_.unwind();
  for (const auto& machine : machines_) {
    if (machine) machine->programs.clear();
  }
}

}  // namespace weir::sim
