#include "sim/environment.h"

#include <utility>

namespace weir::sim {

Environment::Environment(std::uint64_t seed, Profile profile, Observer observer)
    : profile_(std::move(profile)), observer_(std::move(observer)), random_(seed) {}

void Environment::trace(const Span& span) const {
  if (span.end > span.start) observer_.span(span);
}

void Environment::write_log(HostId host, fmt::string_view format, fmt::format_args args) const {
  observer_.log(std::chrono::nanoseconds(now_ / kNanosecond), host, fmt::vformat(format, args));
}

void Environment::add_violation(HostId host, fmt::string_view format, fmt::format_args args) {
  constexpr std::size_t kMostKept = 16;
  const std::string text = fmt::vformat(format, args);
  log(host, "VIOLATION: {}", text);
  if (violations_.size() < kMostKept) violations_.push_back(fmt::format("host {}: {}", host, text));
}

}  // namespace weir::sim
