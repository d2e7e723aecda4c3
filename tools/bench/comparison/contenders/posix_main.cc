// A program that knows only POSIX sockets, for running under each preload and on TCP.
// Arguments: follow|lead IPV4_ADDRESS PORT TRIAL...
// The follower prints an empty line once it listens.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <array>
#include <functional>

#include "tools/bench/comparison/contenders/descriptor_end.h"
#include "tools/bench/comparison/contenders/program.h"
#include "tools/bench/comparison/workloads/two_ends.h"

namespace weir::comparison {
namespace {

using SocketEnd = DescriptorEnd<send, recv, close>;
using Open = std::function<int()>;

int turn_on(int descriptor, int level, int option) {
  const int on = 1;
  checked(setsockopt(descriptor, level, option, &on, sizeof on), "setsockopt");
  return descriptor;
}

int new_socket() { return checked(socket(AF_INET, SOCK_STREAM, 0), "socket"); }

Figures make_connections(const Open& open, bool leads, const Trial& trial) {
  Clock clock;
  const Duration start = clock.now();
  for (std::uint32_t number = 0; number < trial.count; ++number) {
    SocketEnd end(open(), true);
    std::uint32_t echo = 0;
    if (leads) send_all(end, std::as_bytes(std::span(&number, 1)));
    receive_all(end, std::as_writable_bytes(std::span(&echo, 1)));
    if (echo != number) throw std::runtime_error("a connection carried wrong bytes; report a bug");
    if (!leads) send_all(end, std::as_bytes(std::span(&echo, 1)));
  }
  return {{trial.name, per_second(trial.count, clock.now() - start)}};
}

Figures run(const std::vector<std::string>& arguments) {
  const bool leads = arguments.at(0) == "lead";
  sockaddr_in server{};
  server.sin_family = AF_INET;
  server.sin_addr.s_addr = inet_addr(arguments.at(1).c_str());
  server.sin_port = htons(static_cast<std::uint16_t>(std::stoi(arguments.at(2))));
  const auto* const address = reinterpret_cast<const sockaddr*>(&server);

  int listener = -1;
  if (!leads) {
    listener = turn_on(new_socket(), SOL_SOCKET, SO_REUSEADDR);
    checked(bind(listener, address, sizeof server), "bind");
    checked(listen(listener, 16), "listen");
    checked(std::puts("") < 0 ? -1 : std::fflush(stdout), "write");
  }
  const Open open = [&] {
    const int descriptor =
        leads ? new_socket() : checked(accept(listener, nullptr, nullptr), "accept");
    if (leads) checked(connect(descriptor, address, sizeof server), "connect");
    return turn_on(descriptor, IPPROTO_TCP, TCP_NODELAY);
  };

  Clock clock;
  Figures figures;
  for (const std::string& text : std::span(arguments).subspan(3)) {
    const Trial trial = Trial::parse(text);
    if (trial.kind == Trial::Kind::kConnect) {
      figures.merge(make_connections(open, leads, trial));
    } else if (SocketEnd end(open(), trial.waits); leads) {
      figures.merge(lead(end, clock, trial));
    } else {
      follow(end, clock, trial);
    }
  }
  return figures;
}

}  // namespace
}  // namespace weir::comparison

int main(int argc, char** argv) {
  return weir::comparison::run_contender(argc, argv, weir::comparison::run);
}
