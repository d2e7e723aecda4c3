#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/socket/connection.h"
#include "props/peers/arena.h"
#include "props/peers/flow.h"

namespace weir::props::peers {

// A program on one Weir connection: a task that follows a list of steps, and one that receives.
class WeirProgram {
 public:
  struct Step {
    enum class Kind : std::uint8_t { kSend, kWriteMapped, kIdle };

    Kind kind;
    std::uint32_t amount;  // Bytes, or microseconds.
  };

  enum class Ending : std::uint8_t {
    kShutDown,  // And close once the input has ended too.
    kCloseAfterInput,
    kClose,
    kAbort,
  };

  struct Plan {
    std::vector<Step> steps{};
    Ending ending = Ending::kShutDown;
    bool maps_memory = false;
    Duration first_idle{};  // Before either task makes a call.
  };

  WeirProgram(Arena& arena, Arena::WeirHost& host, Flow& output, Flow& input);

  // Each starts the tasks, which wait for the connection first.
  void connect(const Address& peer, const sockets::Settings& settings);
  void accept(const Address& local, const sockets::Settings& settings);

  // For a task, if it is known that no connection will come.
  void stop_listening();

  Plan plan;

  // How things went. They are empty until then.
  std::optional<Status> set_up;
  std::optional<Status> output_end;  // Success if every byte was accepted.
  std::optional<Status> drained;     // After a shutdown.
  std::optional<Status> input_end;   // Success for a clean end of file.

 private:
  void run(Result<std::shared_ptr<sockets::Connection>> connection);
  Status send_all();
  Status take(const Step& step);
  Status receive_all();
  void leave();

  sim::Simulation& simulation_;
  Arena::WeirHost& host_;
  Flow& output_;
  Flow& input_;
  Dice dice_;
  std::vector<std::byte> mapped_ = std::vector<std::byte>(Flow::kMappedBytes);
  std::shared_ptr<sockets::ListeningPort> port_;
  std::shared_ptr<sockets::Connection> connection_;
  bool stops_receiving_ = false;
};

}  // namespace weir::props::peers
