#include "core/bypass/rdma_link.h"

#include <array>
#include <utility>

namespace weir::bypass {

using transport::kNever;
using transport::Lock;
using transport::Time;
using Health = RdmaStream::Health;

SharedStream::SharedStream(Rings rings, transport::Runtime& runtime,
                           std::shared_ptr<sockets::Timer> session,
                           std::shared_ptr<sockets::Watcher> watcher, std::atomic<int>& closing)
    : rings_(std::move(rings)),
      runtime_(runtime),
      session_(std::move(session)),
      closing_(closing),
      mutex_(runtime.make_mutex()),
      stream_(rings_.output->bytes(), rings_.input->bytes()),
      watcher_(std::move(watcher)) {}

void SharedStream::start(sockets::EventLoop& events) {
  lag_timer_.emplace(events, [weak = weak_from_this()](Duration /*lateness*/) {
    if (const std::shared_ptr<SharedStream> self = weak.lock()) {
      const Lock lock(*self->mutex_);
      self->wake();
    }
    return std::nullopt;
  });
}

SharedStream::State SharedStream::state() {
  const Lock lock(*mutex_);
  return {stream_.health(), is_peer_gone_, !watcher_, stream_.landed().is_goodbye};
}

std::uint64_t SharedStream::received() {
  const Lock lock(*mutex_);
  return stream_.received();
}

void SharedStream::attach(RdmaQueues& queues, const wire::Hello& peer) {
  const RdmaStream::Queues parts = queues.for_stream();
  const Lock lock(*mutex_);
  stream_.attach(parts, peer);
  completions_ = queues.completions();
  is_armed_ = is_peer_gone_ = false;
  flush();
  arm();
  poll();
  if (watches_output_) wake();
}

void SharedStream::probe() {
  const Lock lock(*mutex_);
  poll();
  stream_.probe();
  flush();
}

// The probe's completion, even a failed one, tells how the unsignalled writes before it went.
void SharedStream::stop_posting() {
  const Lock lock(*mutex_);
  stream_.probe();
  stream_.on_broken();
}

void SharedStream::detach() {
  const Lock lock(*mutex_);
  poll();
  completions_ = nullptr;
}

void SharedStream::lose() {
  const Lock lock(*mutex_);
  stream_.end();
  is_lost_ = true;
  if (!watcher_) --closing_;
  wake();
}

void SharedStream::on_completion_event() {
  const Lock lock(*mutex_);
  is_armed_ = false;
  poll();
  if (!watches_input_ && !watches_output_ && !stream_.is_behind() && watcher_) return;
  arm();
  poll();
}

// Whoever polls takes the news from a thread that sleeps, and so must wake it.
void SharedStream::poll() {
  if (completions_ == nullptr) return;
  std::array<transport::Completion, 16> found;
  Result<std::size_t> count = completions_->poll(found);
  if (count && *count == 0) return;

  const RdmaStream::Notices heard = stream_.heard();
  const RdmaStream::Notices landed = stream_.landed();
  const bool had_room = !stream_.writable().empty();
  for (; count; count = completions_->poll(found)) {
    for (const auto& completion : std::span(found).first(*count)) stream_.on_completion(completion);
    if (*count < found.size()) break;
  }
  if (!count) stream_.on_broken();
  flush();

  const bool has_input = stream_.heard().sender != heard.sender ||
                         stream_.landed().reader.stage != landed.reader.stage;
  const bool has_output = stream_.heard().reader != heard.reader ||
                          stream_.landed().sender != landed.sender ||
                          (!had_room && !stream_.writable().empty());
  // The FIN that looked like a death has overtaken the news that explains it.
  if (has_input && stream_.heard().sender.stage == SenderNotice::Stage::kRetired) {
    is_peer_gone_ = false;
  }
  if ((watches_input_ && has_input) || (watches_output_ && has_output)) wake();
  if (stream_.landed().is_goodbye) session_->set(Time::zero());
}

// What is left for later must go even if the program makes no further call.
void SharedStream::flush() {
  stream_.flush();
  if (stream_.is_behind() && !is_armed_) {
    arm();
    poll();
  }
  if (std::exchange(reported_, stream_.health()) != stream_.health()) session_->set(Time::zero());
}

void SharedStream::arm() {
  if (completions_ == nullptr || std::exchange(is_armed_, true) || completions_->arm()) return;
  stream_.on_broken();
  session_->set(Time::zero());
}

void SharedStream::wake() {
  watches_input_ = watches_output_ = false;
  if (watcher_) watcher_->wake();
}

RdmaLink::~RdmaLink() {
  SharedStream& shared = *shared_;
  const Lock lock(*shared.mutex_);
  shared.watcher_.reset();
  if (shared.is_lost_) return;
  ++shared.closing_;
  shared.stream_.say_goodbye();
  shared.arm();
  shared.poll();
  shared.flush();
  shared.session_->set(Time::zero());
}

// Bytes that TCP carries behind a turn must not reach a reader that has yet to see the turn begin.
// So the end of a turn has landed only once its first bytes are old enough.
Link::OutputNews RdmaLink::output_news(const SenderNotice& /*posted*/) {
  SharedStream& shared = *shared_;
  const Lock lock(*shared.mutex_);
  shared.poll();
  OutputNews news{shared.stream_.landed().sender, shared.stream_.heard().reader};
  if (turn_seen_at_ == kNever && news.landed.sent > turn_start_) {
    turn_seen_at_ = shared.runtime_.now() + SharedStream::kCompletionLag;
  }
  if (news.landed.stage == SenderNotice::Stage::kOpen || turn_seen_at_ == Time::zero() ||
      turn_seen_at_ == kNever) {
    return news;
  }
  if (shared.runtime_.now() >= turn_seen_at_) {
    turn_seen_at_ = Time::zero();
  } else {
    news.landed.stage = SenderNotice::Stage::kOpen;
    shared.lag_timer_->set_unless_sooner(turn_seen_at_);
  }
  return news;
}

// A sender that has not retired may send until it sees that this end has left, one lag after the
// acknowledgement. Its last bytes show here within another.
Link::InputNews RdmaLink::input_news(const ReaderNotice& /*posted*/) {
  SharedStream& shared = *shared_;
  const Lock lock(*shared.mutex_);
  const bool has_waited = left_at_ != kNever && shared.runtime_.now() >= left_at_;
  shared.poll();
  InputNews news{shared.stream_.landed().reader, shared.stream_.heard().sender};
  if (news.landed.stage == ReaderNotice::Stage::kRecalled && !is_path_up()) {
    news.landed.stage = ReaderNotice::Stage::kReading;
  }
  if (news.landed.stage == ReaderNotice::Stage::kLeft && !has_waited &&
      news.heard.stage != SenderNotice::Stage::kRetired) {
    left_at_ = std::min(left_at_, shared.runtime_.now() + 2 * SharedStream::kCompletionLag);
    news.landed.stage = ReaderNotice::Stage::kReading;
    shared.lag_timer_->set_unless_sooner(left_at_);
  }
  return news;
}

// A sender that does not answer a recall is stopped only if its adapter answers. Otherwise its last
// bytes may be held up by an outage.
bool RdmaLink::is_path_up() {
  constexpr Duration kProbeInterval = std::chrono::milliseconds(200);
  RdmaStream& stream = shared_->stream_;
  if (stream.health() != Health::kConnected) return false;
  const Time now = shared_->runtime_.now();
  if (now < probed_at_ + kProbeInterval) return true;
  if (stream.awaits_acknowledgement()) return false;
  // A reader that has been away cannot vouch for that time.
  const bool is_recent = now < std::exchange(probed_at_, now) + 2 * kProbeInterval;
  stream.probe();
  shared_->flush();
  return is_recent;
}

bool RdmaLink::is_lost() {
  const Lock lock(*shared_->mutex_);
  return shared_->is_lost_;
}

void RdmaLink::post(const SenderNotice& notice) {
  if (std::exchange(turn_, notice.turn) != notice.turn) {
    turn_start_ = sent_;
    turn_seen_at_ = kNever;
  }
  sent_ = notice.sent;
  const Lock lock(*shared_->mutex_);
  shared_->stream_.post(notice);
  shared_->flush();
}

void RdmaLink::post(const ReaderNotice& notice) {
  const Lock lock(*shared_->mutex_);
  shared_->stream_.post(notice);
  shared_->flush();
}

std::span<std::byte> RdmaLink::writable(std::size_t /*wanted*/) {
  const Lock lock(*shared_->mutex_);
  return shared_->stream_.writable();
}

void RdmaLink::commit(std::size_t bytes) {
  const Lock lock(*shared_->mutex_);
  shared_->stream_.commit(bytes);
}

std::span<const std::byte> RdmaLink::readable(std::uint64_t position) {
  return shared_->stream_.readable(position);
}

void RdmaLink::watch(bool input, bool output) {
  const Lock lock(*shared_->mutex_);
  shared_->watches_input_ |= input;
  shared_->watches_output_ |= output;
  if (input || output) shared_->arm();
}

void RdmaLink::on_peer_gone() {
  const Lock lock(*shared_->mutex_);
  if (!std::exchange(shared_->is_peer_gone_, true)) shared_->session_->set(Time::zero());
}

}  // namespace weir::bypass
