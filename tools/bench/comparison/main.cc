// What tools/compare runs, once it has built the contenders.
#include <CLI/CLI.hpp>
#include <iostream>

#include "tools/bench/comparison/places.h"

int main(int argc, char** argv) try {
  using namespace weir::comparison;
  Plan plan;
  std::string place;
  bool wants_json = false;
  bool wants_plot = false;

  CLI::App app("Measures Weir beside its peers.", "tools/compare");
  app.add_option("place", place)
      ->required()
      ->check(CLI::IsMember({"native", "guest", "sim", "adapters"}));
  auto* const json = app.add_flag("--json", wants_json);
  app.add_flag("--plot", wants_plot)->excludes(json);
  app.add_flag("--quick", plan.is_quick);
  app.add_option("--rounds", plan.rounds)->check(CLI::Range(1, 999));
  app.add_option("--address", plan.address)->check(CLI::ValidIPV4);
  app.add_option("--remote", plan.remote);
  app.add_option("--programs", plan.programs)->required();
  app.add_option("--weir-preload", plan.weir_preload)->required();
  app.add_option("--rsockets-preload", plan.rsockets_preload);
  CLI11_PARSE(app, argc, argv);

  if (plan.rounds == 0) plan.rounds = plan.is_quick ? 1 : place == "native" ? 9 : 5;
  if (wants_plot && place != "native") throw std::invalid_argument("only native has a --plot");
  if (place == "adapters" && (plan.address.empty() || plan.remote.empty())) {
    throw std::invalid_argument("adapters needs --address and --remote; see tools/compare --help");
  }
  if (wants_plot) return !(std::cout << plot_native(plan));

  Report report;
  if (place == "native") report = compare_native(plan);
  if (place == "sim") report = compare_simulated(plan);
  if (place == "guest") report = compare_sockets(plan, "Soft-RoCE under emulation");
  if (place == "adapters") report = compare_sockets(plan, "Between two hosts");
  return !(std::cout << (wants_json ? as_json(report) : as_text(report)));
} catch (const std::exception& error) {
  std::cerr << "compare: " << error.what() << '\n';
  return EXIT_FAILURE;
}
