// The Trace Event format, which Perfetto opens. A host is a process, and each of its parts has one
// or more threads.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <tuple>
#include <vector>

#include "backends/sim/trace/arrows.h"
#include "backends/sim/trace/timeline.h"
#include "backends/sim/trace/trace_file.h"

namespace weir::sim {
namespace {

// Perfetto sorts threads by number. A host's begin with its events, then its busy parts, and then
// what is in flight.
constexpr std::uint32_t kLanesOfATrack = 4096;
constexpr std::uint32_t kTracks = static_cast<std::uint32_t>(Track::kWire) + 1;
constexpr std::uint32_t kLanesOfAHost = 16 * kLanesOfATrack;
constexpr std::uint32_t kEventLane = 0;

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// Perfetto counts whole nanoseconds. Spans that touch must still touch when they are rounded.
std::uint64_t nanoseconds(Picoseconds time) { return (time + 500) / 1000; }

std::string microseconds(std::uint64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

// Perfetto multiplies by 1000 and rounds down, which could put a span inside the one before it.
std::string stamp(Picoseconds time) { return microseconds(nanoseconds(time)) + '1'; }

std::string name_of_request(RequestTag tag) {
  return fmt::format("qp {} request {}", tag >> 32 & 0xf'ffff, tag & 0xffff'ffff);
}

// One thread, whose spans must not overlap.
class Lane {
 public:
  explicit Lane(std::uint32_t number) : number_(number) {}

  [[nodiscard]] std::uint32_t number() const { return number_; }

  bool take(Picoseconds now, Picoseconds start, Picoseconds end) {
    for (; !taken_.empty() && taken_.begin()->first <= now; taken_.erase(taken_.begin())) {
      free_from_ = taken_.begin()->first;
    }
    const auto next = taken_.upper_bound(start);
    if (start < free_from_ || (next != taken_.end() && next->second < end)) return false;
    taken_.emplace(end, start);
    return true;
  }

 private:
  std::uint32_t number_;
  Picoseconds free_from_ = 0;
  std::map<Picoseconds, Picoseconds> taken_;  // The start of each span to come, by its end.
};

class Perfetto final : public Timeline {
 public:
  explicit Perfetto(const std::string& path) : file_(path, "\n]}\n") {}

  void begin_run() override {
    arrows_ = {};
    if (file_.size() != 0) return;
    file_.restart();
    file_.append(
        R"({"displayTimeUnit":"ns","otherData":{"writer":"weir","version":1},"traceEvents":[)");
    file_.flush();
  }

  void add_host(std::string_view address) override {
    const auto host = static_cast<HostId>(lanes_made_.size());
    lanes_made_.emplace_back();
    emit('M', host, kEventLane,
         fmt::format(R"("name":"process_name","args":{{"name":{}}})",
                     json_string(fmt::format("host {}", address))));
    name_lane(host, kEventLane, "events");
  }

  void add(Picoseconds now, const Span& span) override {
    const std::uint64_t duration = nanoseconds(span.end) - nanoseconds(span.start);
    const std::uint32_t lane = find_lane(now, span);
    std::string details = span.bytes != 0 ? fmt::format(R"("bytes":{})", span.bytes) : "";
    if (span.request != kNoRequest) {
      details += fmt::format(R"({}"request":"{}")", details.empty() ? "" : ",",
                             name_of_request(span.request));
    }
    emit('X', span.host, lane,
         fmt::format(R"("ts":{},"dur":{},"name":"{}","args":{{{}}})", stamp(span.start),
                     microseconds(duration), span.stage, details));

    // An arrow's end belongs to the span that encloses it.
    if (duration < 2) return;
    const Arrows::Anchor here{span.host, lane, (span.start + span.end) / 2};
    if (const std::optional<Arrows::Anchor> from = arrows_.follow(span, here)) {
      ++arrows_drawn_;
      emit_arrow_end('s', *from);
      emit_arrow_end('f', here);
    }
  }

  void add(Picoseconds /*now*/, const Level& level) override {
    emit('C', level.host, kEventLane,
         fmt::format(R"("ts":{},"name":"{} {}","args":{{"{}":{}}})", stamp(level.time), level.owner,
                     level.number, level.name, level.value));
  }

  void add_event(Picoseconds now, HostId host, std::string_view text) override {
    emit('i', host, kEventLane,
         fmt::format(R"("ts":{},"s":"t","name":{})", stamp(now), json_string(text)));
  }

  [[nodiscard]] std::uint64_t size() const override { return file_.size(); }

  void save() override {
    file_.flush();
    file_.check();
  }

 private:
  void emit(char phase, HostId host, std::uint32_t lane, std::string_view fields) {
    const std::uint64_t process = host + 1;
    file_.append(fmt::format("{}\n{{\"ph\":\"{}\",\"pid\":{},\"tid\":{},{}}}",
                             std::exchange(separator_, ","), phase, process,
                             process * kLanesOfAHost + lane, fields));
  }

  void emit_arrow_end(char phase, const Arrows::Anchor& at) {
    emit(phase, at.host, at.lane,
         fmt::format(R"("ts":{},"id":{},"cat":"request","name":"request"{})", stamp(at.time),
                     arrows_drawn_, phase == 'f' ? R"(,"bp":"e")" : ""));
  }

  void name_lane(HostId host, std::uint32_t lane, std::string_view name) {
    emit('M', host, lane,
         fmt::format(R"("name":"thread_name","args":{{"name":{}}})", json_string(name)));
  }

  std::uint32_t find_lane(Picoseconds now, const Span& span) {
    const bool is_in_flight = span.kind == Span::Kind::kInFlight;
    const std::uint32_t group =
        static_cast<std::uint32_t>(span.track) + (is_in_flight ? kTracks : 0);
    std::vector<Lane>& lanes = lanes_[{span.host, group, std::string(span.task_name)}];
    for (Lane& lane : lanes) {
      if (lane.take(now, span.start, span.end)) return lane.number();
    }

    const std::uint32_t made = lanes_made_[span.host][group]++;
    Lane& lane = lanes.emplace_back((group + 1) * kLanesOfATrack + made % kLanesOfATrack);
    lane.take(now, span.start, span.end);
    name_lane(span.host, lane.number(),
              fmt::format("{}{}{}{}", name_of(span.track), span.task_name.empty() ? "" : ": ",
                          span.task_name, is_in_flight ? ", in flight" : ""));
    return lane.number();
  }

  TraceFile file_;
  const char* separator_ = "";
  std::map<std::tuple<HostId, std::uint32_t, std::string>, std::vector<Lane>> lanes_;
  std::vector<std::array<std::uint32_t, std::size_t{2} * kTracks>> lanes_made_;  // By host.
  Arrows arrows_;
  std::uint64_t arrows_drawn_ = 0;
};

}  // namespace

std::unique_ptr<Timeline> make_perfetto_timeline(const std::string& path) {
  return std::make_unique<Perfetto>(path);
}

}  // namespace weir::sim
