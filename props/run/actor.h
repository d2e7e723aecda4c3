#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <random>

#include "props/checkers/checked_socket.h"
#include "props/run/testbed.h"
#include "props/scenario/scenario.h"

namespace weir::props {

Options options_of(const End& end);

// Lets one task at a time send, or receive, so that each call's place in the stream is known.
class Turn {
 public:
  explicit Turn(transport::Runtime& runtime) : runtime_(runtime) {}

  void lock();
  void unlock();

 private:
  transport::Runtime& runtime_;
  bool is_taken_ = false;
  std::uint32_t waiters_ = 0;
  std::unique_ptr<transport::Mutex> mutex_;  // Made at the first wait.
  std::unique_ptr<transport::Condition> released_;
};

// The program at one end of a connection: it plays an End's tasks on a socket.
class Actor {
 public:
  Actor(Testbed& testbed, Machine& machine, const End& script, std::uint32_t seed);

  void start(Socket socket);

  // The stages of winding down, each for a run that is at rest. They return whether they did
  // anything. From the first on, the script's ending is not played.
  bool read_to_end();
  bool shut_output();
  bool shut_input();
  bool close();

  void check_at_rest();
  [[nodiscard]] bool is_open() const;

 private:
  template <typename Body>
  bool start_task(const char* name, Body body);
  void play(const Step& step);
  bool play_once(const Step& step);
  bool send(const Transfer& transfer);
  bool receive(const Transfer& transfer);
  void end();
  [[nodiscard]] bool may_go_on() const;

  Testbed& testbed_;
  Machine& machine_;
  const End& script_;
  std::minstd_rand sizes_;
  Ending ending_;
  std::optional<CheckedSocket> socket_;
  Turn sending_;
  Turn receiving_;
  std::size_t tasks_ = 0;
  bool has_read_to_end_ = false;
};

}  // namespace weir::props
