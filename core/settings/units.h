// Quantities as people type and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "weir/options.h"

namespace weir::units {

// A value read from a file or a variable may come with spaces or a carriage return.
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

// Takes "4099", "64k", "64 KiB", "1.5MB" and the like, in any case. Every unit is a power of 1024.
// Throws std::invalid_argument for anything else, and for a size outside `min` to `max`.
std::uint64_t parse_size(std::string_view text, std::uint64_t min, std::uint64_t max);

// Likewise for a decimal number with no unit.
std::uint64_t parse_count(std::string_view text, std::uint64_t min, std::uint64_t max);

// Likewise for "250ms", "1.5 s", "100us" or "2min". The unit is required.
Duration parse_duration(std::string_view text, Duration min, Duration max);

std::string format_size(std::uint64_t bytes);    // "1 byte", "64 KiB", "1.50 MiB"
std::string format_count(std::uint64_t count);   // "1,048,576"
std::string format_duration(Duration duration);  // "950 ns", "1.25 ms"

// Zero if no time passed.
double per_second(std::uint64_t amount, Duration duration);

}  // namespace weir::units
