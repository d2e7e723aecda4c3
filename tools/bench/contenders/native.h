// What the native contenders share. Each is a program of its own, linked with the stand-in.
// Arguments: one-thread|two-threads free|adapter TRIAL
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "props/stand_in/device_address.h"
#include "props/stand_in/timing.h"
#include "tools/bench/contenders/program.h"
#include "tools/bench/harness/one_thread.h"

namespace weir::bench {

Figures on_two_threads(End& first, End& second, const Trial& trial);

// Adds NAME_wake_ups, a second, and NAME_cpu, as a share of a core, if there is such a thread.
Figures with_progress_thread_usage(const std::string& name, const std::function<Figures()>& run);

// connect(message_bytes) gives a pair of pointers to ends that never wait, with default sizes.
template <typename Connect>
int run_native(int argc, char** argv, Connect connect) {
  return run_contender(argc, argv, [&](const std::vector<std::string>& arguments) {
    const Trial trial = Trial::parse(arguments.at(2));
    if (arguments[1] == "adapter") stand_in::set_timing(stand_in::kAdapterTiming);
    const auto ends = connect(trial.bytes);
    Figures figures = with_progress_thread_usage(trial.name, [&] {
      return arguments[0] == "one-thread" ? drive_both(*ends.first, *ends.second, trial)
                                          : on_two_threads(*ends.first, *ends.second, trial);
    });
    if (!stand_in::carried_bytes()) throw std::runtime_error("no byte went through the stand-in");
    return figures;
  });
}

}  // namespace weir::bench
