#include "core/posix/direct_stream.h"

#include <poll.h>

#include <array>
#include <utility>

#include "core/posix/answer.h"

namespace weir::posix {
namespace {

bool would_block(Error error) { return error.code() == std::errc::operation_would_block; }

ssize_t count_of(const Pieces& pieces) { return static_cast<ssize_t>(pieces.done()); }

// Calls `use` with the next few pieces as spans of `Byte`, and the sum of their sizes.
template <typename Byte, typename Use>
auto with_next(const Pieces& pieces, Use use) {
  using Spans = std::span<const std::span<Byte>>;
  if (pieces.discards()) return use(Spans(), pieces.remaining());
  const std::span<Byte> first = pieces.front();
  if (pieces.rest().empty()) return use(Spans(&first, 1), first.size());

  std::array<std::span<Byte>, DirectStream::kMostAtOnce> next{first};
  const std::size_t count = std::min(next.size(), 1 + pieces.rest().size());
  std::size_t bytes = first.size();
  for (std::size_t i = 1; i < count; ++i) {
    bytes += (next[i] = Pieces::bytes_of(pieces.rest()[i - 1])).size();
  }
  return use(Spans(next.data(), count), bytes);
}

// Reads up to `bytes` that have arrived, and drops them.
Result<std::size_t> discard(sockets::Connection& connection, std::size_t bytes) {
  std::array<std::byte, 4096> bin;
  std::size_t done = 0;
  do {
    const Bytes piece = std::span(bin).first(std::min(bin.size(), bytes - done));
    const Result<std::size_t> count = connection.receive(piece);
    if (!count || *count == 0) return done == 0 ? count : done;
    done += *count;
  } while (done < bytes);
  return done;
}

}  // namespace

ssize_t DirectStream::send(Pieces& pieces) {
  while (connection_) {
    std::size_t offered = 0;
    const Result<std::size_t> count =
        with_next<const std::byte>(pieces, [&](auto next, auto bytes) {
          offered = bytes;
          return connection_->send(next);
        });
    if (!count && !would_block(count.error())) break;
    if (count) pieces.advance(*count);
    if (pieces.remaining() == 0) return count_of(pieces);
    if (!count || *count < offered) {
      note_short_send();
      return -EAGAIN;
    }
  }
  if (pieces.done() != 0) return count_of(pieces);
  const int error = take_error();
  return error != 0 ? -error : -EPIPE;
}

ssize_t DirectStream::receive(Pieces& pieces, std::size_t enough) {
  const bool discards = pieces.discards();
  if (!connection_) return -take_error();
  // Asked for nothing, TCP still waits for a byte.
  if (pieces.remaining() == 0) return peek(pieces, 0);
  for (;;) {
    std::size_t wanted = 0;
    const Result<std::size_t> count = with_next<std::byte>(pieces, [&](auto next, auto bytes) {
      wanted = bytes;
      return discards ? discard(*connection_, bytes) : connection_->receive(next);
    });
    if (!count && would_block(count.error())) break;
    if (!count) return end_of_input(pieces, count.error());
    pieces.advance(*count);
    if (*count == 0 || pieces.remaining() == 0) return count_of(pieces);
    if (*count < wanted && pieces.done() >= enough) break;
  }
  return pieces.done() >= enough ? count_of(pieces) : -EAGAIN;
}

ssize_t DirectStream::peek(const Pieces& pieces, std::size_t enough) {
  const bool discards = pieces.discards();
  if (!connection_) return -take_error();
  std::byte one{};
  const Bytes probe(&one, 1);
  // With wait_all, only a full ring or the end of the stream makes a short count final.
  const bool has_ended = enough > 1 && (connection_->readiness(false).input_ended ||
                                        connection_->backlog().is_input_full);
  std::size_t wanted = 0;
  Result<std::size_t> count = with_next<std::byte>(pieces, [&](auto next, auto bytes) {
    wanted = bytes;
    return connection_->peek(discards || bytes == 0 ? std::span(&probe, 1) : next);
  });
  if (!count) return would_block(count.error()) ? -EAGAIN : end_of_input(pieces, count.error());
  if (discards && *count != 0) count = connection_->backlog().unread;
  const bool is_final = *count == 0 || *count >= std::min(enough, wanted) || has_ended;
  return is_final ? static_cast<ssize_t>(std::min(*count, wanted)) : -EAGAIN;
}

ssize_t DirectStream::end_of_input(const Pieces& pieces, Error error) {
  if (pieces.done() != 0) return count_of(pieces);
  return std::exchange(was_reported_, true) ? 0 : negated(error);
}

int DirectStream::shutdown(int how) {
  if (is_over()) return -ENOTCONN;
  input_is_shut_ |= how != SHUT_WR;
  output_is_shut_ |= how != SHUT_RD;
  const Shutdown way = how == SHUT_RD   ? Shutdown::kReceive
                       : how == SHUT_WR ? Shutdown::kSend
                                        : Shutdown::kBoth;
  static_cast<void>(connection_->shutdown(way));  // A failure is for the next call to report.
  return 0;
}

View DirectStream::poll(const Query& query, std::size_t low_water) {
  Readiness is{true, true, true, true, true};
  sockets::Connection::Backlog backlog;
  if (connection_) is = connection_->readiness(query.will_sleep);
  if (connection_ && is.readable && (query.wants_edges || low_water > 1)) {
    backlog = connection_->backlog();
  }
  if (low_water > 1 && is.readable && !is.input_ended) {
    is.readable = backlog.unread >= low_water || backlog.is_input_full;
  }
  if (!is.writable) note_short_send();

  const auto when = [](bool holds, std::uint32_t events) { return holds ? events : 0; };
  return {.events = when(is.readable, kReadable) | when(is.writable, kWritable) |
                    when(is.input_ended, POLLRDHUP) | when(is.hung_up, POLLHUP) |
                    when(is.failed && !was_reported_, POLLERR),
          .input_edge = backlog.arrived + (is.input_ended ? 1 : 0),
          .output_edge = short_sends_,
          .rewards_spinning = !is.hung_up};
}

int DirectStream::take_error() {
  if (was_reported_) return 0;
  int error = failure_;
  if (connection_) {
    error = -negated(connection_->status().error());
    // To TCP, a reset that follows the end of the peer's stream is a broken pipe.
    std::byte one{};
    const Bytes probe(&one, 1);
    if (error == ECONNRESET) {
      const Result<std::size_t> count = connection_->peek({&probe, 1});
      if (count && *count == 0) error = EPIPE;
    }
  }
  was_reported_ = error != 0;
  return error;
}

std::uint8_t DirectStream::tcp_state() {
  if (!connection_) return TCP_CLOSE;
  const Readiness is = connection_->readiness(false);
  const bool peer_has_ended = is.input_ended && !input_is_shut_;
  if (is.failed || (peer_has_ended && output_is_shut_)) return TCP_CLOSE;
  if (output_is_shut_) return TCP_FIN_WAIT2;
  return peer_has_ended ? TCP_CLOSE_WAIT : TCP_ESTABLISHED;
}

std::size_t DirectStream::unread() {
  if (!connection_) return 0;
  connection_->readiness(false);
  return connection_->backlog().unread;
}

std::size_t DirectStream::unacknowledged() {
  if (!connection_ || connection_->confirm_delivery()) return 0;
  return connection_->status() ? std::max<std::size_t>(connection_->backlog().unsent, 1) : 0;
}

std::size_t DirectStream::room() {
  if (!connection_) return 0;
  connection_->readiness(false);
  const std::size_t size = connection_->options().send_buffer_bytes;
  return size - std::min(size, connection_->backlog().unsent);
}

}  // namespace weir::posix
