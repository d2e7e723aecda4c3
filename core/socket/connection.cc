// A connection's events, what follows each call, and its end.
#include "core/socket/connection.h"

#include <algorithm>
#include <utility>

#include "core/socket/errors.h"
#include "core/socket/listening_port.h"

namespace weir::sockets {

using transport::Event;
using transport::EventKind;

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
