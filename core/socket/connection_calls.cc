// The calls of a program on a connection, and how they wait: poll, spin briefly, then sleep.
#include <algorithm>
#include <array>
#include <utility>

#include "core/socket/connection.h"
#include "core/socket/deadline.h"
#include "core/socket/errors.h"

namespace weir::sockets {
namespace {

using transport::Time;

// An attempt's answer when it must be made again.
constexpr std::optional<Status> kNotYet;

}  // namespace

template <typename Attempt>
std::optional<Status> Connection::try_once(Attempt& attempt) {
  if (state_ != State::kOpen) [[unlikely]] {
    return is_being_set_up() ? kNotYet : error_;
  }
  std::optional<Status> outcome = attempt(*stream_);
  if (outcome || !stream_->wants_disconnect()) return outcome;
  tend_link();
  return attempt(*stream_);
}

template <typename Attempt>
Status Connection::persist(Lock& lock, Duration timeout, const char* reason, Attempt attempt) {
  std::optional<Status> outcome = try_once(attempt);
  if (!outcome && timeout > Duration::zero()) {
    outcome = wait_and_retry(lock, timeout, reason, attempt);
  }
  settle();
  lock.unlock();
  if (!outcome) runtime_.pause();
  return outcome.value_or(kWouldBlock);
}

template <typename Attempt>
[[gnu::noinline]] Status Connection::wait_and_retry(Lock& lock, Duration timeout,
                                                    const char* reason, Attempt& attempt) {
  const auto bytes_moved = [this] { return counters_.bytes_sent + counters_.bytes_received; };
  const Time start = runtime_.now();
  const Time deadline = deadline_after(start, timeout);
  Time last_moved = start;
  for (Time now = start; now < deadline; now = runtime_.now()) {
    const std::uint64_t moved_before = bytes_moved();
    transport::Wake wake = transport::Wake::kNotified;
    if (state_ == State::kOpen && now - last_moved < progress_.tuning().spin) {
      lock.unlock();
      runtime_.pause();
      lock.lock();
    } else {
      if (state_ == State::kOpen) stream_->watch();
      if (const std::optional<Status> outcome = try_once(attempt)) return *outcome;
      wake = sleep(deadline, reason);
    }
    if (const std::optional<Status> outcome = try_once(attempt)) return *outcome;
    if (wake == transport::Wake::kInterrupted) return kInterrupted;
    if (bytes_moved() != moved_before) last_moved = runtime_.now();
  }
  return kWouldBlock;
}

Duration Connection::timeout_for(Duration timeout, Flags flags) const {
  return flags.dont_wait || patience_.nonblocking ? Duration::zero() : timeout;
}

Status Connection::wait_until_connected(Duration timeout) {
  Lock lock = locked();
  const Status status = persist(lock, timeout, "to connect",
                                [](protocol::Stream&) { return std::optional(Status{}); });
  return status.error().code() == kWouldBlock.code() ? kConnectTimedOut : status;
}

template <typename Step>
Result<std::size_t> Connection::transmit(Lock lock, std::span<const ConstBytes> pieces, Flags flags,
                                         Step step) {
  protocol::Source source(pieces);
  const Status status =
      persist(lock, timeout_for(patience_.send, flags), "to send", [&](protocol::Stream& stream) {
        Status sent = step(stream, source);
        if (sent && source.remaining() != 0 &&
            memory_.rings().grow_send_ring(stream, source.remaining())) {
          sent = step(stream, source);
        }
        return !sent || source.remaining() == 0 ? sent : kNotYet;
      });
  return moved(source.done(), status);
}

Result<std::size_t> Connection::send_and_unlock(ConstBytes data, Flags flags) {
  if (state_ != State::kOpen || !stream_->try_to_send_alone(data)) {
    const std::array pieces{data};
    return send_in_full(Lock(mutex(), std::adopt_lock), pieces, flags);
  }
  if (stream_->wants_disconnect()) settle_in_full();
  if (gauges_ != nullptr) {
    gauges_->set_output(counters_.bytes_sent, stream_->unsent());
    gauges_->set_credit(stream_->credit(), counters_.credit_stalls);
  }
  mutex().unlock();
  return data.size();
}

Result<std::size_t> Connection::send(std::span<const ConstBytes> pieces, Flags flags) {
  return pieces.size() == 1 ? send(pieces[0], flags) : send_in_full(locked(), pieces, flags);
}

[[gnu::flatten, gnu::noinline]] Result<std::size_t> Connection::send_in_full(
    Lock lock, std::span<const ConstBytes> pieces, Flags flags) {
  return transmit(
      std::move(lock), pieces, flags,
      [](protocol::Stream& stream, protocol::Source& source) { return stream.send(source); });
}

// A call that gets its bytes, or that may not wait for them, needs no more than this.
Result<std::size_t> Connection::receive_and_unlock(Bytes room, Flags flags) {
  const bool is_plain = state_ == State::kOpen && !flags.peek && !room.empty();
  const std::size_t bytes = is_plain ? stream_->receive(room) : 0;
  const bool has_enough = bytes != 0 && (bytes == room.size() || !flags.wait_all);
  if (!has_enough && (!is_plain || timeout_for(patience_.receive, flags) > Duration::zero() ||
                      has_input_ended() || !stream_->is_calm())) {
    const std::array pieces{room};
    return receive_in_full(Lock(mutex(), std::adopt_lock), pieces, flags, bytes);
  }
  settle();
  mutex().unlock();
  if (!has_enough) runtime_.pause();
  return moved(bytes, kWouldBlock);
}

Result<std::size_t> Connection::receive(std::span<const Bytes> pieces, Flags flags) {
  return pieces.size() == 1 ? receive(pieces[0], flags) : receive_in_full(locked(), pieces, flags);
}

[[gnu::flatten, gnu::noinline]] Result<std::size_t> Connection::receive_in_full(
    Lock lock, std::span<const Bytes> pieces, Flags flags, std::size_t done) {
  protocol::Sink sink(pieces);
  sink.skip(done);
  const Status status =
      persist(lock, timeout_for(patience_.receive, flags), "to receive",
              [&](protocol::Stream& stream) -> std::optional<Status> {
                if (flags.peek) {
                  sink = protocol::Sink(pieces);
                  stream.peek(sink);
                } else {
                  stream.receive(sink);
                }
                const bool wants_more = flags.wait_all && !(flags.peek && stream.is_input_full());
                if (sink.remaining() == 0 || (sink.done() != 0 && !wants_more)) return Status{};
                if (stream.input_ended()) return Status{};
                return !stream.status() || input_is_shut_ ? stream.status() : kNotYet;
              });
  return moved(sink.done(), status);
}

Status Connection::shutdown(Shutdown how) {
  const Lock lock = locked();
  if (state_ != State::kOpen) return is_being_set_up() ? kNotConnected : error_;
  if (how != Shutdown::kSend) input_is_shut_ = true;
  if (how == Shutdown::kReceive) {
    stream_->progress();
  } else {
    stream_->shut_down();
  }
  if (input_is_shut_ && stream_->output_ended() && !input_limit_) input_limit_ = arrived();
  settle();
  wake_waiters();
  return stream_->status();
}

Status Connection::drain(Flags flags) {
  Lock lock = locked();
  return persist(lock, timeout_for(patience_.send, flags), "for the peer to acknowledge its bytes",
                 [](protocol::Stream& stream) { return stream.confirm_delivery(); });
}

Status Connection::status() {
  const Lock lock = locked();
  if (state_ != State::kOpen) return error_;
  stream_->progress();
  settle();
  return stream_->status();
}

Readiness Connection::readiness(bool will_sleep) {
  const Lock lock = locked();
  if (is_being_set_up()) return {};
  if (state_ != State::kOpen) return {true, true, true, true, true};

  stream_->progress();
  if (will_sleep) stream_->watch();
  settle();
  const bool failed = !stream_->status();
  const bool input_ended = has_input_ended();
  if (will_sleep && !failed) watched_ = Input{arrived(), input_ended};
  return {.readable = stream_->unread() != 0 || input_ended,
          .writable = stream_->is_writable(),
          .input_ended = input_ended,
          .hung_up = failed || (input_ended && stream_->output_ended()),
          .failed = failed};
}

Connection::SetUp Connection::set_up() const {
  const Lock lock = locked();
  return {is_being_set_up(), error_, referral_};
}

Connection::Backlog Connection::backlog() const {
  const Lock lock = locked();
  if (state_ != State::kOpen) return {.arrived = counters_.bytes_received};
  return {stream_->unread(), stream_->unsent(), arrived(), stream_->credit(),
          stream_->is_input_full()};
}

Status Connection::map(Bytes memory, std::uint64_t offset) {
  Lock lock = locked();
  if (state_ != State::kOpen) return is_being_set_up() ? kNotConnected : error_;
  const Result<std::uint32_t> slot = memory_.map(*queue_pair_, memory, stream_->iomap_slots());
  if (!slot) return slot.error();
  const protocol::Mapping mapping{offset, memory_.mapped_at(*slot)};

  // At most it waits for a send slot, which needs nothing of the peer's program.
  const Status announced =
      persist(lock, kForever, "to announce a mapping",
              [&](protocol::Stream& stream) { return stream.announce(*slot, mapping); });
  if (!announced) static_cast<void>(unmap(memory));
  return announced;
}

Status Connection::unmap(Bytes memory) {
  const Lock lock = locked();
  return memory_.unmap(memory);
}

Result<std::size_t> Connection::write_mapped(ConstBytes data, std::uint64_t offset, Flags flags) {
  return transmit(locked(), {&data, 1}, flags,
                  [offset](protocol::Stream& stream, protocol::Source& source) {
                    return stream.write_mapped(source, offset);
                  });
}

Address Connection::local_address() const {
  const Lock lock = locked();
  return local_address_;
}

Options Connection::options() const {
  const Lock lock = locked();
  Options options = settings_.options;
  if (!stream_) return options;
  options.send_buffer_bytes = memory_.rings().send_bytes();
  options.receive_buffer_bytes = stream_->receive_ring_bytes();
  return options;
}

Statistics Connection::statistics() const {
  const Lock lock = locked();
  return {.bytes_sent = counters_.bytes_sent,
          .bytes_received = counters_.bytes_received,
          .work_requests = counters_.work_requests,
          .data_messages_sent = counters_.data_messages_sent,
          .credit_updates_sent = counters_.credit_updates_sent,
          .send_ring_wraps = counters_.send_ring_wraps,
          .credit_stalls = counters_.credit_stalls};
}

}  // namespace weir::sockets
