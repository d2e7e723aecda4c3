#pragma once

namespace weir::rsockets {

// For a socket that is being closed. Its connection lets go of the others.
void forget_local_mappings(int socket);

}  // namespace weir::rsockets
