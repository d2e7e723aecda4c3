// The calls that wait, as Socket, Listener and Stack describe them.
#pragma once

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

// The two commonest calls. Where their first try is not enough, these go on from its `count`, and
// leave the outcome there. So the usual result is never copied, and the flags are never unpacked.
void finish_send(Connection& connection, ConstBytes data, const Flags& flags,
                 Result<std::size_t>& count);
void finish_receive(Connection& connection, Bytes room, const Flags& flags,
                    Result<std::size_t>& count);

[[gnu::always_inline]] inline Result<std::size_t> send(Connection& connection, ConstBytes data,
                                                       const Flags& flags) {
  Result<std::size_t> count = connection.send(data);
  if (!count || *count != data.size()) [[unlikely]]
    finish_send(connection, data, flags, count);
  return count;
}

// Not for a peek.
[[gnu::always_inline]] inline Result<std::size_t> read(Connection& connection, Bytes room,
                                                       const Flags& flags) {
  Result<std::size_t> count = connection.receive(room);
  if (!count || (*count != room.size() && (flags.wait_all || *count == 0))) [[unlikely]] {
    finish_receive(connection, room, flags, count);
  }
  return count;
}

Result<std::size_t> peek(Connection& connection, Bytes room, const Flags& flags);

[[gnu::always_inline]] inline Result<std::size_t> receive(Connection& connection, Bytes room,
                                                          const Flags& flags) {
  return flags.peek ? peek(connection, room, flags) : read(connection, room, flags);
}

}  // namespace weir::sockets::blocking
