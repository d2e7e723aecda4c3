#include "tools/bench/harness/two_ends.h"

#include <vector>

#include "tools/bench/harness/bursts.h"

namespace weir::bench {
namespace {

// Far longer than any tail, so that the sender's next call never helps.
constexpr Duration kSleepAfterBurst = std::chrono::milliseconds(10);

class Party {
 public:
  Party(End& end, const Trial& trial)
      : end_(end), size_(trial.bytes), out_(trial), in_(trial), room_(size_ * trial.burst) {}

  // Calls `before_last` just before the last message.
  template <typename Action>
  void send_burst(Action before_last) {
    ConstBytes rest = out_.next();
    for (; rest.size() > size_; rest = rest.subspan(size_)) send_all(end_, rest.first(size_));
    before_last();
    send_all(end_, rest);
  }
  void send_burst() {
    send_burst([] {});
  }

  // Calls `after_last` before the bytes are verified.
  template <typename Action>
  void receive_burst(Check check, Action after_last) {
    for (Bytes rest = room_; !rest.empty(); rest = rest.subspan(size_)) {
      receive_all(end_, rest.first(size_));
    }
    after_last();
    in_.verify(room_, check);
  }
  void receive_burst(Check check) {
    receive_burst(check, [] {});
  }

  void send_time(Duration time) { send_all(end_, std::as_bytes(std::span(&time, 1))); }
  Duration receive_time() {
    Duration time{};
    receive_all(end_, std::as_writable_bytes(std::span(&time, 1)));
    return time;
  }

 private:
  End& end_;
  std::size_t size_;
  Bursts out_;
  Bursts in_;
  std::vector<std::byte> room_;
};

Figures lead_tails(Party& party, Clock& clock, const Trial& trial, std::uint64_t bursts) {
  std::vector<Duration> latencies(bursts);
  for (Duration& latency : latencies) {
    Duration sent{};
    party.send_burst([&] { sent = clock.now(); });
    clock.sleep_for(kSleepAfterBurst);
    latency = party.receive_time() - sent;
  }
  return latency_figures(trial.name, Times(std::move(latencies)));
}

}  // namespace

Figures lead(End& end, Clock& clock, const Trial& trial) {
  Party party(end, trial);
  return in_two_passes(trial, [&](std::uint64_t bursts, Check check) -> Figures {
    if (trial.kind == Trial::Kind::kTail) return lead_tails(party, clock, trial, bursts);
    if (trial.kind == Trial::Kind::kRoundTrip) {
      const auto round_trip = [&] {
        party.send_burst();
        party.receive_burst(check);
      };
      return latency_figures(trial.name, time_each(bursts, clock, round_trip));
    }
    const Duration start = clock.now();
    for (std::uint64_t i = 0; i < bursts; ++i) party.send_burst();
    party.receive_time();  // All has been read.
    return {{trial.name, per_second(bursts * trial.burst, clock.now() - start)}};
  });
}

void follow(End& end, Clock& clock, const Trial& trial) {
  Party party(end, trial);
  in_two_passes(trial, [&](std::uint64_t bursts, Check check) {
    for (std::uint64_t i = 0; i < bursts; ++i) {
      party.receive_burst(check, [&] {
        if (trial.kind == Trial::Kind::kTail) party.send_time(clock.now());
      });
      if (trial.kind == Trial::Kind::kRoundTrip) party.send_burst();
    }
    if (trial.kind == Trial::Kind::kStream) party.send_time(clock.now());
  });
}

}  // namespace weir::bench
