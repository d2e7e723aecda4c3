#include "core/bypass/bypass.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>
#include <vector>

#include "core/socket/errors.h"
#include "core/transport/assert.h"

namespace weir::bypass {
namespace {

using Kind = protocol::InputSwitch::Source::Kind;
using Route = protocol::OutputSwitch::Route;
using sockets::kWouldBlock;
using transport::kNever;

constexpr Error kBrokenPipe{std::errc::broken_pipe, "the connection takes no more bytes"};

bool would_block(const Status& status) { return status.error().code() == kWouldBlock.code(); }

}  // namespace

// Sending.

Result<Bypass::Sent> Bypass::send(Pieces& pieces) {
  if (state_.fin == State::Fin::kDue) return kBrokenPipe;
  for (;;) {
    if (has_link()) send_by_link(pieces);
    const Route route = state_.output.route();
    if (route == Route::kBypass && pieces.remaining() == 0) [[likely]] {
      return Sent::kAll;
    }
    settle();
    if (route == Route::kTcp || state_.was_reset) return send_by_tcp(pieces);
    if (route == Route::kReset) return kBrokenPipe;
    if (pieces.remaining() == 0) return Sent::kAll;
    if (route != state_.output.route()) continue;

    const Time now = runtime_.now();
    const bool is_overdue = has_stalled(now);
    if (route == Route::kBypass && is_overdue) {
      come_back();
      continue;
    }
    if (!is_overdue && !has_backlog(now)) return Sent::kRetry;
    ++state_.refusals;
    return Sent::kBlocked;
  }
}

void Bypass::send_by_link(Pieces& pieces) {
  protocol::OutputSwitch& output = state_.output;
  link_->mark_sending(true);
  take_output_news();
  const Pieces start = pieces;
  while (pieces.remaining() != 0 && output.room() != 0 && !state_.takes_detour) {
    const std::span<std::byte> run = link_->writable(pieces.remaining());
    if (run.empty()) break;
    std::optional<std::uint64_t> tcp_end;
    if (output.route() == Route::kTcp) {
      tcp_end = tcp_.bytes_written();
      if (!tcp_end) break;
    }
    const std::size_t bytes = pieces.copy_to(run.first(std::min(run.size(), output.room())));
    tcp_end ? output.move(*tcp_end, bytes) : output.sent(bytes);
    if (tcp_end) keep_loss_visible();
    link_->commit(bytes);
    link_->post(output.notice());

    if (state_.full_since == kNever) continue;
    state_.full_since = kNever;
    const Time now = runtime_.now();
    if (has_backlog(now)) state_.backlog_until = now + 2 * tuning_.backlog_stall;
  }
  link_->mark_sending(false);
  if (state_.medium != Medium::kSharedMemory || pieces.done() == start.done()) return;

  // A reader that has stopped waiting for this call, as its process was stopped, has not taken its
  // last bytes. The caller still has them.
  const ReaderNotice heard = link_->output_news(output.notice()).heard;
  if (heard.stage == ReaderNotice::Stage::kReading) [[likely]] {
    return;
  }
  const std::size_t moved = pieces.done() - start.done();
  const std::uint64_t untaken = output.notice().sent - heard.taken;
  if (heard.stage == ReaderNotice::Stage::kLeft && untaken <= moved && !link_->is_lost()) {
    output.take_back(untaken);
    pieces = start;
    pieces.advance(moved - untaken);
  }
  take_output_news();
}

Result<Bypass::Sent> Bypass::send_by_tcp(Pieces& pieces) {
  if (pieces.remaining() == 0 && pieces.done() != 0 && !state_.was_reset) return Sent::kAll;
  state_.takes_detour = false;
  state_.is_sample_stale = true;
  // The kernel reports an error only once, and a call that has moved bytes reports none.
  if (pieces.done() != 0 && tcp_.sample().has_failed) return kBrokenPipe;
  const Status status = tcp_.send(pieces);
  if (!status && !would_block(status)) return status.error();
  if (pieces.remaining() == 0) return Sent::kAll;
  state_.backlog_until = runtime_.now() + 2 * tuning_.backlog_stall;
  ++state_.refusals;
  return Sent::kBlocked;
}

bool Bypass::has_stalled(Time now) {
  state_.full_since = std::min(state_.full_since, now);
  return now - state_.full_since >= (has_backlog(now) ? tuning_.backlog_stall : tuning_.stall);
}

void Bypass::come_back() {
  state_.output.come_back();
  state_.full_since = kNever;
  state_.backlog_until = {};
  take_output_news();
}

void Bypass::take_detour() {
  if (!has_link()) return;
  come_back();
  state_.takes_detour = true;
  settle();
}

// A send that finds the ring full turns to TCP, so only a backlog makes the ring's room count.
bool Bypass::is_writable() {
  const Route route = state_.output.route();
  if (route == Route::kReset || state_.fin != State::Fin::kNotAsked) return true;
  if (route == Route::kTcp) return state_.tcp.is_writable;
  if (route == Route::kWait) {
    // A send waits out the moment between two paths, unless it has given up on that before.
    const Time now = runtime_.now();
    return !has_backlog(now) && (state_.full_since == kNever || !has_stalled(now));
  }
  if (state_.full_since == kNever) return true;
  if (state_.output.room() != 0 && !link_->writable(1).empty()) return true;
  const Time now = runtime_.now();
  return !has_backlog(now) || has_stalled(now);
}

void Bypass::shut_output() {
  if (state_.fin != State::Fin::kNotAsked) return;
  state_.fin = State::Fin::kDue;
  state_.output.retire();
  if (has_link()) take_output_news();
  settle();
}

// Receiving.

Status Bypass::receive(Pieces& pieces) {
  const std::size_t before = pieces.done();
  for (bool has_news = false; pieces.remaining() != 0;) {
    const auto [kind, bytes] = state_.input.source();
    const bool has_some = pieces.done() != before;
    if (kind == Kind::kBypass) {
      read_ring(pieces, bytes);
    } else if (kind == Kind::kTcp) {
      if (const Status status = read_tcp(pieces, bytes); !status) {
        return has_some ? Status{} : status;
      }
    } else if (kind == Kind::kKernel && grant()) {
      has_news = false;
    } else if (!std::exchange(has_news, true)) {
      take_news(!is_turn_open());
    } else if (kind != Kind::kWait || state_.tcp.has_failed) {
      // The kernel reports an error only once, so that must not be behind other bytes of the call.
      if (pieces.done() != 0 && state_.tcp.unread == 0) {
        const bool has_ended = state_.tcp.has_fin || state_.tcp.has_failed;
        return has_some || has_ended ? Status{} : kWouldBlock;
      }
      const Status status = read_tcp(pieces, pieces.remaining());
      return pieces.done() != before ? Status{} : status;
    } else if (has_some || state_.is_input_shut) {
      break;
    } else if (runtime_.now() - state_.sampled_at < tuning_.tcp_interval) {
      return kWouldBlock;
    } else {
      take_news(true);
      if (state_.input.source().kind == Kind::kWait && !state_.tcp.has_failed) return kWouldBlock;
    }
  }
  return {};
}

void Bypass::read_ring(Pieces& pieces, std::uint64_t most) {
  const std::span<const std::byte> run = ring_at(state_.ring_read);
  if (run.empty()) return abort();
  const std::size_t bytes = pieces.copy_from(run.first(std::min(run.size(), most)));
  state_.input.read(bytes);
  if (has_link()) {
    link_->release(state_.ring_read, bytes);
    link_->post(state_.input.notice());
  }
  state_.ring_read += bytes;
  state_.received += bytes;
  if (state_.resets_on_close && !has_link()) keep_loss_visible();
}

Status Bypass::read_tcp(Pieces& pieces, std::size_t most) {
  const bool is_counted = state_.input.source().kind == Kind::kTcp;
  const std::size_t before = pieces.done();
  const Status status = tcp_.receive(pieces, most);
  const std::size_t bytes = pieces.done() - before;
  state_.tcp.unread -= std::min(state_.tcp.unread, bytes);
  state_.tcp_read += bytes;
  state_.received += bytes;
  state_.is_sample_stale |= bytes == 0;
  if (is_counted && bytes != 0) state_.input.read(bytes);
  // A reset may have been waiting for these bytes to be read.
  if (bytes != 0 && state_.output.route() == Route::kReset) settle();
  if (!is_counted) return status;
  if (bytes != 0) return {};
  // Bytes that had arrived are gone, so a call that Weir does not see has read from the socket.
  if (status || would_block(status)) abort();
  return status;
}

std::span<const std::byte> Bypass::ring_at(std::uint64_t position) {
  if (has_link()) return link_->readable(position);
  return leftovers_.bytes().subspan(position - state_.leftovers_start);
}

Status Bypass::peek(Pieces& pieces) {
  take_news(true);
  const Unread unread = count_unread();
  if (unread.tcp + unread.ring == 0) {
    const Kind kind = state_.input.source().kind;
    if (kind != Kind::kWait || state_.tcp.has_failed) return tcp_.peek(pieces, pieces.remaining());
    return state_.is_input_shut ? Status{} : kWouldBlock;
  }
  if (unread.tcp != 0) {
    if (const Status status = tcp_.peek(pieces, unread.tcp); !status) return status;
  }
  for (std::size_t done = 0; done < unread.ring && pieces.remaining() != 0;) {
    const std::span<const std::byte> run = ring_at(state_.ring_read + done);
    if (run.empty()) return {};
    done += pieces.copy_from(run.first(std::min(run.size(), unread.ring - done)));
  }
  if (unread.later_tcp == 0 || pieces.remaining() == 0) return {};

  // TCP can only be peeked at from its start.
  std::vector<std::byte> all(unread.tcp + std::min(unread.later_tcp, pieces.remaining()));
  const iovec piece{all.data(), all.size()};
  Pieces room({&piece, 1});
  if (tcp_.peek(room, all.size()) && room.done() > unread.tcp) {
    pieces.copy_from(std::span(all).first(room.done()).subspan(unread.tcp));
  }
  return {};
}

std::size_t Bypass::unread() {
  take_news(true);
  const Unread unread = count_unread();
  return unread.tcp + unread.ring + unread.later_tcp;
}

Bypass::Unread Bypass::count_unread() const {
  const auto [kind, bytes] = state_.input.source();
  if (kind == Kind::kKernel) return {.tcp = state_.tcp.unread};
  Unread unread{.tcp = kind == Kind::kTcp ? bytes : 0};
  if (kind == Kind::kReset || state_.tcp_read + unread.tcp != state_.heard.tcp_end) return unread;
  unread.ring = unread_in_ring();
  const bool has_ended =
      state_.heard.stage != SenderNotice::Stage::kOpen || state_.input.has_left();
  if (has_ended) unread.later_tcp = state_.tcp.unread - std::min(state_.tcp.unread, unread.tcp);
  return unread;
}

// Then no byte comes by TCP until the link has told of the turn's end.
bool Bypass::is_turn_open() const {
  return state_.heard.stage == SenderNotice::Stage::kOpen && !state_.input.has_left() &&
         state_.tcp_read == state_.heard.tcp_end;
}

bool Bypass::grant() {
  if (!has_link() || !state_.input.can_grant()) return false;
  const std::optional<std::uint64_t> offset = tcp_.bytes_read();
  if (!offset) return false;
  state_.tcp_read = *offset;
  state_.tcp.unread = 0;
  state_.tcp.has_fin = false;
  state_.is_sample_stale = true;
  state_.input.grant(*offset);
  link_->post(state_.input.notice());
  return true;
}

void Bypass::shut_input() {
  state_.is_input_shut = true;
  state_.is_sample_stale = true;
  state_.input.recall();
  take_news(false);
}

// News.

Bypass::Readiness Bypass::poll(const Query& query) {
  if (query.will_sleep && has_link()) {
    const bool awaits_room = query.wants_output && state_.output.route() != Route::kTcp;
    link_->watch(query.wants_input, awaits_room);
  }
  if (query.wants_output && has_link()) take_output_news();
  take_news(query.has_tcp_news);

  const Tcp::Sample& tcp = state_.tcp;
  const Kind kind = state_.input.source().kind;
  const Unread unread = count_unread();
  const std::size_t bytes = unread.tcp + unread.ring + unread.later_tcp;
  // A FIN alone means nothing while bytes may be on their way beside it.
  const bool has_fin = tcp.has_fin && (kind != Kind::kWait || state_.is_input_shut);
  const bool is_writable = query.wants_output && this->is_writable();
  if (query.wants_output && !is_writable) ++state_.refusals;
  return {.is_readable = bytes != 0 || has_fin || tcp.has_failed,
          .is_writable = is_writable,
          .has_fin = has_fin || tcp.has_failed,
          .has_failed = tcp.has_failed,
          .is_closed = tcp.is_closed || (has_fin && state_.fin == State::Fin::kDue),
          .reads_tcp = !is_turn_open(),
          .writes_tcp = state_.output.route() == Route::kTcp,
          .arrived = state_.received + bytes + (has_fin ? 1 : 0),
          .refusals = state_.refusals};
}

bool Bypass::tend(const Query& query) {
  if (!has_link()) return false;
  const auto summary = [this] {
    return std::tuple(state_.output.route(), state_.input.source().kind, state_.input.has_left(),
                      state_.was_reset);
  };
  const auto before = summary();
  if (query.will_sleep) link_->watch(true, true);
  take_output_news();
  take_news(query.has_tcp_news);
  const bool has_given_up = state_.output.route() == Route::kBypass &&
                            state_.full_since != kNever && has_stalled(runtime_.now());
  return has_given_up || summary() != before;
}

// A notice that this changes is posted, and in shared memory has then landed.
void Bypass::take_output_news() {
  protocol::OutputSwitch& output = state_.output;
  for (;;) {
    const SenderNotice posted = output.notice();
    if (posted.stage != SenderNotice::Stage::kOpen) link_->post(posted);
    const Link::OutputNews news = link_->output_news(posted);
    output.on_news(news.landed, news.heard);
    state_.has_retirement_landed = news.landed.stage == SenderNotice::Stage::kRetired;
    if (output.notice().stage == posted.stage) return;
  }
}

void Bypass::take_input_news() {
  protocol::InputSwitch& input = state_.input;
  const protocol::InputSwitch::TcpInput tcp{
      state_.tcp_read + state_.tcp.unread,
      state_.tcp.has_fin && !state_.tcp.has_failed && !state_.is_input_shut};
  if (!has_link()) return input.on_news(tcp, input.notice(), state_.heard);

  for (;;) {
    const ReaderNotice posted = input.notice();
    if (posted.stage != ReaderNotice::Stage::kReading) link_->post(posted);
    const bool is_quiet =
        posted.stage == ReaderNotice::Stage::kRecalled && !link_->may_peer_be_sending();
    const Link::InputNews news = link_->input_news(posted);
    if (!input.has_left()) {
      state_.is_sample_stale |=
          news.heard.turn != state_.heard.turn || news.heard.stage != state_.heard.stage;
      state_.heard = news.heard;
    }
    input.on_news(tcp, news.landed, news.heard);

    if (news.landed.stage == ReaderNotice::Stage::kRecalled) {
      const Time now = runtime_.now();
      state_.leave_by = std::min(state_.leave_by, now + tuning_.answer);
      if (is_quiet || (now >= state_.leave_by && !state_.has_leisure)) input.leave();
    } else {
      state_.leave_by = kNever;  // The link takes a landing back while its path is down.
    }
    if (input.notice().stage == posted.stage) return;
  }
}

// TCP is sampled before the notices are taken. A new notice may have TCP's bytes behind it.
void Bypass::take_news(bool samples_tcp) {
  state_.is_sample_stale |= samples_tcp;
  if (state_.input.can_grant()) grant();
  bool has_sampled = false;
  do {
    if (std::exchange(state_.is_sample_stale, false)) {
      state_.tcp = tcp_.sample();
      state_.sampled_at = runtime_.now();
      has_sampled = true;
    }
    take_input_news();
    if (has_sampled && has_link()) heed_tcp();
    if (has_link() && !state_.is_link_lost && link_->is_lost()) lose_link();
  } while (state_.is_sample_stale);
  if (has_sampled || state_.output.route() != Route::kBypass || !state_.input.status()) settle();
}

// Weir at the peer ends its turn before it gives TCP anything. So whatever TCP shows during a turn
// is from a call that Weir did not see, or from the kernel of a process that has died.
void Bypass::heed_tcp() {
  const Tcp::Sample& tcp = state_.tcp;
  const bool has_retired = state_.heard.stage == SenderNotice::Stage::kRetired;
  const bool is_gone = tcp.has_failed || (tcp.has_fin && !has_retired && !state_.is_input_shut &&
                                          !state_.input.has_left());
  // A peer that has closed and taken all of this end's bytes needs to hear nothing more.
  const bool is_done = tcp.has_fin && has_retired && !state_.is_input_shut &&
                       state_.output.route() == Route::kTcp &&
                       state_.output.notice().stage == SenderNotice::Stage::kRetired;
  if (is_gone || is_done) link_->on_peer_gone();
  if (tcp.has_failed || link_->is_lost()) return lose_link();
  if (!is_gone && !(is_turn_open() && tcp.unread != 0 && !state_.is_sample_stale)) return;
  state_.output.retire();
  state_.input.recall();
  take_output_news();
  take_input_news();
}

void Bypass::lose_link() {
  if (std::exchange(state_.is_link_lost, true)) return;
  take_output_news();
  take_input_news();
  const bool was_broken = state_.output.route() == Route::kReset;
  state_.output.on_link_lost();
  state_.input.on_link_lost();
  state_.is_sample_stale = true;
  if (was_broken || state_.output.route() != Route::kReset) return;

  // A peer that lives is waiting for the lost bytes, so its reset cannot wait for this end to read.
  const Tcp::Sample tcp = tcp_.sample();
  if (tcp.has_fin || tcp.has_failed) return;
  tcp_.reset();
  state_.was_reset = true;
  state_.tcp = {.has_failed = true};
}

// The duties that follow from where the switches stand.
void Bypass::settle() {
  const Route route = state_.output.route();
  if (!state_.input.status()) return abort();
  // A reset drops what TCP has received, which a reset from the peer would have left to be read.
  if (route == Route::kReset && !state_.was_reset) {
    state_.tcp = tcp_.sample();
    state_.is_sample_stale = true;
    state_.was_reset = state_.tcp.has_failed || state_.tcp.unread == 0;
    if (state_.was_reset && !state_.tcp.has_failed) {
      tcp_.reset();
      state_.tcp = {.has_failed = true};
    }
  }
  keep_loss_visible();
  // The peer would take a FIN that overtook the retirement for this process's death.
  const bool is_explained = state_.has_retirement_landed || state_.is_link_lost || !has_link();
  if (state_.fin == State::Fin::kDue && route == Route::kTcp && is_explained) {
    state_.fin = State::Fin::kSent;
    state_.is_sample_stale = true;
    tcp_.send_fin();
  }
}

// While a close or a kill would lose bytes, it must not look like the end of the stream.
void Bypass::keep_loss_visible() {
  const Route route = state_.output.route();
  const bool may_lose = (route == Route::kReset && !state_.was_reset) ||
                        (state_.medium == Medium::kRdma && route != Route::kTcp) ||
                        (state_.is_closed && unread_in_ring() != 0);
  if (std::exchange(state_.resets_on_close, may_lose) != may_lose) tcp_.reset_on_close(may_lose);
}

// The end.

void Bypass::depart_at_leisure() {
  const bool has_leisure =
      state_.has_leisure || state_.input.notice().stage == ReaderNotice::Stage::kReading;
  leave_link(has_leisure);
}

void Bypass::depart() { leave_link(false); }

void Bypass::leave_link(bool has_leisure) {
  state_.has_leisure = has_leisure;
  if (!has_link()) return;
  state_.output.retire();
  state_.input.recall();
  take_output_news();
  take_news(false);
  settle();
}

void Bypass::close() {
  state_.is_closed = true;
  if (has_link()) {
    state_.output.retire();
    take_output_news();
    take_input_news();
    state_.input.leave();
    take_input_news();
  }
  settle();
}

bool Bypass::is_waiting_for_peer() const {
  const ReaderNotice::Stage stage = state_.input.notice().stage;
  return has_link() && !is_over() &&
         (state_.output.route() == Route::kWait || state_.fin == State::Fin::kDue ||
          (stage != ReaderNotice::Stage::kReading && !state_.input.has_left()));
}

bool Bypass::is_over() const {
  const Route route = state_.output.route();
  const bool has_retired = state_.output.notice().stage == SenderNotice::Stage::kRetired;
  return !has_link() || (state_.input.has_left() &&
                         ((has_retired && route == Route::kTcp) || route == Route::kReset));
}

void Bypass::release_link() {
  WEIR_ASSERT(is_over());
  if (!has_link()) return;
  if (const std::size_t bytes = unread_in_ring()) {
    const Result<std::span<std::byte>> room = leftovers_.make_room(bytes);
    if (!room) return abort();
    for (std::size_t done = 0; done < bytes;) {
      const std::span<const std::byte> run = link_->readable(state_.ring_read + done);
      if (run.empty()) return abort();
      const std::size_t some = std::min(run.size(), bytes - done);
      std::memcpy(&(*room)[done], run.data(), some);
      done += some;
    }
  }
  state_.leftovers_start = state_.ring_read;
  state_.has_link = false;
  settle();
}

bool Bypass::is_finished() const {
  return !has_link() && state_.input.source().kind == Kind::kKernel &&
         (state_.output.route() == Route::kTcp || state_.was_reset);
}

void Bypass::abort() {
  tcp_.reset();
  state_.input = protocol::InputSwitch(0);
  state_.input.on_link_lost();
  state_.output.on_link_lost();
  state_.heard = {};
  state_.has_link = false;
  state_.was_reset = true;
  state_.fin = State::Fin::kSent;
  state_.tcp = {.has_failed = true};
  state_.is_sample_stale = true;
}

}  // namespace weir::bypass
