#include "core/settings/units.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <stdexcept>

namespace weir::units {
namespace {

// Past this a double would round the number, or the limit that it is compared with.
constexpr std::uint64_t kLargestExact = (std::uint64_t{1} << 53) - 1;

std::optional<double> bytes_per(std::string_view typed_unit) {
  const std::string unit = to_lower(typed_unit);
  if (unit.empty() || unit == "b" || unit == "byte" || unit == "bytes") return 1;

  const std::size_t power = std::string_view("kmgt").find(unit.front());
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "b" && rest != "i" && rest != "ib") return std::nullopt;
  return std::pow(1024.0, static_cast<double>(power + 1));
}

std::optional<double> nanoseconds_per(std::string_view typed_unit) {
  const std::string unit = to_lower(typed_unit);
  if (unit == "us" || unit == "µs" || unit == "usec") return 1e3;
  if (unit == "ms" || unit == "msec") return 1e6;
  if (unit == "s" || unit == "sec" || unit == "second" || unit == "seconds") return 1e9;
  if (unit == "m" || unit == "min") return 60e9;
  return std::nullopt;
}

std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

// Not by std::tolower, which follows the locale of whatever program Weir is loaded into.
std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::uint64_t parse_size(std::string_view text, std::uint64_t min, std::uint64_t max) {
  text = trim(text);
  const char* const end = text.data() + text.size();
  double number = 0;
  const auto parsed = std::from_chars(text.begin(), end, number, std::chars_format::fixed);
  const std::optional<double> unit = bytes_per(trim({parsed.ptr, end}));
  if (parsed.ec != std::errc{} || !std::isfinite(number) || !unit) {
    throw std::invalid_argument(
        fmt::format("'{}' is not a size; write it like 4096, 64k, 64KiB or 1M", text));
  }

  max = std::min(max, kLargestExact);
  const double bytes = number * *unit;
  if (bytes < static_cast<double>(min) || bytes > static_cast<double>(max)) {
    throw std::invalid_argument(fmt::format("{} is out of range; give a size from {} to {}", text,
                                            format_size(min), format_size(max)));
  }
  // "4.096" may mean 4096, so a fraction needs a unit, and must then come out whole.
  if (bytes != std::floor(bytes) || (*unit == 1 && text.find('.') != std::string_view::npos)) {
    throw std::invalid_argument(
        fmt::format("{} is not a whole number of bytes; write it like 1536 or 1.5k", text));
  }
  return static_cast<std::uint64_t>(bytes);
}

std::uint64_t parse_count(std::string_view text, std::uint64_t min, std::uint64_t max) {
  text = trim(text);
  const char* const end = text.data() + text.size();
  std::uint64_t count = 0;
  const auto parsed = std::from_chars(text.begin(), end, count);
  if (parsed.ec != std::errc{} || parsed.ptr != end || count < min || count > max) {
    throw std::invalid_argument(
        fmt::format("cannot use '{}'; give a whole number from {} to {}", text, min, max));
  }
  return count;
}

Duration parse_duration(std::string_view text, Duration min, Duration max) {
  text = trim(text);
  const char* const end = text.data() + text.size();
  double number = 0;
  const auto parsed = std::from_chars(text.begin(), end, number, std::chars_format::fixed);
  const std::optional<double> unit = nanoseconds_per(trim({parsed.ptr, end}));
  if (parsed.ec != std::errc{} || !std::isfinite(number) || !unit) {
    throw std::invalid_argument(
        fmt::format("'{}' is not a time with a unit; write it like 250ms or 2s", text));
  }

  max = std::min(max, Duration(kLargestExact));
  const double nanoseconds = std::round(number * *unit);
  if (nanoseconds < static_cast<double>(min.count()) ||
      nanoseconds > static_cast<double>(max.count())) {
    throw std::invalid_argument(fmt::format("{} is out of range; give a time from {} to {}", text,
                                            format_duration(min), format_duration(max)));
  }
  return Duration(static_cast<Duration::rep>(nanoseconds));
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} {}", bytes, bytes == 1 ? "byte" : "bytes");
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  std::size_t index = 0;
  std::uint64_t unit = 1024;
  for (; index + 1 < kUnits.size() && bytes / unit >= 1024; ++index) unit *= 1024;
  if (bytes % unit == 0) return fmt::format("{} {}", bytes / unit, kUnits[index]);
  return three_digits(static_cast<double>(bytes) / static_cast<double>(unit)) + ' ' + kUnits[index];
}

std::string format_count(std::uint64_t count) {
  if (count < 1000) return std::to_string(count);
  return fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

std::string format_duration(Duration duration) {
  if (duration.count() < 1000) return fmt::format("{} ns", duration.count());
  auto value = static_cast<double>(duration.count());
  for (const char* unit : {"us", "ms"}) {
    value /= 1000;
    if (value < 999.5) return three_digits(value) + ' ' + unit;
  }
  return three_digits(value / 1000) + " s";
}

double per_second(std::uint64_t amount, Duration duration) {
  if (duration <= Duration::zero()) return 0;
  return static_cast<double>(amount) / std::chrono::duration<double>(duration).count();
}

}  // namespace weir::units
