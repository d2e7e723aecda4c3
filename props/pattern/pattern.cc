#include "props/pattern/pattern.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace weir::props {

Pattern::Pattern(std::size_t longest, Shape shape)
    : period_(shape.period), table_(period_ + longest) {
  std::minstd_rand random;  // The standard fixes its sequence.
  for (std::byte& byte : std::span(table_).first(period_)) {
    byte = std::byte{std::max(static_cast<std::uint8_t>(random() >> 8), shape.least_byte)};
  }
  for (std::size_t at = period_; at < table_.size(); at += period_) {
    std::memcpy(&table_[at], table_.data(), std::min(period_, table_.size() - at));
  }
}

std::span<const std::byte> pattern_at(std::uint64_t stream, std::uint64_t offset,
                                      std::size_t length) {
  // Never destroyed, as a test's threads may outlive main().
  static const Pattern& shared = *new Pattern(kPatternPeriod);
  return shared.at(stream % kPatternPeriod * 40'009 + offset, length);
}

std::vector<std::byte> pattern(std::size_t length, std::uint64_t stream) {
  std::vector<std::byte> bytes(length);
  for (std::size_t at = 0; at < length; at += kPatternPeriod) {
    const auto part = pattern_at(stream, at, std::min<std::size_t>(length - at, kPatternPeriod));
    std::memcpy(&bytes[at], part.data(), part.size());
  }
  return bytes;
}

std::size_t matching_bytes(std::uint64_t stream, std::uint64_t offset,
                           std::span<const std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += kPatternPeriod) {
    const auto part =
        bytes.subspan(done, std::min<std::size_t>(bytes.size() - done, kPatternPeriod));
    const auto expected = pattern_at(stream, offset + done, part.size());
    if (std::memcmp(part.data(), expected.data(), part.size()) != 0) {
      return done +
             static_cast<std::size_t>(std::ranges::mismatch(part, expected).in1 - part.begin());
    }
  }
  return bytes.size();
}

}  // namespace weir::props
