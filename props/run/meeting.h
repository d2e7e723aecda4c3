#pragma once

#include <cstdint>

#include "props/run/actor.h"
#include "props/run/testbed.h"
#include "props/scenario/scenario.h"

namespace weir::props {

// Sets one connection of a scenario up, judges how that goes, and hands the sockets to its actors.
class Meeting {
 public:
  // `number` tells it from the scenario's other connections.
  Meeting(Testbed& testbed, const Scenario& scenario, std::uint16_t number, Machine& client,
          Machine& server);
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;

  void start();
  void check_at_rest();

  // Closes a listener that nobody came to. Returns whether there was one.
  bool close_listener();

  [[nodiscard]] Actor& connector() { return connector_; }
  [[nodiscard]] Actor& acceptor() { return acceptor_; }

 private:
  void listen();
  void connect();
  Result<Socket> connect_without_blocking(const Options& options);
  void judge_refusal(Error error);
  void accept();
  [[nodiscard]] bool is_troubled() const;

  Testbed& testbed_;
  const Connection& script_;
  Machine& client_;
  Machine& server_;
  Address address_;
  bool is_memory_short_;
  Judge judge_;
  Listener listener_;
  Actor connector_;
  Actor acceptor_;
  bool is_connecting_ = false;
  bool has_connected_ = false;
};

}  // namespace weir::props
