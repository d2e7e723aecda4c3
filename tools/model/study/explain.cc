#include "tools/model/study/explain.h"

#include <algorithm>
#include <limits>
#include <stdexcept>
#include <string_view>
#include <tuple>

#include "backends/sim/cluster.h"

namespace weir::study {
namespace {

using sim::Picoseconds;
using sim::Span;
using sim::Track;

// Enough for automatic buffers to reach the size that this traffic gives them.
constexpr int kRehearsals = 12;

// The last rehearsal's acknowledgements and credit have come by then.
constexpr Duration kRest = std::chrono::microseconds(100);

bool is_empty_poll(const Span& span) {
  return span.request == sim::kNoRequest && std::string_view(span.stage) == "poll";
}

// What `next` waited for: the span that ended last before it, on its host or on a wire. Its own
// request wins a tie.
const Span* predecessor(const std::vector<Span>& by_end, const Span& next) {
  const Span* best = nullptr;
  for (auto span = std::ranges::upper_bound(by_end, next.start, {}, &Span::end);
       span != by_end.begin();) {
    --span;
    if (best != nullptr && span->end < best->end) break;
    const bool crosses = span->track == Track::kWire && span->request == next.request;
    if (span->host != next.host && !crosses) continue;
    if (best == nullptr || (span->request == next.request && best->request != next.request))
      best = &*span;
  }
  return best;
}

}  // namespace

std::vector<Step> critical_path(std::span<const Span> spans, Picoseconds start, Picoseconds end,
                                sim::HostId host) {
  std::vector<Span> by_end(spans.begin(), spans.end());
  std::erase_if(by_end, [&](const Span& span) { return span.end <= start || is_empty_poll(span); });
  std::ranges::stable_sort(by_end, {}, &Span::end);

  std::vector<Step> path;
  for (Span next{host, Track::kCpu, Span::Kind::kBusy, "", end, end}; next.start > start;) {
    const Span* span = predecessor(by_end, next);
    const Picoseconds ready = span != nullptr ? span->end : start;
    if (ready < next.start) path.push_back({next.host, next.track, "waiting", next.start - ready});
    if (span == nullptr) break;
    path.push_back(
        {span->host, span->track, span->stage, span->end - std::max(span->start, start)});
    next = *span;
  }
  std::ranges::reverse(path);

  std::vector<Step> steps;
  for (const Step& step : path) {
    auto same = std::ranges::find_if(steps, [&](const Step& other) {
      return std::tie(other.host, other.track, other.stage) ==
             std::tie(step.host, step.track, step.stage);
    });
    if (same == steps.end()) same = steps.insert(same, {step.host, step.track, step.stage});
    same->time += step.time;
    ++same->spans;
  }
  return steps;
}

Explanation explain(const sim::Profile& profile, const Options& sizes, std::uint32_t bytes) {
  const Address address = Address::parse("192.0.2.1:7471").value();
  std::vector<Span> spans;
  Picoseconds start = std::numeric_limits<Picoseconds>::max();
  Picoseconds end = 0;

  const auto keep = [&](const Span& span) {
    if (span.end > start) spans.emplace_back(span).task_name = {};
  };
  sim::Cluster cluster({.profile = profile, .observer = {.span = keep}});
  sim::Simulation& simulation = cluster.simulation();
  const sim::HostId receiver =
      cluster.add_host("192.0.2.1", {.tuning = {.spin = std::chrono::seconds(1)}});
  const sim::HostId sender = cluster.add_host("192.0.2.2");

  const auto send = [&](Stack& stack) {
    Socket socket = stack.connect(address, sizes).value();
    std::vector<std::byte> message(bytes);
    for (int round = 0; round <= kRehearsals; ++round) {
      stack.sleep_for(kRest);
      if (round == kRehearsals) start = simulation.task_time();
      socket.send(message).value();
      socket.receive({message.data(), 1}).value();
    }
  };
  cluster.spawn(receiver, "receiver", [&](Stack& stack) {
    Listener listener = stack.listen(address, sizes).value();
    cluster.spawn(sender, "sender", send);
    Socket socket = listener.accept().value();
    std::vector<std::byte> message(bytes);
    for (int round = 0; round <= kRehearsals; ++round) {
      socket.receive(message, {.wait_all = true}).value();
      end = simulation.task_time();
      socket.send({message.data(), 1}).value();
    }
  });

  const sim::Outcome outcome = simulation.run();
  if (!outcome.finished()) throw std::logic_error(outcome.report);
  return {profile.name, bytes, end - start, critical_path(spans, start, end, receiver)};
}

}  // namespace weir::study
