// The calls that wait, as Socket, Listener and Stack describe them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/socket/connection.h"
#include "core/socket/listening_port.h"
#include "weir/socket.h"

namespace weir::sockets::blocking {

Status connect(Connection& connection, Duration timeout);
Result<std::shared_ptr<Connection>> accept(ListeningPort& port);

Result<std::size_t> send(Connection& connection, std::span<const ConstBytes> pieces, Flags flags);
Result<std::size_t> receive(Connection& connection, std::span<const Bytes> pieces, Flags flags);
Status drain(Connection& connection);

// riomap and riowrite.
Status map(Connection& connection, Bytes memory, std::uint64_t offset);
Result<std::size_t> write_mapped(Connection& connection, ConstBytes data, std::uint64_t offset,
                                 Flags flags);

// The rest of the two calls below, when their first try was not enough.
Result<std::size_t> finish_send(Connection& connection, ConstBytes data, Flags flags,
                                Result<std::size_t> first);
Result<std::size_t> finish_receive(Connection& connection, Bytes room, Flags flags,
                                   Result<std::size_t> first);

inline Result<std::size_t> send(Connection& connection, ConstBytes data, Flags flags) {
  const Result<std::size_t> first = connection.send(data);
  if (first && *first == data.size() && !data.empty()) [[likely]] {
    return data.size();
  }
  return finish_send(connection, data, flags, first);
}

inline Result<std::size_t> receive(Connection& connection, Bytes room, Flags flags) {
  if (flags.peek) [[unlikely]] {
    const std::array pieces{room};
    return receive(connection, pieces, flags);
  }
  const Result<std::size_t> first = connection.receive(room);
  if (first && *first != 0 && (*first == room.size() || !flags.wait_all)) [[likely]] {
    return *first;
  }
  return finish_receive(connection, room, flags, first);
}

}  // namespace weir::sockets::blocking
