// A trial whose ends run in two threads, processes or hosts. The leader has the figures.
#pragma once

#include "tools/bench/comparison/workloads/end.h"
#include "tools/bench/comparison/workloads/trial.h"

namespace weir::comparison {

// Kind::kTail needs both clocks to be the same one.
Figures lead(End& end, Clock& clock, const Trial& trial);
void follow(End& end, Clock& clock, const Trial& trial);

void send_all(End& end, ConstBytes data);
void receive_all(End& end, Bytes room);

}  // namespace weir::comparison
