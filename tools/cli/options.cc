#include "tools/cli/options.h"

#include <fmt/format.h>

#include <algorithm>

namespace weir::cli {

std::string_view choose(const std::string& text, std::initializer_list<std::string_view> words) {
  const auto* const found = std::ranges::find(words, units::to_lower(units::trim(text)));
  if (found != words.end()) return *found;
  const auto* const last = words.end() - 1;
  throw std::invalid_argument(fmt::format("cannot use '{}'; give {} or {}", text,
                                          fmt::join(words.begin(), last, ", "), *last));
}

Argument add_seed(Command command, std::uint64_t& seed) {
  return add_count(command, "--seed", seed, {},
                   fmt::format("Decides the whole simulated run (default {})", seed));
}

std::string profile_help() {
  return fmt::format("{}, or a JSON file (default {})", fmt::join(sim::Profile::names(), ", "),
                     sim::Profile::kDefaultName);
}

Argument add_profile_option(Command command, sim::Profile& profile, const std::string& help) {
  const auto store = [command, &profile](const std::string& text) {
    const std::string name_or_file(units::trim(text));
    profile = sim::Profile::load(name_or_file);
    command.claim_file(name_or_file);
  };
  return command.option("--profile", "NAME|FILE", store, help);
}

Argument add_address(Command command, std::optional<Address>& address) {
  const auto store = [&address](const std::string& text) {
    const Result<Address> parsed = Address::parse(units::trim(text));
    if (!parsed) throw UsageError(fmt::format("'{}': {}", text, parsed.error().message()));
    address = *parsed;
  };
  return command.positional("ADDRESS:PORT", store, "Such as 192.0.2.1:7471 or [2001:db8::1]:7471");
}

Argument add_setting(Command command, const settings::Variable& variable,
                     const Command::Store& store) {
  if (variable.value_name == nullptr) return command.flag(variable.flag, store, variable.help);
  return command.option(variable.flag, variable.value_name, store, variable.help);
}

void add_socket_sizes(Command command, Options& sizes) {
  const auto buffer = [&](const char* name, std::size_t& bytes, const char* which) {
    const auto store = [&bytes](const std::string& text) {
      bytes = units::to_lower(units::trim(text)) == "auto"
                  ? Options::kAutomatic
                  : units::parse_size(text, Options::kMinBufferBytes, Options::kMaxBufferBytes);
    };
    const std::string help = fmt::format("{} buffer, such as 64k or 1MiB (default auto)", which);
    return command.option(name, "SIZE", store, help);
  };
  const auto queue = [&](const char* name, std::uint32_t& size, const char* help) {
    return add_count(command, name, size, {Options::kMinQueueSize, Options::kMaxQueueSize},
                     fmt::format("{} (default {})", help, size));
  };
  for (Argument argument : {
           buffer("--sndbuf", sizes.send_buffer_bytes, "Send"),
           buffer("--rcvbuf", sizes.receive_buffer_bytes, "Receive"),
           queue("--sq", sizes.send_queue_size, "Send queue: work requests in flight"),
           queue("--rq", sizes.receive_queue_size, "Receive queue: the peer's credit"),
           add_size(
               command, "--inline", sizes.inline_bytes, {0, Options::kMaxInlineBytes},
               fmt::format("Largest send inside its request (default {})", sizes.inline_bytes)),
       }) {
    argument.group("Socket sizes");
  }
}

}  // namespace weir::cli
