#pragma once

#include "tools/cli/endpoint.h"

namespace weir::cli {

// Sends standard input to the peer and writes what the peer sends to standard output, both at once.
// Returns when both streams have ended whole. Otherwise it resets the connection and throws.
// It uses a thread, so `stack` must be a real host's.
void cat(Stack& stack, const Endpoint& endpoint);

}  // namespace weir::cli
