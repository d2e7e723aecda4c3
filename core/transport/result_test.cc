#include "weir/result.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "core/transport/assert.h"

namespace weir {
namespace {

constexpr Error kBroken{std::errc::broken_pipe, "it broke; mend it"};

TEST(Result, HoldsAValueAndNoError) {
  Result<std::string> result = std::string("abc");
  ASSERT_TRUE(result);
  result->push_back('d');
  EXPECT_EQ(*result, "abcd");
  EXPECT_EQ(std::as_const(result).value(), "abcd");
  EXPECT_EQ(result.error().code(), std::errc{});
}

TEST(Result, ZeroIsAValue) { EXPECT_TRUE(Result<int>(0)); }

TEST(Result, GivesUpAValueThatOnlyMoves) {
  EXPECT_EQ(*Result<std::unique_ptr<int>>(std::make_unique<int>(7)).value(), 7);
}

TEST(Result, ValueThrowsTheErrorWithItsCodeAndOnlyItsOwnWords) {
  Result<int> result = kBroken;
  EXPECT_FALSE(result);
  EXPECT_THROW(std::as_const(result).value(), std::system_error);
  try {
    result.value();
    FAIL() << "nothing was thrown";
  } catch (const std::system_error& thrown) {
    EXPECT_EQ(thrown.code(), std::errc::broken_pipe);
    EXPECT_STREQ(thrown.what(), kBroken.message());
  }
}

TEST(Status, IsSuccessUnlessGivenAnError) {
  EXPECT_TRUE(Status{});
  EXPECT_NO_THROW(Status{}.value());
  EXPECT_FALSE(Status{kBroken});
  EXPECT_THROW(Status{kBroken}.value(), std::system_error);
}

TEST(AssertDeathTest, AbortsWithTheConditionAndItsPlace) {
  const int two = 2;
  WEIR_ASSERT(two == 2);
  EXPECT_DEATH(WEIR_ASSERT(two == 3), "result_test.cc:[0-9]+: assertion failed: two == 3");
}

}  // namespace
}  // namespace weir
