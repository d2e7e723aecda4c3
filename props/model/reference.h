#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "props/model/operation.h"

namespace weir::props {

// What TCP-like sockets do, with strings for streams and no network. It allows only operations
// whose outcome at rest does not depend on timing, so its answers are exact.
class Reference {
 public:
  [[nodiscard]] bool allows(const Operation& operation) const;
  Transcript perform(const Operation& operation);

  [[nodiscard]] std::size_t ends() const { return ends_.size(); }

 private:
  struct End {
    bool is_held = false;  // The program has its Socket.
    bool is_closed = false;
    bool output_shut = false;
    bool input_shut = false;
    bool input_ended = false;
    std::string error;  // Empty while it is well.

    std::string inbox;
    std::size_t unread_sends = 0;
    std::size_t sent = 0;
    std::size_t readers = 0;
    std::size_t pollers = 0;
    bool floods = false;

    [[nodiscard]] bool input_is_over() const { return input_ended || input_shut || !error.empty(); }
  };

  void connect();
  void accept();
  void poll_all();
  void send(std::size_t end, std::size_t bytes);
  std::string receive(std::size_t end, std::size_t bytes, bool peek);
  void close(std::size_t end, bool resets);
  void wake(std::size_t end);
  void say(std::size_t end, const std::string& text) { transcript_.insert(line(end, text)); }

  std::vector<End> ends_;
  std::deque<std::size_t> unaccepted_;
  bool listens_ = true;
  Transcript transcript_;
};

}  // namespace weir::props
