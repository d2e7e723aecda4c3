#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "backends/linux/status/description.h"

namespace weir::status {

struct Line {
  pid_t pid = 0;
  std::string program{};
  Description socket{};

  // As in transport::Gauges. TCP has no credits or stalls.
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t credit_stalls = 0;
  std::uint32_t credits = 0;
  std::uint32_t unread_bytes = 0;
  std::uint32_t unsent_bytes = 0;

  bool has_figures = true;  // False for a TCP connection that the kernel does not tell of.
};

// Every published Entry that the caller may read: its own processes', or for root everyone's. In
// the order of process and descriptor. It neither stops those processes nor trusts what they wrote.
std::vector<Line> list_sockets();

}  // namespace weir::status
