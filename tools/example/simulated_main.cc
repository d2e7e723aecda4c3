// The example on two simulated hosts.
#include <chrono>
#include <iostream>

#include "shout.h"
#include "weir/world.h"

int main() {
  const weir::Address address = weir::Address::parse("192.0.2.1:7471").value();
  weir::World world(/*seed=*/1);
  world.host("192.0.2.1").spawn([&](weir::Stack& stack) { shout::serve(stack, address); });
  world.host("192.0.2.2").spawn([&](weir::Stack& stack) {
    stack.sleep_for(std::chrono::milliseconds(1));  // Until the server listens.
    std::cout << shout::ask(stack, address, "hello over rdma") << '\n';
  });
  world.run();
  return 0;
}
