// What a connection does by the clock: looks at a burst, keepalive, shrinking, and giving up.
#include <algorithm>
#include <utility>

#include "core/socket/connection.h"
#include "core/socket/deadline.h"
#include "core/socket/errors.h"

namespace weir::sockets {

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
  if (unsent == std::exchange(unsent_at_last_deadline_, unsent)) {
    return start_reset(Progress::kResetTime);
  }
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

void Connection::set_deadline(Duration from_now) {
  deadline_ = runtime_.now() + from_now;
  schedule();
}

void Connection::schedule() { progress_.set_deadline(id_, std::min(deadline_, next_probe_)); }

}  // namespace weir::sockets
