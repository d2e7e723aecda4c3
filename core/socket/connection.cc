// A connection's life, from set-up to the release of its queue pair.
#include "core/socket/connection.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/protocol/errors.h"
#include "core/protocol/referral.h"
#include "core/socket/deadline.h"
#include "core/socket/errors.h"
#include "core/socket/listening_port.h"

namespace weir::sockets {

using transport::Event;
using transport::EventKind;

Result<std::shared_ptr<Connection>> Connection::connect(Progress& progress, const Address& peer,
                                                        const Settings& settings,
                                                        const Address& local) {
  const Result<Settings> resolved = resolve(settings);
  if (!resolved) return resolved.error();
  return progress.keep([&]() -> Result<std::shared_ptr<Connection>> {
    auto queue_pair = progress.transport().resolve(peer, local);
    if (!queue_pair) return queue_pair.error();
    return std::make_shared<Connection>(progress, std::move(*queue_pair), peer, *resolved);
  });
}

Status Connection::accept(Progress& progress, std::unique_ptr<transport::QueuePair> request,
                          const protocol::Greeting& peer, const Settings& settings,
                          std::shared_ptr<ListeningPort> port) {
  // This is the progress task, so nobody else can reach the connection until it is kept.
  const Address peer_address = request->peer_address();
  auto connection =
      std::make_shared<Connection>(progress, std::move(request), peer_address, settings);
  const Result<protocol::Greeting> greeting = connection->open_stream();
  if (!greeting) return greeting.error();
  connection->stream_->meet(peer);
  connection->state_ = State::kAccepting;
  connection->port_ = std::move(port);

  Status status = connection->queue_pair_->accept(greeting->encode());
  if (status) status = progress.keep([&] { return Result(connection); }).error();
  if (!status) connection->queue_pair_->disconnect();
  return status;
}

Connection::Connection(Progress& progress, std::unique_ptr<transport::QueuePair> queue_pair,
                       const Address& peer, const Settings& settings)
    : Endpoint(progress),
      progress_(progress),
      runtime_(progress.runtime()),
      id_(queue_pair->id()),
      peer_address_(peer),
      settings_(settings),
      queue_pair_(std::move(queue_pair)) {
  runtime_.watch(mutex(), id_, [this]() -> std::optional<transport::StreamLevels> {
    if (!stream_ || is_being_set_up()) return std::nullopt;
    return {{static_cast<std::uint32_t>(std::max(stream_->credit(), 0)), stream_->unsent(),
             static_cast<std::uint32_t>(stream_->unread())}};
  });
}

void Connection::on_event(Event& event) {
  Lock lock = locked();
  if (is_being_set_up()) {
    if (Status advanced = advance_set_up(event); !advanced) release(advanced.error());
  } else if (stream_) {
    on_stream_event(event);
  }
  if (is_being_set_up()) return;
  settle();
  wake_waiters();

  if (!port_) return;
  const std::shared_ptr<ListeningPort> port = std::move(port_);
  const bool is_open = state_ == State::kOpen;
  lock.unlock();
  port->on_handshake_ended(is_open ? shared_from_this() : nullptr);
}

void Connection::on_deadline() {
  const Lock lock = locked();
  const transport::Time now = runtime_.now();
  if (state_ != State::kGone && now >= next_probe_) probe();
  if (state_ != State::kGone && now >= deadline_) on_time_out();
  if (state_ != State::kGone) schedule();
}

void Connection::keep_alive(Duration interval) {
  const Lock lock = locked();
  if (state_ != State::kOpen || std::exchange(probe_interval_, interval) == interval) return;
  next_probe_ = deadline_after(runtime_.now(), interval);
  schedule();
}

// Whoever sleeps on the connection has armed it, and so hears if the probe fails.
void Connection::probe() {
  next_probe_ = transport::kNever;
  if (state_ != State::kOpen) return;
  stream_->probe();
  if (stream_->status()) next_probe_ = deadline_after(runtime_.now(), probe_interval_);
  settle();
}

void Connection::on_time_out() {
  deadline_ = transport::kNever;
  if (state_ == State::kResetting) return release(kNotOpen);
  if (state_ == State::kOpen) {
    is_shrink_scheduled_ = false;
    memory_.rings().shrink_if_idle(*stream_);
    return settle();
  }

  // While bytes remain, any delivery lowers what is unsent.
  const std::uint32_t unsent = stream_->unsent();
  if (unsent == std::exchange(unsent_at_last_deadline_, unsent))
    return start_reset(Progress::kResetTime);
  set_deadline(kOrphanPatience);
}

// A look may reap what a sleeper waits for, but then the event that it armed for still comes.
bool Connection::on_look() {
  if (pulse_.is_racing(runtime_)) return true;
  const Lock lock = locked();
  if (!stream_) return false;
  stream_->on_look();
  pulse_.rest_at(stream_->send_ring_position());
  settle();
  return stream_ && stream_->expects_look();
}

void Connection::close() {
  const Lock lock = locked();
  if (is_being_set_up()) release(kNotOpen);
  if (state_ != State::kOpen) return;

  state_ = State::kClosing;
  error_ = kNotOpen;
  memory_.unmap_all();
  stream_->close();
  settle();
  wake_waiters();
  if (state_ != State::kClosing) return;
  unsent_at_last_deadline_ = stream_->unsent();
  set_deadline(kOrphanPatience);
}

void Connection::abort() {
  const Lock lock = locked();
  if (is_being_set_up()) release(kNotOpen);
  // rsockets wakes only for the DISCONNECT, which has to wait while it is idle and has no receive.
  if (state_ == State::kOpen || state_ == State::kClosing) start_reset(kOrphanPatience);
}

void Connection::drop() {
  const Lock lock = locked();
  if (state_ != State::kGone) release(kNotOpen);
}

Result<protocol::Greeting> Connection::open_stream() {
  local_address_ = queue_pair_->local_address();
  Result<protocol::Setup> setup = memory_.provide(progress_, *queue_pair_, settings_);
  if (!setup) return setup.error();
  setup->counters = &counters_;
  if (runtime_.charges()) setup->meter = this;
  return stream_.emplace(*setup).open();
}

Status Connection::advance_set_up(const Event& event) {
  using protocol::Referral;
  if (event.kind == EventKind::kFailed) {
    const std::optional<Referral> referral = Referral::decode(event.private_data);
    if (referral && settings_.follows_referrals) referral_ = referral->port;
    return event.error;
  }

  if (state_ == State::kResolving) {
    const Result<protocol::Greeting> greeting = open_stream();
    if (!greeting) return greeting.error();
    state_ = State::kConnecting;
    if (!settings_.follows_referrals) return queue_pair_->connect(greeting->encode());
    std::array<std::byte, protocol::Greeting::kBytes + Referral::kBytes> request;
    std::ranges::copy(Referral{}.encode(),
                      std::ranges::copy(greeting->encode(), request.begin()).out);
    return queue_pair_->connect(request);
  }

  if (state_ == State::kConnecting) {
    if (event.kind != EventKind::kEstablished) return protocol::kReset;
    const Result<protocol::Greeting> peer = protocol::Greeting::decode(event.private_data);
    if (!peer) return peer.error();
    stream_->meet(*peer);
  }

  // A quick peer may have connected, sent and left before the acceptor hears of any of it.
  state_ = State::kOpen;
  if (Directory* const directory = progress_.directory()) {
    line_ = directory->list_connection(local_address_, peer_address_);
    gauges_ = line_->gauges();
  }
  if (event.kind == EventKind::kDisconnected) {
    disconnect();
  } else {
    stream_->start();
  }
  return {};
}

void Connection::on_stream_event(const Event& event) {
  watched_.reset();
  if (event.kind == EventKind::kCompletion) {
    stream_->on_wakeup();
    pulse_.rest_at(stream_->send_ring_position());
    if (stream_->expects_look()) progress_.start_looks(id_);
  }
  if (event.kind == EventKind::kDisconnected) disconnect();
  if (event.kind == EventKind::kFailed) disconnect(event.error);
}

// In this order, so that all that the peer sent is seen before the end is judged.
void Connection::disconnect(Status device_error) {
  queue_pair_->disconnect();
  stream_->on_disconnected(device_error);
}

void Connection::tend_link() {
  if (!stream_->wants_disconnect()) [[likely]] {
    return;
  }
  disconnect();
  wake_waiters();
}

// As TCP does, so that the peer does not write for ever to a socket that nobody will read.
void Connection::refuse_late_input() {
  stream_->watch();
  if (state_ == State::kOpen && arrived() == *input_limit_) return;
  input_limit_.reset();
  if (state_ == State::kOpen) stream_->abort();
}

// A call can reap input before the progress task hears of it, and a send can fail the stream with
// no event at all. Unless the watchers are woken, epoll denies what the program has just seen.
void Connection::wake_for_reaped_input() {
  const bool has_bytes = stream_->unread() != 0 && arrived() != watched_->arrived;
  if (!has_bytes && has_input_ended() == watched_->has_ended && stream_->status()) return;
  watched_.reset();
  wake_waiters();
}

void Connection::settle_in_full() {
  if (is_being_set_up() || !stream_) return;
  if (input_limit_) [[unlikely]] {
    refuse_late_input();
  }
  stream_->settle();
  tend_link();
  if (watched_) wake_for_reaped_input();
  if (gauges_ != nullptr) publish();
  if (state_ != State::kOpen) {
    if (stream_->is_finished()) release(kNotOpen);
  } else if (!is_shrink_scheduled_ && memory_.rings().can_shrink(*stream_) &&
             !stream_->holds_bytes() && !stream_->is_finished()) {
    is_shrink_scheduled_ = true;
    set_deadline(progress_.tuning().buffers.idle);
  }
}

void Connection::report_to(Gauges* gauges) {
  const Lock lock = locked();
  gauges_ = gauges;
  if (gauges_ != nullptr && stream_) publish();
}

void Connection::set_deadline(Duration from_now) {
  deadline_ = runtime_.now() + from_now;
  schedule();
}

void Connection::schedule() { progress_.set_deadline(id_, std::min(deadline_, next_probe_)); }

void Connection::start_reset(Duration patience) {
  state_ = State::kResetting;
  error_ = kNotOpen;
  memory_.unmap_all();
  stream_->abort();
  settle();
  wake_waiters();
  if (state_ == State::kResetting) set_deadline(patience);
}

void Connection::release(Error reason) {
  state_ = State::kGone;
  error_ = reason;
  if (stream_) queue_pair_->disconnect();
  stream_.reset();
  line_.reset();
  memory_ = {};
  queue_pair_.reset();
  wake_waiters();
  progress_.forget(id_);
}

}  // namespace weir::sockets
