// Two processes on this host, and one connection between them.
// Arguments: weir|tcp|unix|rings two-cores|one-core|busy-core TRIAL
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>

#include "backends/linux/child.h"
#include "tools/bench/contenders/bare_rings.h"
#include "tools/bench/contenders/program.h"
#include "tools/bench/harness/posix.h"
#include "tools/bench/harness/two_ends.h"
#include "tools/bench/harness/weir_end.h"
#include "weir/verbs.h"

namespace weir::bench {
namespace {

using SocketEnd = DescriptorEnd<send, recv, close>;

// It is made before the fork, and then called once in each process.
using Open = std::function<std::unique_ptr<End>(bool leads)>;

Open weir() {
  auto listener = std::make_shared<Listener>(
      verbs_stack().listen(Address::parse("127.0.0.1:0").value()).value());
  return [listener, address = listener->local_address()](bool leads) {
    Socket socket = (leads ? listener->accept() : verbs_stack().connect(address)).value();
    return std::make_unique<WeirEnd<>>(std::move(socket), true);
  };
}

Open tcp() {
  sockaddr_in address = address_of("127.0.0.1");
  const int listener = listen_at(address);
  return [=](bool leads) {
    return std::make_unique<SocketEnd>(leads ? accept_from(listener) : connect_to(address), true);
  };
}

Open unix_socket() {
  std::array<int, 2> pair{};
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()));
  return [=](bool leads) {
    close(pair[leads ? 1 : 0]);
    return std::make_unique<SocketEnd>(pair[leads ? 0 : 1], true);
  };
}

Open rings(bool is_one_core) {
  return [&shared = BareRings::make(), is_one_core](bool leads) {
    return std::make_unique<BareRingEnd>(shared, leads, is_one_core);
  };
}

// Keeps this thread, and those that it starts, to the nth processor of `allowed`.
void pin(const cpu_set_t& allowed, int nth) {
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed) || nth-- != 0) continue;
    cpu_set_t one{};
    CPU_SET(cpu, &one);
    MUST(sched_setaffinity(0, sizeof one, &one));
    return;
  }
  throw std::runtime_error("this needs two processors; allow it more with taskset");
}

void stay_busy() {
  for (Clock clock;;) clock.now();
}

Figures run(const std::vector<std::string>& arguments) {
  const std::string& name = arguments.at(0);
  const bool is_one_core = arguments.at(1) != "two-cores";
  const Trial trial = Trial::parse(arguments.at(2));
  cpu_set_t allowed{};
  MUST(sched_getaffinity(0, sizeof allowed, &allowed));
  pin(allowed, 0);

  std::optional<os::Child> rival;
  if (arguments.at(1) == "busy-core") rival.emplace(stay_busy, os::Streams{});

  const Open open = name == "weir"   ? weir()
                    : name == "tcp"  ? tcp()
                    : name == "unix" ? unix_socket()
                                     : rings(is_one_core);
  Clock clock;
  os::Child follower(
      [&] {
        pin(allowed, is_one_core ? 0 : 1);
        follow(*open(false), clock, trial);
      },
      {});
  const std::unique_ptr<End> end = open(true);
  Figures figures = lead(*end, clock, trial);
  if (follower.wait() != 0) throw std::runtime_error(kPeerLeft);
  return figures;
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) { return weir::bench::run_contender(argc, argv, weir::bench::run); }
