#include "tools/model/calibration/fit.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "sim/profile_keys.h"

namespace weir::calibration {
namespace {

using sim::Parameter;
using sim::Profile;
using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// The step that best cancels `errors`, if each coordinate moves them as its column of `slopes`
// says. Damping shortens it. Gauss-Seidel, which converges because the problem is convex.
Vector best_step(const std::vector<Vector>& slopes, Vector errors, double damping) {
  constexpr int kSweeps = 2000;
  Vector step(slopes.size());
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (std::size_t i = 0; i < step.size(); ++i) {
      const double change =
          -(dot(slopes[i], errors) + damping * step[i]) / (dot(slopes[i], slopes[i]) + damping);
      step[i] += change;
      for (std::size_t row = 0; row < errors.size(); ++row) errors[row] += change * slopes[i][row];
    }
  }
  return step;
}

// By a factor of e^step, to three digits: the measurements have no more.
void scale(Profile& profile, const Parameter& parameter, double step) {
  const double value = parameter.get(profile) * std::exp(step);
  const double unit = std::pow(10, std::floor(std::log10(value)) - 2);
  parameter.set(profile,
                std::clamp(std::round(value / unit) * unit,
                           std::max(parameter.least, parameter.resolution()), parameter.most));
}

// Levenberg and Marquardt's method, on the parameters' logarithms.
class Fit {
 public:
  Fit(const Profile& profile, std::span<const Measurement> measurements) {
    for (const Measurement& row : measurements) {
      if (row.profile == profile.name && row.use == Measurement::Use::kFitted) rows_.push_back(row);
    }
    if (rows_.empty()) refuse_unmeasured(profile);
    for (std::size_t i = 0; i < sim::parameters().size(); ++i) {
      const Parameter& parameter = sim::parameters()[i];
      const bool is_a_quantity =
          parameter.kind == Parameter::Kind::kReal || parameter.kind == Parameter::Kind::kCount;
      if (profile.standings[i] == sim::Standing::kFitted && is_a_quantity &&
          parameter.get(profile) > 0) {
        free_.push_back(&parameter);
      }
    }
  }

  // Says whether it found a profile that is better by a hundredth.
  bool improve(Profile& profile) const {
    const Vector errors = errors_of(profile);
    std::vector<Vector> slopes;
    slopes.reserve(free_.size());
    for (const Parameter* parameter : free_)
      slopes.push_back(slope_of(*parameter, profile, errors));

    for (const double damping : {0.01, 0.1, 1.0, 10.0, 100.0}) {
      const Vector step = best_step(slopes, errors, damping);
      Profile trial = profile;
      for (std::size_t i = 0; i < free_.size(); ++i) scale(trial, *free_[i], step[i]);
      const Vector after = errors_of(trial);
      if (dot(after, after) < 0.99 * dot(errors, errors)) {
        profile = trial;
        return true;
      }
    }
    return false;
  }

 private:
  [[nodiscard]] Vector errors_of(const Profile& profile) const {
    Vector errors;
    for (const Measurement& row : rows_)
      errors.push_back(compare(row, profile).error() / row.bound());
    return errors;
  }

  [[nodiscard]] Vector slope_of(const Parameter& parameter, Profile profile,
                                const Vector& errors) const {
    const double value = parameter.get(profile);
    const double nudge = std::max(0.02 * value, parameter.resolution());
    parameter.set(profile, value + nudge <= parameter.most ? value + nudge : value - nudge);
    const double step = std::log(parameter.get(profile) / value);
    Vector slope = errors_of(profile);
    for (std::size_t row = 0; row < slope.size(); ++row)
      slope[row] = (slope[row] - errors[row]) / step;
    return slope;
  }

  std::vector<Measurement> rows_;
  std::vector<const Parameter*> free_;
};

}  // namespace

Profile fit(Profile profile, std::span<const Measurement> measurements) {
  const Fit problem(profile, measurements);
  while (problem.improve(profile)) {
  }
  return profile;
}

}  // namespace weir::calibration
