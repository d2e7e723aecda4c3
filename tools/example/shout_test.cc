#include "tools/example/shout.h"

#include <gtest/gtest.h>

#include <system_error>

#include "weir/world.h"

namespace shout {
namespace {

const weir::Address kServer = weir::Address::parse("192.0.2.1:7471").value();

TEST(Shout, AnswersInCapitalsWhateverTheNetworkDoes) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const std::size_t length = seed * seed * 1000;
    std::string answer = "none";
    weir::World world(seed);
    world.set_faults(true);
    world.host("192.0.2.1").spawn([](weir::Stack& stack) { serve(stack, kServer); });
    world.host("192.0.2.2").spawn([&](weir::Stack& stack) {
      stack.sleep_for(std::chrono::seconds(1));
      answer = ask(stack, kServer, std::string(length, 'w'));
    });
    world.run();
    EXPECT_EQ(answer, std::string(length, 'W')) << "seed " << seed;
  }
}

TEST(Shout, ThrowsIfNobodyListens) {
  weir::World world(1);
  world.host("192.0.2.1");
  world.host("192.0.2.2").spawn([](weir::Stack& stack) { ask(stack, kServer, "anyone?"); });
  EXPECT_THROW(world.run(), std::system_error);
}

}  // namespace
}  // namespace shout
