#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "weir/options.h"
#include "weir/stack.h"

namespace weir {

// The tasks cannot finish, or did not in the time allowed. what() lists what each one waits for.
class Deadlock : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Simulated hosts with modeled RDMA adapters, on one network and one simulated clock. The same seed
// and the same calls give the same run.
//
// Tasks are coroutines on the thread that calls run(). They take turns only inside Weir's calls, so
// they must not block on anything else, such as a std::mutex or a real sleep. Tasks may call any
// member but run(). A process has at most one World at a time.
class World {
 public:
  // A handle, valid as long as its World is.
  class Host {
   public:
    // Starts a task, which is to the host's program what a thread is to a process. When the last
    // one returns, the program exits: its sockets close and drain. A later task starts it afresh.
    void spawn(std::function<void(Stack&)> task);
    void spawn(std::string name, std::function<void(Stack&)> task);  // Named in a Deadlock.

    // Ends the program as SIGKILL would, so its connections break. Each task is unwound by an
    // exception that is no std::exception; a `catch (...)` must throw it on.
    void kill();

   private:
    friend class World;
    Host(World& world, std::size_t index) : world_(&world), index_(index) {}

    World* world_;
    std::size_t index_;
  };

  // `profile` is the adapter that every host has: the name of one that is built in, or a JSON file.
  // An unknown or faulty one is std::invalid_argument.
  explicit World(std::uint64_t seed, std::string_view profile = "connectx-7");
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();  // Kills what still runs.

  // The host with that IP address, such as "192.0.2.1" or "2001:db8::1". Its first mention makes
  // it, and must come before the first run().
  Host host(std::string_view address);

  // Lets the seed delay, lose, repeat and reorder whatever RDMA's rules allow, and preempt tasks.
  // Connections survive all of it. Off at first.
  void set_faults(bool enabled);

  // Cuts and restores the path between two hosts. A connection with bytes in flight breaks if the
  // cut lasts for about a second.
  void partition(Host a, Host b);
  void heal(Host a, Host b);

  // Writes a timeline that Perfetto opens, or SystemC's waveforms if `file` ends in ".vcd". Call it
  // once, before the first run(). The file is whole whenever run() has returned or thrown. A
  // failure to write it is a std::runtime_error, from here or from run().
  void trace(const std::string& file);

  // Runs until every program has exited. Throws what a task threw, or else Deadlock if the tasks
  // can never finish or `limit` of simulated time passes first. It may be called again.
  void run(Duration limit = std::chrono::hours(1));

  [[nodiscard]] Duration now() const;  // Simulated time since the World was made.

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weir
