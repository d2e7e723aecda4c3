#pragma once

#include <stdexcept>
#include <utility>

#include "tools/bench/harness/end.h"
#include "weir/stack.h"

namespace weir::bench {

// It owns its socket if that is a Socket, and borrows it if that is a Socket&.
template <typename Held = Socket>
class WeirEnd final : public End {
 public:
  explicit WeirEnd(Held socket, bool waits = false) : socket_(std::forward<Held>(socket)) {
    socket_.set_nonblocking(!waits);
  }
  WeirEnd(const WeirEnd&) = delete;
  WeirEnd& operator=(const WeirEnd&) = delete;
  ~WeirEnd() override { socket_.set_nonblocking(false); }

  std::size_t send(ConstBytes data) override { return moved(socket_.send(data)); }
  std::size_t receive(Bytes room) override { return moved(socket_.receive(room)); }

 private:
  static std::size_t moved(const Result<std::size_t>& result) {
    if (!result && result.error().code() == std::errc::operation_would_block) return 0;
    if (result.value() == 0) throw std::runtime_error(kPeerLeft);
    return *result;
  }

  Held socket_;
};

class StackClock final : public Clock {
 public:
  explicit StackClock(Stack& stack) : stack_(stack) {}

  Duration now() override { return stack_.now(); }
  void sleep_for(Duration duration) override { stack_.sleep_for(duration); }

 private:
  Stack& stack_;
};

}  // namespace weir::bench
