// Workloads whose ends run in two threads, processes or hosts.
#pragma once

#include <vector>

#include "tools/bench/harness/bursts.h"
#include "tools/bench/harness/end.h"
#include "tools/bench/harness/trial.h"

namespace weir::bench {

// One end's part. Each message is one call to send, or to receive.
class Party {
 public:
  explicit Party(const Bursts& bursts) : out_(bursts), in_(bursts), room_(bursts.burst_bytes()) {}

  // Calls `before_last` just before the last message.
  template <typename Action>
  void send_burst(End& end, Action before_last) {
    const std::size_t size = out_.message_bytes();
    ConstBytes rest = out_.next();
    for (; rest.size() > size; rest = rest.subspan(size)) send_all(end, rest.first(size));
    before_last();
    send_all(end, rest);
  }
  void send_burst(End& end) {
    send_burst(end, [] {});
  }

  // Calls `after_last` before the bytes are verified.
  template <typename Action>
  void receive_burst(End& end, Check check, Action after_last) {
    const std::size_t size = in_.message_bytes();
    for (Bytes rest = room_; !rest.empty(); rest = rest.subspan(size)) {
      receive_all(end, rest.first(size));
    }
    after_last();
    in_.verify(room_, check);
  }
  void receive_burst(End& end, Check check = Check::kEveryByte) {
    receive_burst(end, check, [] {});
  }

 private:
  Bursts out_;
  Bursts in_;
  std::vector<std::byte> room_;
};

// A trial. The leader has the figures. Kind::kTail needs both clocks to be the same one.
Figures lead(End& end, Clock& clock, const Trial& trial);
void follow(End& end, Clock& clock, const Trial& trial);

}  // namespace weir::bench
