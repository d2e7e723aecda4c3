#include "backends/linux/status/tcp_figures.h"

#include <netinet/tcp.h>

#include <filesystem>
#include <optional>
#include <string>

#include "backends/linux/status/tcp_pair.h"
#include "backends/linux/tcp_diag.h"

namespace weir::status {
namespace {

bool shares_our_network(pid_t pid) {
  std::error_code unknown;
  return std::filesystem::equivalent("/proc/self/ns/net",
                                     "/proc/" + std::to_string(pid) + "/ns/net", unknown);
}

// Without tcp_diag the kernel answers as it does for a connection that has closed.
bool kernel_lists_connections() {
  const TcpPair pair;
  if (!pair.is_connected()) return false;
  const auto found = os::find_tcp_socket(pair.connector.address, pair.acceptor.address);
  return found && found->has_value();
}

TcpFigures figures_of(const os::TcpSocket& socket) {
  // The kernel counts the peer's FIN as a byte, which is the last to be read.
  const bool has_fin =
      socket.state == TCP_CLOSE_WAIT || socket.state == TCP_LAST_ACK || socket.state == TCP_CLOSING;
  const auto less_fin = [&](auto bytes) { return has_fin && bytes > 0 ? bytes - 1 : bytes; };
  return {.state = socket.state,
          .has_bytes = socket.inode != 0,
          .bytes_sent = socket.bytes_sent,
          .bytes_received = less_fin(socket.bytes_received),
          .unread_bytes = less_fin(socket.unread_bytes),
          .unsent_bytes = socket.state == TCP_SYN_SENT ? 0 : socket.unsent_bytes};
}

}  // namespace

void add_tcp_figures(std::span<Line> lines) {
  std::optional<bool> is_listed;
  for (Line& line : lines) {
    if (!line.is_tcp_connection()) continue;
    const auto found = os::find_tcp_socket(line.socket.local, line.socket.peer);
    if (found && *found) {
      line.tcp = figures_of(**found);
    } else if (found && shares_our_network(line.pid)) {
      if (!is_listed) is_listed = kernel_lists_connections();
      if (*is_listed) line.tcp = {.state = TCP_CLOSE};
    }
  }
}

}  // namespace weir::status
