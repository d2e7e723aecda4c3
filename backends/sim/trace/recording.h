#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "backends/sim/recorder.h"

namespace weir::sim {

class Timeline;

// A trace on its way to a file: SystemC's waveforms if the name ends in .vcd, and otherwise JSON
// for Perfetto. Its memory does not grow with the run. Runs follow each other on its clock.
class Recording final : public Recorder {
 public:
  // What a browser can still open. The run goes on unrecorded.
  static constexpr std::uint64_t kMostBytes = std::uint64_t{512} << 20;

  // Throws std::runtime_error if the file cannot be written. It keeps what it held until a run
  // begins.
  explicit Recording(const std::string& path, std::uint64_t most_bytes = kMostBytes);
  ~Recording() override;  // Calls try_to_save().

  // Puts all that was recorded in the file, even by a forked child that has crashed since. Throws
  // std::runtime_error if any write has failed.
  void save();
  bool try_to_save();  // For when another failure matters more.

  [[nodiscard]] bool is_full() const;

  void begin_run() override;
  void add_host(std::string_view address) override;
  void on_span(Picoseconds now, const Span& span) override;
  void on_level(Picoseconds now, const Level& level) override;
  void on_event(Picoseconds now, HostId host, std::string_view text) override;

 private:
  bool has_room(Picoseconds now);

  std::unique_ptr<Timeline> timeline_;
  std::uint64_t most_bytes_;
  bool has_ended_ = false;
  std::vector<std::string> addresses_;  // By the timeline's numbers,
  std::vector<HostId> hosts_;           // which are these, by the run's.
  Picoseconds origin_ = 0;              // Of this run.
  Picoseconds latest_ = 0;
  std::map<std::tuple<HostId, std::uint64_t, std::string_view>, std::uint64_t> levels_;
};

}  // namespace weir::sim
