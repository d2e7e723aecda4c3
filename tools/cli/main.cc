#include <cstdio>
#include <new>
#include <string>
#include <string_view>

#include "tools/cli/commands/commands.h"

namespace weir::cli {
namespace {

constexpr const char* kExamples =
    R"(  weir                                 Stream between two simulated hosts, and verify it
  weir sim copy in.bin out.bin         Copy a file over the modeled adapter
  weir cat --listen 0.0.0.0:7471       Talk to one peer over real RDMA
  weir bench --backend sim             Measure latency, message rate and throughput
  weir fuzz --seconds 60               Hunt for protocol faults on an adversarial adapter
  weir doctor                          Check that this host can use RDMA
  weir key                             Make the key that hosts share for RDMA
  weir run -- redis-server             Speed up an unmodified program's busy connections

'weir SUBCOMMAND --help' tells more.)";

constexpr const char* kSimExamples =
    R"(  weir sim copy in.bin out.bin --faults
  weir sim perftest ib_write_lat --profile connectx-5
  weir sim explain --bytes 4k

'weir sim SUBCOMMAND --help' tells more.)";

void declare(Command weir) {
  weir.describe("TCP-like sockets over RDMA, on real adapters and on a modeled one.");
  weir.examples(kExamples);
  add_demo(weir);

  const Command sim = weir.subcommand("sim", "Run on the modeled adapter; needs no hardware");
  sim.examples(kSimExamples);
  add_copy(sim);
  add_perftest(sim);
  add_validate(sim);
  add_profile(sim);
  add_study(sim);
  add_explain(sim);

  add_cat(weir);
  add_bench(weir);
  add_fuzz(weir);
  add_replay(weir);
  add_run(weir);
  add_key(weir);
  add_stat(weir);
  add_doctor(weir);
}

int complain(std::string_view message, int status) {
  // A path or a value may hold a line break. In a script saved with CRLF, that is the mistake.
  std::string line;
  for (const char c : message) line += c == '\r' ? "\\r" : std::string(1, c == '\n' ? ' ' : c);
  std::fprintf(stderr, "weir: %s\n", line.c_str());
  return status;
}

int run(int argc, const char* const* argv) try {
  return Command::run({argv, static_cast<std::size_t>(argc)}, declare);
} catch (const UsageError& error) {
  return complain(error.what(), kBadUsage);
} catch (const std::bad_alloc&) {
  return complain("out of memory; ask for smaller buffers, or raise the limit", kFailed);
} catch (const std::logic_error& error) {
  return complain(
      error.what() + std::string("; this is a bug in Weir, so please report it with the command"),
      kFailed);
} catch (const std::exception& error) {
  return complain(error.what(), kFailed);
}

}  // namespace
}  // namespace weir::cli

int main(int argc, char** argv) { return weir::cli::run(argc, argv); }
