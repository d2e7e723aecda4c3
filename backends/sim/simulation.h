#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/sim/device.h"
#include "backends/sim/recorder.h"
#include "core/transport/runtime.h"
#include "core/transport/transport.h"
#include "sim/adversity.h"
#include "sim/counters.h"
#include "sim/observer.h"
#include "sim/profile.h"

namespace weir::sim {

struct Settings {
  std::uint64_t seed = 0;
  Adversity adversity{};
  Profile profile{};
  Observer observer{};
};

// How Simulation::run() ended.
struct Outcome {
  enum class Kind : std::uint8_t {
    kFinished,
    kDeadlock,   // Tasks wait, and nothing is left that could wake them.
    kTimeLimit,  // Things still happen, but the time is up.
  };

  Kind kind = Kind::kFinished;
  std::string report{};  // Unless finished: the reason, then a line for each task and its wait.

  [[nodiscard]] bool finished() const { return kind == Kind::kFinished; }
};

// Hosts with a Transport and a Runtime each, on one network and one clock. A process has at most
// one at a time, and it outlives all that its transports and runtimes made.
//
// Tasks may call any member but add_host(), run(), settle() and unwind(). Code outside any task may
// use a Transport or a Runtime too: a call that has to wait then runs the simulation meanwhile.
// Only tasks wait for firmware commands and registration.
class Simulation {
 public:
  explicit Simulation(Settings settings);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();  // Calls unwind().

  // Takes an IP address with no port, or throws std::invalid_argument. Every host also reaches
  // itself at 127.0.0.1 and ::1. Hosts are added before anything runs.
  HostId add_host(std::string_view address, const Device& device = {});
  void add_address(HostId host, std::string_view address);
  [[nodiscard]] std::optional<HostId> find_host(std::string_view address) const;

  [[nodiscard]] transport::Transport& transport(HostId host);
  [[nodiscard]] transport::Runtime& runtime(HostId host);

  // Starts a task that run() waits for, as it does not for those of Runtime::spawn.
  void spawn(HostId host, std::string name, std::function<void()> body);

  // Calls `action` at that time, outside any task, if the run lasts so long. It must not wait.
  void at(transport::Time time, std::function<void()> action);

  // For a task. Like Runtime::pause(), it unwinds a task whose host is killed.
  void sleep_for(transport::Duration duration);

  // Runs until the tasks of spawn() have ended, for at most `limit` more of simulated time. If a
  // task throws, it stops and throws the same. It may be called again.
  [[nodiscard]] Outcome run(transport::Duration limit = std::chrono::hours(1));

  // Runs until nothing at all is left to happen, and says whether that was within `limit`.
  bool settle(transport::Duration limit = std::chrono::hours(1));

  // Kills every host and unwinds its tasks. Call it before destroying anything that they use.
  void unwind();

  [[nodiscard]] transport::Time now() const;
  [[nodiscard]] Picoseconds task_time() const;  // With the CPU time that the caller has used.

  // Tells `recorder` all that happens, as well as the Observer. It must outlive the Simulation.
  void record(Recorder& recorder);
  [[nodiscard]] bool has_started() const;  // It is then too late to add a host or a recorder.

  // Likewise for each Simulation that this process makes, until it is called with null.
  static void record_all(Recorder* recorder);

  // Survivable faults.
  void set_adversity(const Adversity& adversity);

  // Faults that can break connections. A requester gives up on a silent peer after 3.8 s unless its
  // FabricOptions say otherwise, and connection set-up after 4 s.
  void set_link_up(HostId host, bool up);
  void set_partitioned(HostId a, HostId b, bool partitioned);

  // As SIGKILL: the host's queue pairs stop at once, its peers are told if the link is up, and its
  // tasks unwind. Tasks that are spawned later run as usual.
  void kill(HostId host);
  [[nodiscard]] std::uint32_t times_killed(HostId host) const;
  [[nodiscard]] bool is_caller_killed() const;

  // Each endpoint gets kFailed, at every call of this. Queue pairs flush, peers are not told, and
  // whatever asks the device for something new fails with kDeviceFailed.
  void fail_device(HostId host);

  // The host's queue pairs enter the error state and flush. Nobody is told.
  void fail_queue_pairs(HostId host);

  void set_locked_memory_limit(HostId host, std::size_t bytes);

  // The next `after` registrations succeed, and the one that follows fails with kLockedMemoryLimit.
  void refuse_registration(HostId host, std::uint32_t after = 0);

  [[nodiscard]] const Counters& counters(HostId host) const;
  [[nodiscard]] Counters counters() const;  // Of all hosts.
  [[nodiscard]] Resources resources(HostId host) const;

  // Where software broke the hardware's rules: a queue overflowed, a CQ overran, a live WQE was
  // overwritten, a region outlived its queue pair. Only the first few are kept.
  [[nodiscard]] const std::vector<std::string>& violations() const;

  // A hash of every event so far and its time. No address of this process enters it.
  [[nodiscard]] std::uint64_t digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weir::sim
