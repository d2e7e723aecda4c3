#include "tools/model/calibration/perftest.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <stdexcept>

#include "backends/sim/rig.h"

namespace weir::calibration {
namespace {

using sim::Picoseconds;
using End = sim::Rig::End;
using Verb = Test::Verb;

constexpr std::array kVerbNames{"write", "send", "read", "atomic"};

// perftest's defaults.
constexpr std::uint32_t kSendDepth = 128;
constexpr std::uint32_t kReceiveDepth = 512;
constexpr std::uint32_t kSignalEvery = 100;
constexpr std::uint32_t kInlineWriteBytes = 220;
constexpr std::uint32_t kInlineSendBytes = 236;

// The model has no noise, so a latency repeats from the second round on.
constexpr std::uint32_t kWarmRounds = 1;
constexpr std::uint32_t kTimedRounds = 2;

// A bandwidth is timed between completions, while the queue stays full. Long messages are signalled
// more often than perftest's, which changes nothing but how many have to be simulated.
constexpr std::uint32_t kWarmSignals = 3;
constexpr std::uint32_t kTimedSignals = 3;
constexpr std::uint32_t kMostBytesPerSignal = 512 << 10;

// Each end's memory has what it sends, and then what it is sent.
class Run {
 public:
  Run(const Test& test, std::uint32_t bytes, bool is_inline)
      : verb_(test.verb), bytes_(bytes), is_inline_(is_inline) {}

  // Picoseconds for each round trip.
  double ping(End& end) const {
    prepare(end);
    Picoseconds start = 0;
    for (std::uint32_t round = 0; round < kWarmRounds + kTimedRounds; ++round) {
      if (round == kWarmRounds) start = end.now();
      send_round(end, round);
      await_round(end, round);
    }
    return static_cast<double>(end.now() - start) / kTimedRounds;
  }

  void pong(End& end) const {
    if (!is_two_way()) return;
    prepare(end);
    for (std::uint32_t round = 0; round < kWarmRounds + kTimedRounds; ++round) {
      await_round(end, round);
      send_round(end, round);
    }
  }

  // Picoseconds for each message.
  double stream(End& end) const {
    const std::uint32_t period = std::clamp(kMostBytesPerSignal / bytes_, 1U, kSignalEvery);
    std::uint64_t posted = 0;
    std::uint64_t completed = 0;
    const auto run_for = [&](std::uint32_t signals) {
      for (const std::uint64_t goal = completed + std::uint64_t{signals} * period;
           completed < goal;) {
        while (posted - completed < kSendDepth) post(end, ++posted % period == 0);
        completed += end.spin().size() * period;
      }
    };
    run_for(kWarmSignals);
    const Picoseconds start = end.now();
    const std::uint64_t before = completed;
    run_for(kTimedSignals);
    return static_cast<double>(end.now() - start) / static_cast<double>(completed - before);
  }

  void drain(End& end) const {
    prepare(end);
    while (verb_ == Verb::kSend) {
      end.post_receives(static_cast<std::uint32_t>(end.spin().size()), inbox(end));
    }
  }

  [[nodiscard]] bool is_two_way() const { return verb_ == Verb::kWrite || verb_ == Verb::kSend; }

 private:
  [[nodiscard]] transport::LocalBuffer inbox(End& end) const { return end.local(bytes_, bytes_); }

  void prepare(End& end) const {
    if (verb_ == Verb::kSend) end.post_receives(kReceiveDepth, inbox(end));
  }

  static std::byte mark_of(std::uint32_t round) { return static_cast<std::byte>(round + 1); }

  void send_round(End& end, std::uint32_t round) const {
    end.memory()[bytes_ - 1] = mark_of(round);
    post(end, verb_ != Verb::kSend);
    if (verb_ != Verb::kSend) end.spin();
  }

  void await_round(End& end, std::uint32_t round) const {
    if (verb_ == Verb::kWrite) end.spin_on(2 * std::size_t{bytes_} - 1, mark_of(round));
    if (verb_ != Verb::kSend) return;
    end.spin();
    end.post_receives(1, inbox(end));
  }

