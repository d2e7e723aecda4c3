// A trial whose ends run in two threads, processes or hosts. The leader has the figures.
#pragma once

#include "tools/bench/harness/end.h"
#include "tools/bench/harness/trial.h"

namespace weir::bench {

// Kind::kTail needs both clocks to be the same one.
Figures lead(End& end, Clock& clock, const Trial& trial);
void follow(End& end, Clock& clock, const Trial& trial);

}  // namespace weir::bench
