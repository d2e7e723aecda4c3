#pragma once

#include "core/socket/progress.h"

namespace weir::verbs {

// What verbs_stack() stands on. A forked child has a new one, so do not keep the reference.
sockets::Progress& process_progress();

}  // namespace weir::verbs