  void post(End& end, bool signalled) const {
    const transport::RemoteAddress target = end.remote(bytes_);
    switch (verb_) {
      case Verb::kWrite:
        return post_data(end, transport::Write{0, target, signalled});
      case Verb::kSend:
        return post_data(end, transport::Send{0, signalled});
      case Verb::kRead:
        return end.post(transport::Read{0, target, signalled}, inbox(end));
      case Verb::kAtomic:
        return end.post(transport::FetchAdd{0, target, 1, signalled}, inbox(end));
    }
  }

  template <typename Request>
  void post_data(End& end, const Request& request) const {
    if (is_inline_) return end.post(request, transport::Inline{end.memory().first(bytes_)});
    end.post(request, end.local(0, bytes_));
  }

  Verb verb_;
  std::uint32_t bytes_;
  bool is_inline_;
};

std::uint32_t inline_limit(const Test& test, const sim::Profile& profile) {
  if (!test.is_latency || !test.inline_data || !profile.driver.perftest_inlines) return 0;
  if (test.verb == Verb::kWrite) return kInlineWriteBytes;
  return test.verb == Verb::kSend ? kInlineSendBytes : 0;
}

}  // namespace

Test Test::named(std::string_view name) {
  for (std::size_t verb = 0; verb < kVerbNames.size(); ++verb) {
    for (const bool is_latency : {true, false}) {
      const Test test{static_cast<Verb>(verb), is_latency};
      if (std::ranges::equal(name, test.name(),
                             [](unsigned char a, char b) { return std::tolower(a) == b; })) {
        return test;
      }
    }
  }
  throw std::invalid_argument(fmt::format(
      "no test is named '{}'; use ib_write_lat, ib_send_lat, ib_read_lat, ib_atomic_lat, "
      "ib_write_bw, ib_send_bw, ib_read_bw or ib_atomic_bw",
      name));
}

std::string Test::name() const {
  return fmt::format("ib_{}_{}", kVerbNames.at(static_cast<std::size_t>(verb)),
                     is_latency ? "lat" : "bw");
}

std::vector<std::uint32_t> Test::sweep() const {
  if (verb == Verb::kAtomic) return {transport::kAtomicBytes};
  std::vector<std::uint32_t> sizes;
  for (std::uint32_t bytes = 2; bytes <= kMaxMessageBytes; bytes *= 2) sizes.push_back(bytes);
  return sizes;
}

Figures perftest(const Test& test, std::uint32_t bytes, const sim::Profile& profile,
                 const sim::Observer& observer) {
  if (test.verb == Verb::kAtomic && bytes != transport::kAtomicBytes) {
    throw std::invalid_argument(fmt::format("an atomic cannot be {} bytes; give 8", bytes));
  }
  if (bytes == 0 || bytes > kMaxMessageBytes) {
    throw std::invalid_argument(
        fmt::format("a message cannot be {} bytes; give 1 to 8 MiB", bytes));
  }
  const std::uint32_t most_inline = inline_limit(test, profile);
  sim::RigSettings settings{
      .simulation = {.profile = profile, .observer = observer},
      .sizes = {kSendDepth, kReceiveDepth, most_inline, profile.adapter.reads_in_flight},
      .memory_bytes = 2 * std::size_t{bytes}};
  if (!test.blueflame) settings.simulation.profile.driver.blueflame = sim::BlueFlame::kOff;

  Figures figures{.bytes = bytes, .was_inline = bytes <= most_inline};
  const Run run(test, bytes, figures.was_inline);
  sim::Rig rig(std::move(settings));
  if (test.is_latency) {
    double round_trip = 0;
    rig.run([&](End& end) { round_trip = run.ping(end); }, [&](End& end) { run.pong(end); });
    figures.latency_us = round_trip / sim::kMicrosecond / (run.is_two_way() ? 2 : 1);
  } else {
    double interval = 0;
    rig.run([&](End& end) { interval = run.stream(end); }, [&](End& end) { run.drain(end); });
    figures.messages_per_second = sim::kSecond / interval;
    figures.bytes_per_second = figures.messages_per_second * bytes;
  }
  figures.was_blueflame = rig.simulation().counters().blueflame_posts != 0;
  return figures;
}

}  // namespace weir::calibration
