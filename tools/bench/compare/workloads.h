// Unmodified programs that keep a server busy through loopback.
#pragma once

#include <functional>
#include <string>

#include "tools/bench/compare/places.h"

namespace weir::bench {

// What goes before each end's command: where it runs, and whether under the preload.
struct Launch {
  os::Command server;
  os::Command client;
};

struct Outcome {
  double operations = 0;  // That were timed.
  double seconds = 0;
  double cpu_seconds_each = 0;  // Of both ends, from their start to their exit, for an operation.
  double bytes = 0;             // That the client sent and received in all.
};

// Starts a server, makes about `operations` requests of it, and stops it. A failed request throws.
using Workload = std::function<Outcome(const Launch& launch, double operations)>;

// The trial's count is replaced. `programs` is as in Plan.
Workload posix_workload(const std::string& programs, const Trial& trial);

// redis-benchmark's GET, beside `idle_clients` that connect and then say nothing.
Workload redis_workload(int clients, int idle_clients = 0);

// wrk fetches a file of 1 KiB over 16 connections. It cannot count requests, so it runs for 1 s.
Workload nginx_workload(bool keeps_alive);

}  // namespace weir::bench
