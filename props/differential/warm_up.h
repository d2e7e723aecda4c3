// A bypass opens some time after a connection's first bytes, and most cases send only a few. So
// when the run names a path, a new connection first exchanges bytes until they take that path. The
// kernel's own counters are the judge of that. A warm-up adds nothing to the record. If no bypass
// opens, the case runs out of time, and the runner shows Weir's reason.
#pragma once

#include <string_view>

namespace weir::differential {

// As props/differential/compare was told by --path. Empty on the kernel's TCP.
std::string_view path_of_the_run();
bool run_has_bypasses();

// For a thread that holds both ends. Neither may have bytes unread.
void warm_up(int client, int server);

// The same, for a TCP connection that has carried no byte yet. It leaves all else alone.
void warm_up_if_new(int one, int other);

// For ends in different threads or processes. Each returns its argument.
int warm_client(int fd);
int warm_server(int fd);

}  // namespace weir::differential
