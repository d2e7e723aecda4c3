#include "core/settings/units.h"

#include <gtest/gtest.h>

#include <limits>
#include <stdexcept>

namespace weir::units {
namespace {

std::uint64_t size(std::string_view text) { return parse_size(text, 2, 512 << 20); }

TEST(ParseSize, EverySpellingMeansTheSame) {
  for (const char* text : {"65536", "065536", "65536B", "65536 bytes", "64k", "64K", "64kB", "64KB",
                           "64Ki", "64KiB", "64kib", "64 KiB", " 64k\r\n", "64.0k", "0.0625M"}) {
    EXPECT_EQ(size(text), 65536U) << text;
  }
  EXPECT_EQ(size("1.5m"), 1572864U);
  EXPECT_EQ(size("0.5GiB"), 536870912U);
}

TEST(ParseSize, RefusesWhatIsNoSizeOrAmbiguous) {
  for (const char* text : {"", " ", "k", "64q", "64kk", "64 k b", "0x40", "1e3", "4,096", "4.096",
                           "4.000", "1.3k", "nan", "inf", "-64k"}) {
    EXPECT_THROW(size(text), std::invalid_argument) << text;
  }
}

TEST(ParseSize, HoldsItsLimitsWithoutOverflow) {
  EXPECT_EQ(size("2"), 2U);
  EXPECT_EQ(size("536870912"), 536870912U);
  // The last two are 1024 modulo 2^64.
  for (const char* text : {"1", "536870913", "1T", "18446744073709552640", "18014398509481985k"}) {
    EXPECT_THROW(size(text), std::invalid_argument) << text;
  }
}

TEST(ParseCount, IsDecimalAndBounded) {
  constexpr std::uint64_t kMax = std::numeric_limits<std::uint64_t>::max();
  EXPECT_EQ(parse_count(" 010\r", 8, 16), 10U);
  EXPECT_EQ(parse_count("18446744073709551615", 0, kMax), kMax);
  for (const char* text : {"", "-1", "1.5", "1k", "18446744073709551616"}) {
    EXPECT_THROW(parse_count(text, 0, kMax), std::invalid_argument) << text;
  }
  EXPECT_THROW(parse_count("7", 8, 16), std::invalid_argument);
  EXPECT_THROW(parse_count("17", 8, 16), std::invalid_argument);
}

TEST(Format, ReadsWell) {
  EXPECT_EQ(format_size(1), "1 byte");
  EXPECT_EQ(format_size(1023), "1023 bytes");
  EXPECT_EQ(format_size(65536), "64 KiB");
  EXPECT_EQ(format_size(1572864), "1.50 MiB");
  EXPECT_EQ(format_count(1002003), "1,002,003");
  EXPECT_EQ(format_duration(Duration(999)), "999 ns");
  EXPECT_EQ(format_duration(Duration(12'340)), "12.3 us");
  EXPECT_EQ(format_duration(Duration(999'700)), "1.00 ms");
  EXPECT_EQ(format_duration(std::chrono::hours(1)), "3600 s");
}

}  // namespace
}  // namespace weir::units
