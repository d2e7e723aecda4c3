// `weir doctor`: whether programs can use RDMA on this host, and if not, what to do.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/cli/survey.h"

namespace weir::cli {

struct Finding {
  enum class Verdict : std::uint8_t { kOk, kWarning, kProblem };

  Verdict verdict;
  std::string check;
  std::string text;
  std::string fix{};  // Empty only if all is well.
};

struct Diagnosis {
  std::vector<Finding> findings;

  [[nodiscard]] bool is_ready() const;  // Whether no finding is a problem.
};

Diagnosis diagnose(const Survey& survey);

std::string as_text(const Diagnosis& diagnosis);
std::string as_json(const Diagnosis& diagnosis);

}  // namespace weir::cli
