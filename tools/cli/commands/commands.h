// Each adds one subcommand to its parent: the arguments, the help and the action.
#pragma once

#include "tools/cli/command.h"

namespace weir::cli {

void add_demo(Command weir);  // What `weir` does with no subcommand.
void add_copy(Command sim);
void add_perftest(Command sim);
void add_validate(Command sim);
void add_profile(Command sim);
void add_study(Command sim);
void add_explain(Command sim);

void add_cat(Command weir);
void add_bench(Command weir);

void add_fuzz(Command weir);
void add_replay(Command weir);

void add_run(Command weir);
void add_key(Command weir);
void add_stat(Command weir);
void add_doctor(Command weir);

}  // namespace weir::cli
