#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "weir/address.h"
#include "weir/result.h"

namespace weir::os {

// What the kernel tells any user of a TCP socket in this network namespace.
struct TcpSocket {
  uid_t owner;
  std::uint64_t inode;  // Zero while no process has it, as before accept().
  std::uint8_t state;   // As in <netinet/tcp.h>.
  std::uint32_t unread_bytes;
  std::uint32_t unsent_bytes;
  std::uint64_t bytes_sent;
  std::uint64_t bytes_received;
};

// The socket whose own address is `local`, or nothing. It fails if the kernel cannot be asked.
Result<std::optional<TcpSocket>> find_tcp_socket(const Address& local, const Address& peer);

}  // namespace weir::os
