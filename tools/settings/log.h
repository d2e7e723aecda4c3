// Lines for the user of a program that Weir is loaded into. None of these changes errno.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "tools/settings/settings.h"

namespace weir::settings {

// Short, and with no control character.
std::string as_one_line(std::string_view text);

// Writes "weir: MESSAGE" to standard error.
void warn(std::string_view message);

// Writes "weir[PID]: MESSAGE" to `destination`, which is as Settings::log.
void write_log(const std::string& destination, std::string_view message);

// Explains a decision, if WEIR_LOG asks for that.
template <typename... Values>
void log(fmt::format_string<Values...> format, Values&&... values) {
  const std::string& destination = current().log;
  if (destination.empty()) return;
  write_log(destination, fmt::format(format, std::forward<Values>(values)...));
}

}  // namespace weir::settings
