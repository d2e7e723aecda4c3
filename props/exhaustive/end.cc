#include "props/exhaustive/end.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace weir::props::exhaustive {
namespace {

using Kind = Action::Kind;
using Buffer = std::array<std::byte, 16>;

// No two bytes of a stream are alike, and none is zero.
std::byte byte_at(std::size_t position) { return static_cast<std::byte>(position + 1); }

Buffer bytes_from(std::size_t position) {
  Buffer bytes;
  for (std::byte& byte : bytes) byte = byte_at(position++);
  return bytes;
}

// What is left in padding would make one state count as many.
void clear(EndState& state) { std::memset(static_cast<void*>(&state), 0, sizeof state); }

void clear_padding([[maybe_unused]] protocol::Stream& stream) {
#if __has_builtin(__builtin_clear_padding)
  __builtin_clear_padding(&stream);
#endif
}

}  // namespace

std::string Action::describe() const {
  constexpr std::array kNames{"starts",
                              "sends",
                              "receives up to",
                              "sleeps",
                              "drains",
                              "shuts down",
                              "closes",
                              "aborts",
                              "recalls its buffers",
                              "gets a completion event",
                              "looks at a burst",
                              "hears of the disconnect"};
  const std::string name = kNames.at(static_cast<std::size_t>(kind));
  return bytes == 0 ? name : name + " " + std::to_string(bytes);
}

End::End(const Bounds& bounds, std::size_t side, std::array<Place, 2>& places)
    : bounds_(bounds),
      own_(bounds.ends.at(side)),
      state_(places[side].state),
      regions_(places[side].regions),
      adapter_(bounds, own_, regions_, places[1 - side].regions, state_.queues, choices_) {}

protocol::Greeting End::open() {
  const std::uint32_t max_inline_bytes = bounds_.device_has_inline ? 64 : 0;
  clear(state_);
  state_.stream.emplace(
      protocol::Setup{.queues = &adapter_,
                      .completions = &adapter_,
                      .counters = &counters_,
                      .framing = {bounds_.is_iwarp, max_inline_bytes, regions_.local(kScratch)},
                      .inline_data_bytes = own_.inline_data_bytes,
                      .send_depth = own_.send_depth,
                      .grant = own_.grant,
                      .first_sequence = bounds_.first_sequence,
                      .send_ring = regions_.local(kSendRing),
                      .receive_words = regions_.local(kWords),
                      .receive_ring = regions_.exposed(kReceiveRing),
                      .table = regions_.exposed(kTable)});
  return state_.stream->open().value();
}

std::vector<Action> End::possible_actions(const EndState& state, const Wire& input) const {
  std::vector<Action> actions;
  if (!state.stream) return actions;
  const Program& program = state.program;
  const bool is_connected = state.queues.phase != Queues::Phase::kDisconnected;
  const auto offer = [&](bool is_possible, Kind kind, std::uint8_t bytes = 0) {
    if (is_possible) actions.push_back({kind, bytes});
  };

  offer(!program.has_started, Kind::kStart);
  offer(input.has_hung_up && is_connected, Kind::kDisconnectEvent);
  offer(state.queues.is_armed, Kind::kCompletionEvent);
  offer(state.stream->expects_look(), Kind::kLook);
  if (!program.has_started || program.has_closed) return actions;
  if (program.is_asleep && !own_.has_second_thread) return actions;

  for (std::uint8_t bytes = 1; bytes <= own_.largest_send; ++bytes) {
    offer(!program.has_shut_down && program.accepted + bytes <= own_.bytes_to_send, Kind::kSend,
          bytes);
  }
  for (std::uint8_t bytes = 1; bytes <= own_.largest_receive; ++bytes) {
    offer(true, Kind::kReceive, bytes);
  }
  offer(own_.may_sleep, Kind::kSleep);
  offer(own_.may_drain, Kind::kDrain);
  offer(own_.may_shut_down && !program.has_shut_down, Kind::kShutDown);
  offer(own_.may_close, Kind::kClose);
  offer(own_.may_abort, Kind::kAbort);
  offer(program.recalls < own_.recalls, Kind::kRecall);
  return actions;
}

