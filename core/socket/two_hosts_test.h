// The fixture of the socket tests: a client and a server on the simulator.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <numeric>
#include <string>
#include <string_view>

#include "backends/sim/cluster.h"
#include "weir/stack.h"

namespace weir {

inline ConstBytes bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

// Its period is prime, so a run that lands in the wrong place shows.
inline std::string bulk(std::size_t bytes) {
  std::string text(127, '\0');
  std::iota(text.begin(), text.end(), '\0');
  while (text.size() < bytes) text += text;
  return text.substr(0, bytes);
}

// What one call received, or the error's number in brackets.
inline std::string receive_text(Socket& socket, std::size_t most = 100, Flags flags = {}) {
  std::string text(most, '\0');
  const Result<std::size_t> count = socket.receive(std::as_writable_bytes(std::span(text)), flags);
  if (count) return text.substr(0, *count);
  return "[" + std::to_string(static_cast<int>(count.error().code())) + "]";
}

inline std::string failure(std::errc code) {
  return "[" + std::to_string(static_cast<int>(code)) + "]";
}

template <typename T>
std::errc code_of(const Result<T>& result) {
  return result.error().code();
}

class TwoHosts : public testing::Test {
 protected:
  using Program = std::function<void(Stack&, Socket&)>;

  static constexpr Duration kAWhile = std::chrono::milliseconds(5);

  explicit TwoHosts(const sim::Device& device = {})
      : server_(cluster_.add_host("192.0.2.1", {.device = device})),
        client_(cluster_.add_host("192.0.2.2", {.device = device})) {}

  void on_server(std::function<void(Stack&)> task) {
    cluster_.spawn(server_, "server", std::move(task));
  }
  void on_client(std::function<void(Stack&)> task) {
    cluster_.spawn(client_, "client", std::move(task));
  }

  void run() {
    const sim::Outcome outcome = simulation().run();
    EXPECT_TRUE(outcome.finished()) << outcome.report;
    EXPECT_EQ(simulation().resources(server_), sim::Resources{});
    EXPECT_EQ(simulation().resources(client_), sim::Resources{});
  }

  // Runs the two programs on the ends of one connection.
  void connect(const Program& client, const Program& server, const Options& options = {}) {
    on_server([&](Stack& stack) {
      Socket socket = stack.listen(address_, options).value().accept().value();
      server(stack, socket);
    });
    on_client([&](Stack& stack) {
      Socket socket = stack.connect(address_, options).value();
      client(stack, socket);
    });
    run();
  }

  sim::Simulation& simulation() { return cluster_.simulation(); }

  sim::Cluster cluster_{{}};
  const sim::HostId server_;
  const sim::HostId client_;
  const Address address_ = Address::parse("192.0.2.1:7471").value();
};

}  // namespace weir
