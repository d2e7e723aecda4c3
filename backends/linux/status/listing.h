#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backends/linux/status/description.h"

namespace weir::status {

// What the kernel says of a TCP connection. What took a bypass is not in it.
struct TcpFigures {
  std::uint8_t state = 0;  // Such as TCP_ESTABLISHED.
  bool has_bytes = false;  // The kernel forgets them once the connection has closed.
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint32_t unread_bytes = 0;
  std::uint32_t unsent_bytes = 0;
};

struct Line {
  pid_t pid = 0;
  std::string program{};
  Description socket{};

  // As in transport::Gauges: of RDMA or shared memory, and never of TCP.
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t credit_stalls = 0;
  std::uint32_t credits = 0;
  std::uint32_t unread_bytes = 0;
  std::uint32_t unsent_bytes = 0;

  std::optional<TcpFigures> tcp{};  // If it is a TCP connection, and the kernel tells of it.

  // With or without a bypass.
  [[nodiscard]] bool is_tcp_connection() const {
    return socket.state != State::kListening &&
           (socket.path == Path::kTcp || socket.bypass != Path::kTcp);
  }
};

// Every published Entry that the caller may read: its own processes', or for root everyone's. In
// the order of process and descriptor. It neither stops those processes nor trusts what they wrote.
std::vector<Line> list_sockets();

// The processes that it leaves out, because their version of Weir lays out its entries otherwise.
std::vector<pid_t> list_other_versions();

}  // namespace weir::status
