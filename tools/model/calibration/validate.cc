#include "tools/model/calibration/validate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace weir::calibration {
namespace {

using Use = Measurement::Use;

constexpr std::uint32_t kLargeBytes = 16 << 10;

// What the value is multiplied by. The file keeps each source's own unit.
double factor_of(const std::string& unit, std::uint32_t bytes) {
  if (unit == "us") return 1;
  if (unit == "Mmsg/s") return 1e6 * bytes;
  if (unit == "Gb/s") return 1e9 / 8;
  if (unit == "GB/s") return 1e9;
  if (unit == "MiB/s") return 1 << 20;
  throw std::logic_error("a measurement has the unknown unit " + unit);
}

Measurement parse(const char* line) {
  std::istringstream stream(line);
  const auto next = [&] {
    std::string field;
    std::getline(stream, field, ',');
    return field;
  };
  Measurement measurement;
  measurement.profile = next();
  measurement.test = Test::named(next());
  const std::string flag = next();
  measurement.test.blueflame = flag != "no-blueflame";
  measurement.test.inline_data = flag != "no-inline";
  measurement.bytes = static_cast<std::uint32_t>(std::stoul(next()));
  measurement.value = std::stod(next());
  measurement.value *= factor_of(next(), measurement.bytes);
  if (next() == "noisy") measurement.use = Use::kNoisy;
  measurement.source = next();
  return measurement;
}

std::vector<Measurement> read_measurements() {
  std::vector<Measurement> all;
  bool holds_out = false;
  for (const char* line : {
#include "tools/model/calibration/measurements.inc"
       }) {
    Measurement next = parse(line);
    if (all.empty() || all.back().profile != next.profile || all.back().test != next.test) {
      holds_out = false;
    }
    if (next.use != Use::kNoisy && std::exchange(holds_out, !holds_out)) next.use = Use::kHeldOut;
    all.push_back(std::move(next));
  }
  return all;
}

template <typename Filter>
Errors errors_of(std::span<const Row> rows, Filter counts) {
  std::vector<double> errors;
  for (const Row& row : rows) {
    if (row.measured.use != Use::kNoisy && counts(row.measured)) {
      errors.push_back(std::abs(row.error()));
    }
  }
  if (errors.empty()) return {};
  std::ranges::sort(errors);
  const std::size_t count = errors.size();
  return {count, (errors[(count - 1) / 2] + errors[count / 2]) / 2, errors.back()};
}

Summary summarise(const std::string& profile, std::span<const Row> rows) {
  using M = const Measurement&;
  return {profile,
          errors_of(rows, [](M m) { return m.test.is_latency; }),
          errors_of(rows, [](M m) { return !m.test.is_latency && m.bytes < kLargeBytes; }),
          errors_of(rows, [](M m) { return !m.test.is_latency && m.bytes >= kLargeBytes; }),
          errors_of(rows, [](M m) { return m.test.is_latency && m.use == Use::kHeldOut; }),
          errors_of(rows, [](M m) { return !m.test.is_latency && m.use == Use::kHeldOut; })};
}

}  // namespace

double Measurement::bound() const {
  if (test.is_latency) return 0.15;
  if (bytes < kLargeBytes) return 0.20;
  return profile == "connectx-2" ? 0.10 : 0.05;  // Its verbs disagree with each other by 12%.
}

const std::vector<Measurement>& measurements() {
  static const std::vector<Measurement> all = read_measurements();
  return all;
}

bool Row::holds() const {
  return measured.use == Use::kNoisy || std::abs(error()) <= measured.bound();
}

bool Validation::holds() const {
  return std::ranges::all_of(rows, &Row::holds) &&
         std::ranges::all_of(summaries, [](const Summary& summary) {
           return summary.latency.median <= kMedianLatencyBound;
         });
}

Row compare(const Measurement& measurement, const sim::Profile& profile) {
  const Figures figures = perftest(measurement.test, measurement.bytes, profile);
  return {measurement, measurement.test.is_latency ? figures.latency_us : figures.bytes_per_second};
}

void refuse_unmeasured(const sim::Profile& profile) {
  throw std::invalid_argument(
      fmt::format(R"(there are no measurements of '{}'; set the profile's "name" to one of {})",
                  profile.name, fmt::join(sim::Profile::names(), ", ")));
}

Validation validate(const std::vector<sim::Profile>& profiles) {
  Validation validation;
  std::vector<Row>& rows = validation.rows;
  for (const sim::Profile& profile : profiles) {
    const std::size_t first = rows.size();
    for (const Measurement& measurement : measurements()) {
      if (measurement.profile == profile.name) rows.push_back(compare(measurement, profile));
    }
    if (rows.size() == first) refuse_unmeasured(profile);
    validation.summaries.push_back(summarise(profile.name, std::span(rows).subspan(first)));
  }
  if (profiles.size() > 1) validation.summaries.push_back(summarise("all", rows));
  return validation;
}

Validation validate() {
  std::vector<sim::Profile> profiles;
  for (const std::string_view name : sim::Profile::names()) {
    profiles.push_back(sim::Profile::named(name));
  }
  return validate(profiles);
}

}  // namespace weir::calibration
