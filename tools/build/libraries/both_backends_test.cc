// A user's program that has both backends, and sees only the public headers.
#include <gtest/gtest.h>

#include <span>
#include <string>

#include "weir/verbs.h"
#include "weir/world.h"

namespace {

const weir::Address kServer = weir::Address::parse("192.0.2.1:7471").value();

TEST(BothBackends, BytesCrossASimulatedNetwork) {
  const std::string sent = "over the weir";
  std::string received(sent.size(), ' ');
  weir::World world(1);
  world.host("192.0.2.1").spawn([&](weir::Stack& stack) {
    weir::Socket socket = stack.listen(kServer).value().accept().value();
    socket.receive(std::as_writable_bytes(std::span(received)), {.wait_all = true}).value();
  });
  world.host("192.0.2.2").spawn([&](weir::Stack& stack) {
    stack.sleep_for(std::chrono::milliseconds(1));
    stack.connect(kServer).value().send(std::as_bytes(std::span(sent))).value();
  });
  world.run();
  EXPECT_EQ(received, sent);
}

TEST(BothBackends, ExceptionsKeepTheirTypesAcrossALibrary) {
  EXPECT_THROW(weir::Address::parse("nonsense").value(), std::system_error);
  weir::World world(1);
  world.host("192.0.2.1").spawn([](weir::Stack& stack) {
    stack.listen(kServer).value().accept().value();
  });
  EXPECT_THROW(world.run(), weir::Deadlock);
}

TEST(BothBackends, TheRealStackListensWithOrWithoutADevice) {
  const auto listener = weir::verbs_stack().listen(weir::Address{});
  EXPECT_TRUE(listener) << listener.error().message();
}

}  // namespace
