#pragma once

#include "props/fuzz/fuzz.h"

namespace weir::cli {

// Runs the campaign with a progress bar. Ctrl-C ends it early, with the report so far.
props::FuzzReport fuzz_with_progress(const props::FuzzOptions& options);

}  // namespace weir::cli
