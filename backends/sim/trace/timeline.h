#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "sim/trace.h"

namespace weir::sim {

// A trace in one format. It has one clock and one set of hosts, however many runs go into it.
class Timeline {
 public:
  virtual ~Timeline() = default;

  // Until the first of these, the file keeps what it held.
  virtual void begin_run() = 0;
  virtual void add_host(std::string_view address) = 0;  // They are numbered from 0.

  virtual void add(Picoseconds now, const Span& span) = 0;
  virtual void add(Picoseconds now, const Level& level) = 0;
  virtual void add_event(Picoseconds now, HostId host, std::string_view text) = 0;

  [[nodiscard]] virtual std::uint64_t size() const = 0;  // In bytes on the disk.

  // Puts all that was added in the file. Only this throws.
  virtual void save() = 0;
};

std::unique_ptr<Timeline> make_perfetto_timeline(const std::string& path);
std::unique_ptr<Timeline> make_waveforms(const std::string& path);

}  // namespace weir::sim
