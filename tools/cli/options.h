// The kinds of argument that several subcommands take.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "core/settings/settings.h"
#include "core/settings/units.h"
#include "sim/profile.h"
#include "tools/cli/command.h"
#include "weir/address.h"
#include "weir/options.h"

namespace weir::cli {

struct Range {
  std::uint64_t min = 0;
  std::uint64_t max = std::numeric_limits<std::uint64_t>::max();
};

// CLI11's own numbers would take "010" for 8. Stored is what `Target` holds, if it is an optional.
template <typename Target, typename Stored = Target>
Argument add_count(Command command, const std::string& name, Target& target, Range range,
                   const std::string& help) {
  const auto store = [&target, range](const std::string& text) {
    target = static_cast<Stored>(units::parse_count(text, range.min, range.max));
  };
  return command.option(name, "N", store, help);
}

template <typename Target, typename Stored = Target>
Argument add_size(Command command, const std::string& name, Target& target, Range range,
                  const std::string& help) {
  const auto store = [&target, range](const std::string& text) {
    target = static_cast<Stored>(units::parse_size(text, range.min, range.max));
  };
  return command.option(name, "SIZE", store, help);
}

// Which of `words` was typed, in any case. Throws std::invalid_argument if none.
std::string_view choose(const std::string& text, std::initializer_list<std::string_view> words);

Argument add_seed(Command command, std::uint64_t& seed);
std::string profile_help();
Argument add_profile_option(Command command, sim::Profile& profile,
                            const std::string& help = profile_help());
Argument add_address(Command command, std::optional<Address>& address);
void add_socket_sizes(Command command, Options& sizes);
Argument add_setting(Command command, const settings::Variable& variable,
                     const Command::Store& store);

}  // namespace weir::cli
