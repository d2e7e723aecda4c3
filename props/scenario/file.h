// A scenario as versioned JSON.
#pragma once

#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

#include "props/scenario/scenario.h"

namespace weir::props {

inline constexpr unsigned kScenarioVersion = 1;
inline constexpr std::size_t kMaxScenarioFileBytes = std::size_t{1} << 20;

// Its message names the field, or the line of a syntax error.
class BadScenario : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// `note` is for people; reading passes over it.
std::string to_text(const Scenario& scenario, std::string_view note = {});
Scenario from_text(std::string_view text);

Scenario load(const std::filesystem::path& file);

}  // namespace weir::props
