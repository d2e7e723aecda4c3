// `weir bench`: which tests run, and between whom. tools/bench has the tests themselves.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/bench/harness/weir_bench.h"
#include "tools/cli/endpoint.h"
#include "tools/cli/simulated_pair.h"

namespace weir::cli {

// Every kind is run at every size. What is left out is as in rstream.
struct BenchPlan {
  std::optional<bench::Kind> kind;
  std::vector<std::uint32_t> message_sizes;
  std::optional<std::uint32_t> count;
  bool blocking = false;

  bool operator==(const BenchPlan&) const = default;
};

struct BenchReport {
  std::string backend;
  std::string setting;  // Who the two ends were.
  std::vector<bench::Measurement> measurements;
};

BenchReport bench_simulated(const BenchPlan& plan, const PairSettings& settings);

// Against bench_serve() in another process.
BenchReport bench_peer(const BenchPlan& plan, Stack& stack, const Endpoint& server);
void bench_serve(Stack& stack, const Endpoint& local);

// Between two threads, through the first of this host's addresses that has an RDMA device.
BenchReport bench_this_host(const BenchPlan& plan, Stack& stack, const Options& sizes);

}  // namespace weir::cli
