#include "tools/bench/harness/rounds.h"

#include <algorithm>
#include <stdexcept>

namespace weir::bench {

void Rounds::take(int rounds, std::vector<Contender> contenders) {
  for (const Contender& contender : contenders) {
    if (std::ranges::count(contenders_, contender.name) == 0) contenders_.push_back(contender.name);
  }
  for (int round = 0; round < rounds && !contenders.empty(); ++round) {
    for (const Contender& contender : contenders) {
      for (const auto& [figure, value] : contender.run()) {
        samples_[{contender.name, figure}].push_back(value);
      }
    }
    std::ranges::rotate(contenders, contenders.begin() + 1);
  }
}

void Rounds::derive(const std::string& name, const std::string& figure, const std::string& base,
                    const std::function<double(double, double)>& combine) {
  if (!samples_.contains({base, figure})) return;
  for (const std::string& contender : contenders_) {
    if (contender == base || !samples_.contains({contender, figure})) continue;
    std::ranges::transform(samples_[{contender, figure}], samples_[{base, figure}],
                           std::back_inserter(samples_[{contender, name}]), combine);
  }
}

std::optional<Spread> Rounds::spread(const std::string& contender,
                                     const std::string& figure) const {
  if (!samples_.contains({contender, figure})) return std::nullopt;
  std::vector<double> values = samples_.at({contender, figure});
  std::ranges::sort(values);
  const double middle = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  return Spread{middle, values.front(), values.back()};
}

double Rounds::median(const std::string& contender, const std::string& figure) const {
  if (const std::optional<Spread> found = spread(contender, figure)) return found->median;
  throw std::logic_error(contender + " gave no " + figure + "; report a bug");
}

}  // namespace weir::bench