void End::run(const EndState& state, const Wire& input, Action action) {
  state_ = state;
  counters_ = {};
  adapter_.begin(input);
  if (!take_short_cut(action)) {
    perform(action);
    settle();
  }
  adapter_.finish();

  if (state_.stream) return clear_padding(*state_.stream);

  // Nothing but the program's record outlives the connection.
  const Program program = state_.program;
  clear(state_);
  state_.program = program;
  state_.queues.phase = Queues::Phase::kDisconnected;
}

void End::perform(Action action) {
  protocol::Stream& stream = *state_.stream;
  Program& program = state_.program;
  switch (action.kind) {
    case Kind::kStart:
      program.has_started = true;
      return stream.start();
    case Kind::kSend:
      return send(action.bytes);
    case Kind::kReceive:
      return receive(action.bytes);
    case Kind::kSleep:
      program.is_asleep = true;
      return stream.watch();
    case Kind::kDrain:
      return drain();
    case Kind::kShutDown:
      program.has_shut_down = true;
      return stream.shut_down();
    case Kind::kClose:
      program.has_closed = true;
      program.is_asleep = false;
      return stream.close();
    case Kind::kAbort:
      program.has_closed = program.has_aborted = true;
      program.is_asleep = false;
      return stream.abort();
    case Kind::kRecall:
      ++program.recalls;
      return stream.recall_buffers();
    case Kind::kCompletionEvent:
      state_.queues.is_armed = state_.queues.has_fired = program.is_asleep = false;
      state_.queues.silent_requests = state_.queues.silent_messages = 0;
      return stream.on_wakeup();
    case Kind::kLook:
      return stream.on_look();
    case Kind::kDisconnectEvent:
      program.has_started = true;
      return disconnect();
  }
}

// As Connection::send() and receive() begin. Nothing is settled after these.
bool End::take_short_cut(Action action) {
  Buffer data = bytes_from(state_.program.accepted);
  const std::span<std::byte> piece(data.data(), action.bytes);
  if (action.kind == Kind::kSend && state_.stream->try_to_gather(piece)) {
    state_.program.accepted += action.bytes;
    return true;
  }
  data = {};
  if (action.kind != Kind::kReceive || !state_.stream->try_to_read(piece)) return false;
  check_received(piece);
  return true;
}

void End::send(std::size_t bytes) {
  const Buffer data = bytes_from(state_.program.accepted);
  const std::span<const std::byte> piece(data.data(), bytes);
  protocol::Source source({&piece, 1});
  if (state_.stream->try_to_send_alone(piece)) {
    source.skip(bytes);
  } else {
    static_cast<void>(state_.stream->send(source));
  }
  state_.program.accepted += static_cast<std::uint8_t>(source.done());
}

void End::receive(std::size_t bytes) {
  Buffer data;
  const std::span<std::byte> piece(data.data(), bytes);
  check_received(piece.first(state_.stream->receive(piece)));
}

void End::check_received(std::span<const std::byte> bytes) {
  for (const std::byte byte : bytes) {
    require(byte == byte_at(state_.program.received++), "a wrong byte was received");
  }
}

void End::drain() {
  state_.stream->watch();
  const std::optional<Status> outcome = state_.stream->confirm_delivery();
  const Queues& queues = state_.queues;
  if (outcome) {
    require(!*outcome || queues.acknowledged_bytes == state_.program.accepted,
            "drain succeeded although bytes were not acknowledged");
  } else if (queues.posted_bytes == state_.program.accepted && queues.phase == Queues::Phase::kUp) {
    require(queues.owes_event(adapter_.input()), "drain sleeps with no completion to come");
  }
}

void End::disconnect() {
  state_.program.is_asleep = false;
  adapter_.disconnect();
  state_.stream->on_disconnected();
}

// As Connection::settle().
void End::settle() {
  if (own_.is_tended && !state_.queues.is_armed) state_.stream->watch();
  state_.stream->settle();
  if (state_.stream->wants_disconnect()) disconnect();
  if (!state_.program.has_closed || !state_.stream->is_finished()) return;
  adapter_.disconnect();
  state_.stream.reset();
}

}  // namespace weir::props::exhaustive
