#pragma once

#include <memory>

#include "core/transport/runtime.h"
#include "props/checkers/monitor.h"

namespace weir::props {

// A Runtime that does just what `inner` does, and shows the checkers the host's ordinary memory and
// when its progress task sleeps.
std::unique_ptr<transport::Runtime> watch(transport::Runtime& inner, Monitor::Host& host);

}  // namespace weir::props
