// Sizes, counts and times, as people type them.
#include <string>

#include "core/settings/units.h"
#include "props/parsers/fuzz.h"

namespace weir::units {
namespace {

using fuzzing::unless_refused;

auto size_of(std::string_view text, std::uint64_t min = 0, std::uint64_t max = UINT64_MAX) {
  return unless_refused([&] { return parse_size(text, min, max); });
}

auto count_of(std::string_view text) {
  return unless_refused([&] { return parse_count(text, 0, UINT64_MAX); });
}

auto duration_of(std::string_view text, Duration min = {}, Duration max = Duration::max()) {
  return unless_refused([&] { return parse_duration(text, min, max); });
}

std::string untidy(std::string_view text) {
  std::string changed = " \t" + std::string(text) + "\r\n";
  for (char& c : changed) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return changed;
}

void check_size(std::string_view text) {
  const auto bytes = size_of(text);
  WEIR_ASSERT(size_of(untidy(text)) == bytes);
  if (const auto count = count_of(text)) {
    WEIR_ASSERT(count_of(untidy(text)) == count && count_of(std::to_string(*count)) == count);
    // A size may be refused as too large, but is never rounded.
    WEIR_ASSERT(bytes == count || (!bytes && *count > UINT32_MAX));
    if (*count <= UINT32_MAX) WEIR_ASSERT(size_of(std::string(text) + "KiB") == *count * 1024);
  }
  if (!bytes) return;
  WEIR_ASSERT(size_of(text, *bytes, *bytes) == bytes);
  WEIR_ASSERT(*bytes == 0 || !size_of(text, 0, *bytes - 1));
  WEIR_ASSERT(*bytes == UINT64_MAX || !size_of(text, *bytes + 1));
  if (*bytes < 1024) WEIR_ASSERT(size_of(format_size(*bytes)) == bytes);
}

void check_duration(std::string_view text) {
  const auto duration = duration_of(text);
  WEIR_ASSERT(duration_of(untidy(text)) == duration);
  if (!duration) return;
  WEIR_ASSERT(*duration >= Duration::zero() && !count_of(text));
  WEIR_ASSERT(duration_of(text, *duration, *duration) == duration);
  WEIR_ASSERT(duration->count() == 0 || !duration_of(text, {}, *duration - Duration(1)));

  // What is printed can be typed back, and is right to three digits.
  if (duration->count() < 1000 || *duration > std::chrono::hours(24)) return;
  const auto printed = duration_of(format_duration(*duration));
  WEIR_ASSERT(printed && std::chrono::abs(*printed - *duration) <= *duration / 199);
}

}  // namespace
}  // namespace weir::units

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // The text comes from a C string, and a refusal that quotes it is one too.
  std::string_view text = weir::fuzzing::Input(data, size).rest();
  text = text.substr(0, text.find('\0'));
  weir::units::check_size(text);
  weir::units::check_duration(text);
  return 0;
}
