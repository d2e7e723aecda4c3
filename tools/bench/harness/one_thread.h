// A trial with one thread at both ends. These are templates, so that the contender's calls are all
// that is measured.
#pragma once

#include <array>
#include <stdexcept>
#include <vector>

#include "tools/bench/harness/bursts.h"
#include "tools/bench/harness/end.h"
#include "tools/bench/harness/trial.h"

namespace weir::bench {

// One direction of a connection. Each message is one call to send and one to receive. When the
// receiver finds nothing, the sender looks for input too, as an event loop would.
template <typename AnyEnd>
class Direction {
 public:
  Direction(AnyEnd& from, AnyEnd& to, const Trial& trial)
      : from_(from),
        to_(to),
        message_bytes_(trial.bytes),
        out_(trial),
        in_(trial),
        room_(std::size_t{trial.bytes} * trial.burst) {}

  [[gnu::flatten]] void carry_burst(Check check) {
    const std::size_t size = message_bytes_;
    Bytes unfilled = room_;
    for (ConstBytes unsent = out_.next(); !unsent.empty(); unsent = unsent.subspan(size)) {
      const std::size_t sent = from_.send(unsent.first(size));
      if (sent != size) unfilled = make_room_for(unsent.subspan(sent, size - sent), unfilled);
    }
    while (unfilled.size() % size != 0) {
      unfilled = unfilled.subspan(receive(unfilled.first(unfilled.size() % size)));
    }
    for (; !unfilled.empty(); unfilled = unfilled.subspan(size)) {
      for (std::size_t got = 0; got != size;) got += receive(unfilled.subspan(got, size - got));
    }
    in_.verify(room_, check);
  }

 private:
  std::size_t receive(Bytes room) {
    const std::size_t moved = to_.receive(room);
    if (moved == 0) look_at_sender();
    return moved;
  }

  // Receives until `rest` has been sent. Returns what is left unfilled.
  [[gnu::noinline]] Bytes make_room_for(ConstBytes rest, Bytes unfilled) {
    for (; !rest.empty(); rest = rest.subspan(from_.send(rest))) {
      const std::size_t lacking = (unfilled.size() - 1) % message_bytes_ + 1;
      unfilled = unfilled.subspan(receive(unfilled.first(lacking)));
    }
    return unfilled;
  }

  [[gnu::noinline]] void look_at_sender() {
    std::array<std::byte, 1> room{};
    if (from_.receive(room) != 0) throw std::runtime_error("a byte arrived that nobody sent");
  }

  AnyEnd& from_;
  AnyEnd& to_;
  std::size_t message_bytes_;
  Bursts out_;
  Bursts in_;
  std::vector<std::byte> room_;
};

// Runs a stream or a round trip. Neither end may wait.
template <typename AnyEnd>
Figures drive_both(AnyEnd& first, AnyEnd& second, const Trial& trial) {
  Clock clock;
  Direction there(first, second, trial);
  Direction back(second, first, trial);

  return in_two_passes(trial, [&](std::uint64_t bursts, Check check) -> Figures {
    if (trial.kind == Trial::Kind::kStream) {
      const Duration start = clock.now();
      for (std::uint64_t i = 0; i < bursts; ++i) there.carry_burst(check);
      return {{trial.name, per_second(bursts * trial.burst, clock.now() - start)}};
    }
    const auto round_trip = [&] {
      there.carry_burst(check);
      back.carry_burst(check);
    };
    return latency_figures(trial.name, time_each(bursts, clock, round_trip));
  });
}

}  // namespace weir::bench
