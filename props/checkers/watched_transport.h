#pragma once

#include <memory>

#include "core/transport/transport.h"
#include "props/checkers/monitor.h"

namespace weir::props {

// A Transport that does just what `inner` does, and shows every call and answer to the checkers.
// They take no lock, so the host's tasks must be coroutines.
std::unique_ptr<transport::Transport> watch(transport::Transport& inner, Monitor::Host& host);

}  // namespace weir::props
