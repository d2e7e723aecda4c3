#include "backends/sim/trace/recording.h"

#include <strings.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "backends/sim/trace/timeline.h"

namespace weir::sim {
namespace {

bool names_waveforms(const std::string& path) {
  return path.size() >= 4 && strcasecmp(&path[path.size() - 4], ".vcd") == 0;
}

}  // namespace

Recording::Recording(const std::string& path, std::uint64_t most_bytes)
    : timeline_(names_waveforms(path) ? make_waveforms(path) : make_perfetto_timeline(path)),
      most_bytes_(most_bytes) {}

Recording::~Recording() { try_to_save(); }

bool Recording::try_to_save() try {
  save();
  return true;
} catch (const std::exception&) {
  return false;
}

void Recording::save() { timeline_->save(); }

bool Recording::is_full() const { return timeline_->size() >= most_bytes_; }

void Recording::begin_run() {
  constexpr Picoseconds kRoundTime = 100'000'000;  // 100 us.
  if (latest_ != 0) origin_ = (latest_ / kRoundTime + 1) * kRoundTime;
  hosts_.clear();
  levels_.clear();
  timeline_->begin_run();
}

void Recording::add_host(std::string_view address) {
  const auto known = std::ranges::find(addresses_, address);
  hosts_.push_back(static_cast<HostId>(known - addresses_.begin()));
  if (known == addresses_.end()) timeline_->add_host(addresses_.emplace_back(address));
}

void Recording::on_span(Picoseconds now, const Span& span) {
  if (!has_room(now)) return;
  Span placed = span;
  placed.host = hosts_[span.host];
  placed.start += origin_;
  placed.end += origin_;
  latest_ = std::max(latest_, placed.end);
  timeline_->add(origin_ + now, placed);
}

void Recording::on_level(Picoseconds now, const Level& level) {
  if (!has_room(now)) return;
  const auto [last, is_new] = levels_.try_emplace({level.host, level.number, level.name});
  if (std::exchange(last->second, level.value) == level.value && !is_new) return;
  Level placed = level;
  placed.host = hosts_[level.host];
  placed.time += origin_;
  timeline_->add(origin_ + now, placed);
}

void Recording::on_event(Picoseconds now, HostId host, std::string_view text) {
  if (host < hosts_.size() && has_room(now))
    timeline_->add_event(origin_ + now, hosts_[host], text);
}

bool Recording::has_room(Picoseconds now) {
  latest_ = std::max(latest_, origin_ + now);
  if (!is_full()) return true;
  if (!std::exchange(has_ended_, true)) {
    timeline_->add_event(origin_ + now, 0, "the trace is full, and ends here");
  }
  return false;
}

}  // namespace weir::sim
