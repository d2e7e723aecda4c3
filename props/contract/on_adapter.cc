// Runs the contract on this host's own adapter, through both ways of posting.
#include <gtest/gtest.h>

#include <cstdio>
#include <string>

#include "props/contract/this_host.h"

namespace weir::contract {
namespace {

constexpr const char* kUsage =
    "Usage: adapter ADDRESS [CLIENT_ADDRESS] [--gtest_filter=PATTERN]\n"
    "Checks that an RDMA adapter keeps the promises that Weir relies on. Each address is the IP\n"
    "address of an RDMA interface of this host, such as 192.0.2.1 or 2001:db8::1.\n";

Addresses addresses;

// One clear line is more use than a hundred failed tests.
bool choose_address(Side side, const std::string& ip) {
  const bool needs_brackets = ip.find(':') != std::string::npos && !ip.starts_with('[');
  const Result<Address> address = Address::parse(needs_brackets ? "[" + ip + "]:0" : ip + ":0");
  if (!address || address->is_wildcard()) {
    std::fprintf(stderr, "'%s' is not one interface's IP address, with no port.\n%s", ip.c_str(),
                 kUsage);
    return false;
  }
  verbs::Transport transport;
  const auto acceptor = transport.listen(*address);
  if (!acceptor) std::fprintf(stderr, "%s: %s\n", ip.c_str(), acceptor.error().message());
  addresses[static_cast<std::size_t>(side)] = *address;
  return static_cast<bool>(acceptor);
}

}  // namespace

std::vector<Backend> backends() {
  const auto through = [](verbs::PostPath path) {
    return [path] { return std::make_unique<ThisHost>(path, addresses); };
  };
  return {{"best_path", through(verbs::PostPath::kBest)},
          {"post_send", through(verbs::PostPath::kPostSend)}};
}

}  // namespace weir::contract

int main(int argc, char** argv) {
  using namespace weir::contract;
  testing::InitGoogleTest(&argc, argv);
  if (argc != 2 && argc != 3) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  obey_locked_memory_limit();
  if (!choose_address(Side::kServer, argv[1]) || !choose_address(Side::kClient, argv[argc - 1])) {
    return 2;
  }
  const int status = RUN_ALL_TESTS();
  return testing::UnitTest::GetInstance()->test_to_run_count() == 0 ? 1 : status;
}
