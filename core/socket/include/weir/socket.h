#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "weir/address.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir {

namespace sockets {
class Connection;
class ListeningPort;
class PollSet;
}  // namespace sockets

using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

// How one call behaves, as MSG_DONTWAIT, MSG_PEEK and MSG_WAITALL say for TCP.
// Aligned, because GCC passes three bytes by way of memory, which stalls every call.
struct alignas(4) Flags {
  bool dont_wait = false;
  bool peek = false;      // Receive only: leave the bytes for the next call.
  bool wait_all = false;  // Receive only: fill the buffer, unless the stream ends or time runs out.
};

enum class Shutdown : std::uint8_t { kReceive, kSend, kBoth };

// Totals since the connection was made.
struct Statistics {
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t work_requests = 0;
  std::uint64_t data_messages_sent = 0;
  std::uint64_t credit_updates_sent = 0;
  std::uint64_t send_ring_wraps = 0;
  std::uint64_t credit_stalls = 0;  // Times that bytes had to wait for the peer's credit or buffer.
};

// One end of a byte stream, which behaves as a Linux TCP socket does. Threads may share one, but
// none may be in a call while it is closed, moved or destroyed.
//
// A call that may not wait, or whose time-out passes, fails with operation_would_block unless it
// has moved some bytes. A signal interrupts it as it would a TCP socket's. Once the connection has
// failed, every call that cannot proceed reports the first cause.
class Socket {
 public:
  Socket();  // Not open: calls fail with bad_file_descriptor.
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  // Waits until all is accepted, and returns the count. Accepted bytes go on to the peer with no
  // further call.
  Result<std::size_t> send(ConstBytes data, Flags flags = {});
  Result<std::size_t> send_vector(std::span<const ConstBytes> pieces, Flags flags = {});

  // Waits for at least one byte. Zero means that the peer ended the stream and all of it has been
  // read: a stream that lost bytes ends in an error.
  Result<std::size_t> receive(Bytes buffer, Flags flags = {});
  Result<std::size_t> receive_vector(std::span<const Bytes> pieces, Flags flags = {});

  // kSend ends the stream behind the bytes already accepted. kReceive only stops receive() waiting.
  Status shutdown(Shutdown how);

  // Waits, up to the send time-out, until the peer's host has acknowledged every accepted byte.
  // Fails if any may be lost.
  Status drain();

  // Returns at once; accepted bytes are delivered in the background. If received bytes are left
  // unread, the peer gets connection_reset. The destructor does the same.
  void close();

  // Closes, drops what is not yet sent, and gives the peer connection_reset.
  void abort();

  void set_nonblocking(bool nonblocking);
  void set_send_timeout(Duration timeout);
  void set_receive_timeout(Duration timeout);

  [[nodiscard]] bool is_open() const;

  // Why the connection failed, or could not be made. Success otherwise.
  Status status() const;

  [[nodiscard]] Address local_address() const;
  [[nodiscard]] Address peer_address() const;

  // Once connected, the sizes now in use.
  [[nodiscard]] Options options() const;
  [[nodiscard]] Statistics statistics() const;

 private:
  friend class Listener;
  friend class Stack;
  friend class sockets::PollSet;
  explicit Socket(std::shared_ptr<sockets::Connection> connection);

  std::shared_ptr<sockets::Connection> connection_;
};

// A listening port. Connections complete in the background, before accept() is called.
class Listener {
 public:
  Listener();  // Not open.
  Listener(Listener&& other) noexcept;
  Listener& operator=(Listener&& other) noexcept;
  ~Listener();

  // The socket has the listener's Options, blocks, and has no time-outs. If this host had to refuse
  // a connection, as past the locked-memory limit, one call fails with the reason.
  Result<Socket> accept();

  // Frees the port, and resets the connections that were never accepted.
  void close();

  void set_nonblocking(bool nonblocking);
  void set_accept_timeout(Duration timeout);

  [[nodiscard]] bool is_open() const;
  [[nodiscard]] Address local_address() const;

 private:
  friend class Stack;
  friend class sockets::PollSet;
  explicit Listener(std::shared_ptr<sockets::ListeningPort> port);

  std::shared_ptr<sockets::ListeningPort> port_;
};

}  // namespace weir
