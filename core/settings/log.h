// Lines for the user of a program that Weir is loaded into. None of these changes errno, calls
// malloc except through operator new, or writes to a standard error that is a network socket.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "core/settings/settings.h"

namespace weir::settings {

// Short, and with no control character.
std::string as_one_line(std::string_view text);

// Writes "weir: MESSAGE" to standard error.
void warn(std::string_view message);

// Writes "weir[PID]: MESSAGE" to `destination`, which is as Settings::log.
void write_log(const std::string& destination, std::string_view message);

// For good, since a seccomp filter may kill the process for the calls that a line takes.
void stop_logging();

// An address is spelled out only if the line is written.
template <typename Value>
decltype(auto) spelled(const Value& value) {
  if constexpr (requires { value.to_string(); }) {
    return value.to_string();
  } else {
    return (value);
  }
}

// Explains a decision, if WEIR_LOG asks for that.
template <typename... Values>
void log(fmt::format_string<decltype(spelled(std::declval<Values>()))...> format,
         const Values&... values) {
  const std::string& destination = current().log;
  if (destination.empty()) return;
  write_log(destination, fmt::format(format, spelled(values)...));
}

}  // namespace weir::settings
