#include "tools/bench/harness/two_ends.h"

namespace weir::bench {
namespace {

// Far longer than any tail, so that the sender's next call never helps.
constexpr Duration kSleepAfterBurst = std::chrono::milliseconds(10);

void send_time(End& end, Duration time) { send_all(end, std::as_bytes(std::span(&time, 1))); }

Duration receive_time(End& end) {
  Duration time{};
  receive_all(end, std::as_writable_bytes(std::span(&time, 1)));
  return time;
}

Figures lead_tails(Party& party, End& end, Clock& clock, const Trial& trial, std::uint64_t bursts) {
  std::vector<Duration> latencies(bursts);
  for (Duration& latency : latencies) {
    Duration sent{};
    party.send_burst(end, [&] { sent = clock.now(); });
    clock.sleep_for(kSleepAfterBurst);
    latency = receive_time(end) - sent;
  }
  return latency_figures(trial.name, Times(std::move(latencies)));
}

}  // namespace

Figures lead(End& end, Clock& clock, const Trial& trial) {
  Party party{Bursts(trial)};
  return in_two_passes(trial, [&](std::uint64_t bursts, Check check) -> Figures {
    if (trial.kind == Trial::Kind::kTail) return lead_tails(party, end, clock, trial, bursts);
    if (trial.kind == Trial::Kind::kRoundTrip) {
      const auto round_trip = [&] {
        party.send_burst(end);
        party.receive_burst(end, check);
      };
      return latency_figures(trial.name, time_each(bursts, clock, round_trip));
    }
    const Duration start = clock.now();
    for (std::uint64_t i = 0; i < bursts; ++i) party.send_burst(end);
    receive_time(end);  // All has been read.
    return {{trial.name, per_second(bursts * trial.burst, clock.now() - start)}};
  });
}

void follow(End& end, Clock& clock, const Trial& trial) {
  Party party{Bursts(trial)};
  in_two_passes(trial, [&](std::uint64_t bursts, Check check) {
    for (std::uint64_t i = 0; i < bursts; ++i) {
      party.receive_burst(end, check, [&] {
        if (trial.kind == Trial::Kind::kTail) send_time(end, clock.now());
      });
      if (trial.kind == Trial::Kind::kRoundTrip) party.send_burst(end);
    }
    if (trial.kind == Trial::Kind::kStream) send_time(end, clock.now());
  });
}

}  // namespace weir::bench
