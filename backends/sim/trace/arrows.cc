#include "backends/sim/trace/arrows.h"

#include <algorithm>
#include <string_view>

namespace weir::sim {

std::optional<Arrows::Anchor> Arrows::follow(const Span& span, const Anchor& anchor) {
  // An unsignalled request has no last span to forget it by.
  constexpr std::size_t kRemembered = 8192;

  if (span.request == kNoRequest) return std::nullopt;
  if (!visits_.contains(span.request)) by_age_.push_back(span.request);
  if (by_age_.size() > kRemembered) {
    visits_.erase(by_age_.front());
    by_age_.pop_front();
  }

  std::vector<Visit>& visits = visits_[span.request];
  const Visit visit{span.track, span.stage, span.end, anchor};
  const auto same = std::ranges::find_if(visits, [&](const Visit& other) {
    return other.anchor.host == span.host && other.track == span.track &&
           std::string_view(other.stage) == span.stage;
  });
  if (same != visits.end()) {
    *same = visit;
    return std::nullopt;
  }

  const Visit* before = nullptr;
  for (const Visit& other : visits) {
    const bool can_lead_here = other.track == Track::kWire && span.track != Track::kWire
                                   ? span.track == Track::kReceiveEngine
                                   : other.anchor.host == span.host;
    if (can_lead_here && other.end <= span.start &&
        (before == nullptr || other.end > before->end)) {
      before = &other;
    }
  }
  const std::optional<Anchor> from =
      before != nullptr ? std::optional(before->anchor) : std::nullopt;
  visits.push_back(visit);
  return from;
}

}  // namespace weir::sim
