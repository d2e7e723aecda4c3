// Contenders take turns, so that all of them meet the same machine.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/harness/trial.h"

namespace weir::bench {

struct Contender {
  std::string name;
  std::function<Figures()> run;
};

struct Spread {
  double median = 0;
  double least = 0;
  double most = 0;
};

// Each contender's figures, round by round.
class Rounds {
 public:
  // Runs each contender once a round. Who goes first changes every round.
  void take(int rounds, std::vector<Contender> contenders);

  // Gives the other contenders a figure that is, round by round, combine(their `figure`, `base`'s).
  void derive(const std::string& name, const std::string& figure, const std::string& base,
              const std::function<double(double, double)>& combine);

  // Nothing if the contender did not give that figure.
  [[nodiscard]] std::optional<Spread> spread(const std::string& contender,
                                             const std::string& figure) const;

  // The contender must have given that figure.
  [[nodiscard]] double median(const std::string& contender, const std::string& figure) const;

  [[nodiscard]] const std::vector<std::string>& contenders() const { return contenders_; }

 private:
  std::vector<std::string> contenders_;
  std::map<std::pair<std::string, std::string>, std::vector<double>> samples_;
};

}  // namespace weir::bench
