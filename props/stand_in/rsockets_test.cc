// The system's rsockets runs on the stand-in, and talks to Weir there.
#include <gtest/gtest.h>
#include <rdma/rsocket.h>

#include <thread>

#include "props/pattern/pattern.h"
#include "props/stand_in/expect_carried.h"
#include "weir/verbs.h"

namespace weir::stand_in {
namespace {

void echo_until_the_end(int socket) {
  std::vector<char> buffer(50'000);
  for (ssize_t bytes = 0; (bytes = rrecv(socket, buffer.data(), buffer.size(), 0)) > 0;) {
    ASSERT_EQ(rsend(socket, buffer.data(), static_cast<std::size_t>(bytes), 0), bytes);
  }
  EXPECT_EQ(rclose(socket), 0);
}

void expect_echo(Socket& socket) {
  const ExpectCarried carried;
  const std::vector<std::byte> sent = props::pattern(3'000'017);
  const std::jthread sender([&] {
    EXPECT_EQ(socket.send(sent).value(), sent.size());
    EXPECT_TRUE(socket.shutdown(Shutdown::kSend));
  });
  std::vector<std::byte> received(sent.size() + 1);
  received.resize(socket.receive(received, {.wait_all = true}).value());
  EXPECT_TRUE(received == sent);
}

TEST(Rsockets, ConnectsToWeir) {
  Listener listener = verbs_stack().listen(any_port()).value();
  const Address address = listener.local_address();
  const int client = rsocket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(rconnect(client, address.as_sockaddr(), address.sockaddr_length()), 0);
  const std::jthread peer(echo_until_the_end, client);
  Socket server = listener.accept().value();
  expect_echo(server);
}

TEST(Rsockets, AcceptsWeir) {
  const Address address = any_port().with_port(7471);
  const int listener = rsocket(AF_INET, SOCK_STREAM, 0);
  ASSERT_EQ(rbind(listener, address.as_sockaddr(), address.sockaddr_length()), 0);
  ASSERT_EQ(rlisten(listener, 1), 0);
  {
    const std::jthread peer([&] { echo_until_the_end(raccept(listener, nullptr, nullptr)); });
    Socket client = verbs_stack().connect(address).value();
    expect_echo(client);
  }
  EXPECT_EQ(rclose(listener), 0);
}

}  // namespace
}  // namespace weir::stand_in
