#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>

#include "props/model/operation.h"
#include "props/run/testbed.h"
#include "weir/socket.h"

namespace weir::props {

// Weir's sockets on two adversarial hosts. It answers in the reference model's words.
class Subject {
 public:
  explicit Subject(std::uint64_t seed);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  ~Subject() { testbed_.unwind(); }

  // Starts a task for the operation, and runs until everything is at rest.
  Transcript perform(const Operation& operation);

 private:
  struct End {
    Socket socket;
    std::size_t sent = 0;
    bool is_closed = false;
  };

  void act(const Operation& operation);
  void connect();
  void accept();
  void poll(Machine& machine);
  void send(std::size_t end, std::size_t bytes);
  void receive(std::size_t end, std::size_t bytes, Flags flags);
  void flood(std::size_t end, char letter);
  void drink(std::size_t end);
  Machine& machine_of(std::size_t end) { return end % 2 == 0 ? client_ : server_; }
  void say(std::size_t end, const std::string& text) { transcript_.insert(line(end, text)); }

  Testbed testbed_;
  Machine& client_;
  Machine& server_;
  Listener listener_;
  std::deque<End> ends_;
  std::size_t next_to_accept_ = 1;
  Transcript transcript_;
};

}  // namespace weir::props
