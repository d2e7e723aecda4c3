#include "core/socket/blocking.h"

#include <array>

#include "core/socket/errors.h"
#include "core/socket/waiter.h"

namespace weir::sockets::blocking {
namespace {

using Count = Result<std::size_t>;

template <typename Value>
bool is_blocked(const Result<Value>& result) {
  return result.error().code() == kWouldBlock.code();
}

Duration timeout_of(Connection& connection, const std::atomic<Duration>& timeout, Flags flags) {
  return flags.dont_wait || connection.patience().nonblocking ? Duration::zero() : timeout.load();
}

// Repeats a call that gives a Status or a Result for as long as it would block.
template <typename Call>
auto repeat(Endpoint& endpoint, Waiter& waiter, const Wait& wait, Call call) {
  auto result = call(false);
  if (!is_blocked(result)) return result;
  const Status waited = waiter.wait(std::array{&endpoint}, wait, [&](bool will_sleep) {
    result = call(will_sleep);
    return is_blocked(result) ? Attempt::kBlocked : Attempt::kDone;
  });
  return waited ? result : waited.error();
}

template <typename Call>
auto repeat(Connection& connection, Duration timeout, const char* reason, Call call) {
  return repeat(connection, connection.waiter(), {timeout, reason}, [&](bool will_sleep) {
    if (will_sleep) connection.watch();
    return call();
  });
}

// Goes on from the `first` try with step(bytes done), until `enough` have moved or the stream ends.
// As for TCP, bytes that were moved count for more than the error behind them.
template <typename Step>
Count transfer(Connection& connection, Duration timeout, const char* reason, std::size_t enough,
               const Count& first, Step step) {
  std::size_t done = 0;
  Status status;
  const auto judge = [&](const Count& count) {
    if (is_blocked(count)) return Attempt::kBlocked;
    status = count.error();
    if (!count || *count == 0) return Attempt::kDone;
    done += *count;
    return done >= enough ? Attempt::kDone : Attempt::kAdvanced;
  };
  if (judge(first) != Attempt::kDone) {
    const Status waited =
        connection.waiter().wait(std::array{&connection}, {timeout, reason}, [&](bool will_sleep) {
          if (will_sleep) connection.watch();
          return judge(step(done));
        });
    if (!waited) status = waited;
  }
  if (done == 0) connection.runtime().charge(0);
  return done != 0 || status ? Count(done) : status.error();
}

Count send_rest(Connection& connection, std::span<const ConstBytes> pieces, Flags flags,
                const Count& first) {
  return transfer(connection, timeout_of(connection, connection.patience().send, flags), "to send",
                  protocol::Source(pieces).remaining(), first,
                  [&](std::size_t done) { return connection.send(pieces, done); });
}

Count receive_rest(Connection& connection, std::span<const Bytes> pieces, Flags flags,
                   const Count& first) {
  return transfer(connection, timeout_of(connection, connection.patience().receive, flags),
                  "to receive", flags.wait_all ? protocol::Sink(pieces).remaining() : 1, first,
                  [&](std::size_t done) { return connection.receive(pieces, done); });
}

Count peek_pieces(Connection& connection, std::span<const Bytes> pieces, Flags flags) {
  const std::size_t room = protocol::Sink(pieces).remaining();
  std::size_t seen = 0;
  const Duration timeout = timeout_of(connection, connection.patience().receive, flags);
  const Count count = repeat(connection, timeout, "to receive", [&]() -> Count {
    // Asked first, so that nothing can arrive between the peek and the news that no more will.
    const Connection::Backlog backlog = connection.backlog();
    const Count peeked = connection.peek(pieces);
    if (!peeked || *peeked == 0 || *peeked == room || !flags.wait_all) return peeked;
    seen = *peeked;
    return backlog.is_input_full || backlog.has_input_ended ? peeked : kWouldBlock;
  });
  if (seen == 0 && (!count || *count == 0)) connection.runtime().charge(0);
  return count || seen == 0 ? count : seen;
}

}  // namespace

Status connect(Connection& connection, Duration timeout) {
  const Status status = repeat(connection, connection.waiter(), {timeout, "to connect", false},
                               [&](bool /*will_sleep*/) {
                                 const Connection::SetUp set_up = connection.set_up();
                                 return set_up.is_under_way ? kWouldBlock : set_up.outcome;
                               });
  return is_blocked(status) ? kConnectTimedOut : status;
}

Result<std::shared_ptr<Connection>> accept(ListeningPort& port) {
  const Duration timeout =
      port.patience().nonblocking ? Duration::zero() : port.patience().accept.load();
  return repeat(port, port.waiter(), {timeout, "to accept", false},
                [&](bool /*will_sleep*/) { return port.accept(); });
}

Count send(Connection& connection, std::span<const ConstBytes> pieces, Flags flags) {
  return send_rest(connection, pieces, flags, connection.send(pieces));
}

void finish_send(Connection& connection, ConstBytes data, const Flags& flags, Count& count) {
  count = send_rest(connection, {&data, 1}, flags, count);
}

Count receive(Connection& connection, std::span<const Bytes> pieces, Flags flags) {
  if (flags.peek) return peek_pieces(connection, pieces, flags);
  return receive_rest(connection, pieces, flags, connection.receive(pieces));
}

void finish_receive(Connection& connection, Bytes room, const Flags& flags, Count& count) {
  count = receive_rest(connection, {&room, 1}, flags, count);
}

Count peek(Connection& connection, Bytes room, const Flags& flags) {
  return peek_pieces(connection, {&room, 1}, flags);
}

Status drain(Connection& connection) {
  return repeat(connection, timeout_of(connection, connection.patience().send, {}),
                "for the peer to acknowledge its bytes",
                [&] { return connection.confirm_delivery(); });
}

Status map(Connection& connection, Bytes memory, std::uint64_t offset) {
  const Result<std::uint32_t> slot = connection.map(memory);
  if (!slot) return slot.error();
  // At most it waits for a send slot, which needs nothing of the peer's program.
  const Status announced = repeat(connection, kForever, "to announce a mapping",
                                  [&] { return connection.announce(*slot, offset); });
  if (!announced) static_cast<void>(connection.unmap(memory));
  return announced;
}

Count write_mapped(Connection& connection, ConstBytes data, std::uint64_t offset, Flags flags) {
  const auto step = [&](std::size_t done) {
    return connection.write_mapped(data.subspan(done), offset + done);
  };
  return transfer(connection, timeout_of(connection, connection.patience().send, flags), "to send",
                  data.size(), step(0), step);
}

}  // namespace weir::sockets::blocking
