// What tools/compare runs, once it has built the contenders.
#include <wordexp.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "tools/bench/compare/places.h"

namespace {

// Quotes and ~ mean what they do in a shell, but none runs.
weir::os::Command words_of(const std::string& text) {
  wordexp_t found{};
  if (wordexp(text.c_str(), &found, WRDE_NOCMD) != 0) {
    throw std::invalid_argument("--remote takes one plain command, such as 'ssh HOST'");
  }
  weir::os::Command words(found.we_wordv, found.we_wordv + found.we_wordc);
  wordfree(&found);
  return words;
}

}  // namespace

int main(int argc, char** argv) try {
  using namespace weir::bench;
  Plan plan;
  std::string place;
  std::string remote;
  bool wants_json = false;
  bool wants_plot = false;

  CLI::App app("Measures Weir beside its peers.", "tools/compare");
  app.add_option("place", place)
      ->required()
      ->check(CLI::IsMember(
          {"local", "api", "native", "instructions", "guest", "rstream", "sim", "adapters"}));
  auto* const json = app.add_flag("--json", wants_json);
  app.add_flag("--plot", wants_plot)->excludes(json);
  app.add_flag("--quick", plan.is_quick);
  app.add_option("--rounds", plan.rounds)->check(CLI::Range(1, 999));
  app.add_option("--address", plan.address)->check(CLI::ValidIPV4);
  app.add_option("--remote", remote);
  app.add_option("--only", plan.only)->delimiter(',');
  app.add_option("--programs", plan.programs)->required();
  app.add_option("--weir-preload", plan.weir_preload)->required();
  app.add_option("--rsockets-preload", plan.rsockets_preload);
  CLI11_PARSE(app, argc, argv);

  plan.remote = words_of(remote);
  if (plan.rounds == 0)
    plan.rounds = plan.is_quick ? 1 : place == "native" || place == "api" ? 9 : 5;
  if (wants_plot && place != "native") throw std::invalid_argument("only native has a --plot");
  if (!plan.only.empty() && place != "instructions" && place != "local")
    throw std::invalid_argument("only local and instructions have --only");
  for (const std::string& name : plan.only) {
    const std::string mistake = place == "local" ? "" : CLI::IsMember(kNativeContenders)(name);
    if (!mistake.empty()) throw std::invalid_argument("--only: " + mistake);
  }
  if (place == "adapters" && (plan.address.empty() || plan.remote.empty())) {
    throw std::invalid_argument("adapters needs --address and --remote; see tools/compare --help");
  }
  if (wants_plot) return !(std::cout << plot_native(plan));

  Report report;
  if (place == "local") report = compare_local(plan);
  if (place == "api") report = compare_api(plan);
  if (place == "native") report = compare_native(plan);
  if (place == "instructions") report = count_instructions(plan);
  if (place == "rstream") report = compare_rstream(plan);
  if (place == "sim") report = compare_simulated(plan);
  if (place == "guest") report = compare_sockets(plan, "Soft-RoCE under emulation");
  if (place == "adapters") report = compare_sockets(plan, "Between two hosts");
  return !(std::cout << (wants_json ? as_json(report) : as_text(report)));
} catch (const std::exception& error) {
  std::cerr << "compare: " << error.what() << '\n';
  return EXIT_FAILURE;
}
