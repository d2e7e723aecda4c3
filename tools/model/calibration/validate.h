// The model against published measurements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "sim/profile.h"
#include "tools/model/calibration/perftest.h"

namespace weir::calibration {

// One row of measurements.csv.
struct Measurement {
  enum class Use : std::uint8_t {
    kFitted,   // Every other size of a series, from its first.
    kHeldOut,  // The sizes between, which the fit never sees.
    kNoisy,    // Irregular in its source. It is shown, but neither fitted nor judged.
  };

  std::string profile;
  Test test;
  std::uint32_t bytes = 0;
  double value = 0;  // Microseconds for a latency test, and otherwise bytes a second.
  Use use = Use::kFitted;
  std::string source;  // A URL.

  // The largest error that the row may have, as a fraction.
  [[nodiscard]] double bound() const;
};

// By profile, then test, then size.
const std::vector<Measurement>& measurements();

struct Row {
  Measurement measured;
  double modeled = 0;  // In the measurement's unit.

  [[nodiscard]] double error() const { return modeled / measured.value - 1; }
  [[nodiscard]] bool holds() const;  // A noisy row always does.
};

// Of absolute errors, as fractions.
struct Errors {
  std::size_t rows = 0;
  double median = 0;
  double worst = 0;
};

struct Summary {
  std::string profile;  // Or "all".
  Errors latency;       // These three leave out only the noisy rows.
  Errors small_bandwidth;
  Errors large_bandwidth;  // From 16 KiB up.
  Errors held_out_latency;
  Errors held_out_bandwidth;
};

struct Validation {
  static constexpr double kMedianLatencyBound = 0.05;

  std::vector<Row> rows;
  std::vector<Summary> summaries;  // For each profile, and then for all if there are several.

  [[nodiscard]] bool holds() const;
};

Row compare(const Measurement& measurement, const sim::Profile& profile);

// Throws std::invalid_argument, which lists the names that have measurements.
[[noreturn]] void refuse_unmeasured(const sim::Profile& profile);

// Each profile against the measurements that bear its name. Throws std::invalid_argument if it has
// none.
Validation validate(const std::vector<sim::Profile>& profiles);
Validation validate();  // Those that are built in.

}  // namespace weir::calibration
