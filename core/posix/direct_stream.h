#pragma once

#include <netinet/tcp.h>
#include <sys/types.h>

#include <cstdint>
#include <memory>

#include "backends/linux/status/description.h"
#include "core/bypass/pieces.h"
#include "core/posix/file.h"
#include "core/socket/connection.h"

namespace weir::posix {

using bypass::Pieces;

// A direct connection with TCP's way of failing: the cause is reported once, to whichever call
// comes first. After that, reading finds the end of the stream and writing a broken pipe.
//
// No call waits. Each returns a negated errno if it fails. Its socket's lock guards it.
class DirectStream {
 public:
  explicit DirectStream(std::shared_ptr<sockets::Connection> connection)
      : connection_(std::move(connection)) {}

  // A connection that could not be made.
  explicit DirectStream(int error) : failure_(error) {}

  [[nodiscard]] const std::shared_ptr<sockets::Connection>& connection() const {
    return connection_;
  }

  // So many pieces go to the connection in one step.
  static constexpr std::size_t kMostAtOnce = 32;

  // These move what they can. They return the count of the whole call, or -EAGAIN if it has yet to
  // move `enough`. An error that follows some bytes is left for the next call.
  ssize_t send(Pieces& pieces);
  ssize_t receive(Pieces& pieces, std::size_t enough);
  ssize_t peek(const Pieces& pieces, std::size_t enough);

  int shutdown(int how);
  View poll(const Query& query, std::size_t low_water);

  // SO_ERROR, as a positive number.
  int take_error();

  // Whether TCP would have no connection left: both directions have ended, or it failed.
  bool is_over() { return tcp_state() == TCP_CLOSE; }
  std::uint8_t tcp_state();

  std::size_t unread();
  std::size_t unacknowledged();

  // How much send() is sure to take.
  std::size_t room();
  void note_short_send() { ++short_sends_; }

 private:
  ssize_t end_of_input(const Pieces& pieces, Error error);

  std::shared_ptr<sockets::Connection> connection_;
  int failure_ = 0;
  bool was_reported_ = false;
  bool input_is_shut_ = false;
  bool output_is_shut_ = false;
  std::uint64_t short_sends_ = 0;
};

inline status::Path path_of(const sockets::Connection& connection) {
  return connection.is_local() ? status::Path::kSharedMemory : status::Path::kRdma;
}

// For the log.
inline const char* medium_of(const sockets::Connection& connection) {
  return connection.is_local() ? "shared memory" : "RDMA";
}

}  // namespace weir::posix
