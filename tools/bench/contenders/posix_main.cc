// A program that knows only POSIX sockets, for running under each preload and on TCP.
// Arguments: follow|lead IPV4_ADDRESS PORT TRIAL...
// The follower prints an empty line once it listens. The leader adds NAME_bytes to each trial's
// figures: all that it sent and received.
#include <unistd.h>

#include <functional>

#include "tools/bench/contenders/program.h"
#include "tools/bench/harness/posix.h"
#include "tools/bench/harness/two_ends.h"

namespace weir::bench {
namespace {

using SocketEnd = DescriptorEnd<send, recv, close>;
using Open = std::function<int()>;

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

// Returns the bytes that it moved.
std::uint64_t chatter(End& end, bool leads, const Trial& trial) {
  Clock clock;
  const Duration until = clock.now() + std::chrono::milliseconds(trial.chatter_ms);
  std::uint64_t bytes = 0;
  for (std::byte more{trial.chatter_ms != 0}; more != std::byte{}; bytes += 2) {
    if (leads) more = std::byte{clock.now() < until};
    if (leads) send_all(end, {&more, 1});
    receive_all(end, {&more, 1});
    if (!leads) send_all(end, {&more, 1});
  }
  return bytes;
}

// In both directions.
std::uint64_t bytes_in(const Trial& trial) {
  const std::uint64_t out = messages_in(trial) * trial.bytes;
  if (trial.kind == Trial::Kind::kStream) return out + 2 * sizeof(Duration);
  if (trial.kind != Trial::Kind::kTail) return 2 * out;
  return out + messages_in(trial) / trial.burst * sizeof(Duration);
}

Figures run(const std::vector<std::string>& arguments) {
  const bool leads = arguments.at(0) == "lead";
  sockaddr_in server =
      address_of(arguments.at(1).c_str(), static_cast<std::uint16_t>(std::stoi(arguments.at(2))));
  const int listener = leads ? -1 : listen_at(server);
  if (!leads) MUST(write(STDOUT_FILENO, "\n", 1));
  const Open open = [&] { return leads ? connect_to(server) : accept_from(listener); };

  Clock clock;
  Figures figures;
  for (const std::string& text : std::span(arguments).subspan(3)) {
    const Trial trial = Trial::parse(text);
    std::uint64_t bytes = bytes_in(trial);
    if (trial.kind == Trial::Kind::kConnect) {
      figures.merge(make_connections(open, leads, trial));
    } else {
      SocketEnd end(open(), trial.waits);
      bytes += chatter(end, leads, trial);
      leads ? figures.merge(lead(end, clock, trial)) : follow(end, clock, trial);
    }
    figures[trial.name + "_bytes"] = static_cast<double>(bytes);
  }
  return figures;
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) { return weir::bench::run_contender(argc, argv, weir::bench::run); }
