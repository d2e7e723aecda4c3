#include "core/bypass/session.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/bypass/errors.h"
#include "core/socket/deadline.h"
#include "core/transport/errors.h"

namespace weir::bypass {
namespace {

using namespace std::chrono_literals;
using transport::Event;
using transport::EventKind;
using transport::kNever;
using transport::Lock;
using transport::Time;
using Health = RdmaStream::Health;
using Kind = wire::Greeting::Kind;

// The pause between dials doubles. A search's seven dials span a third of a second.
constexpr Duration kFirstPause = 5ms;
constexpr int kMostDoublings = 7;
constexpr int kMostDials = 7;

// The limit for a redial, and for a dial if the terms set none.
constexpr Duration kAttempt = 5s;

// Only the dialler can mend the link, and it would not see a failure while it only reads.
constexpr Duration kProbeInterval = 2s;

// How long a broken link waits for a new queue pair.
constexpr Duration kPatience = 60s;
constexpr Duration kPatienceOncePeerIsGone = 200ms;

constexpr Duration kGoodbye = 1s;

// The transport's words are too long for `weir stat`, and are about direct mode.
Error explain(Error error) {
  switch (error.code()) {
    case std::errc::no_such_device:
    case std::errc::address_not_available:
      return kNoDevice;
    case std::errc::host_unreachable:
      return kNoRoute;
    case std::errc::timed_out:
      return kSilentHost;
    case std::errc::not_enough_memory:
      return is(error, kNoLockedMemoryAtPeer) || is(error, kNoMemory) ? error : kNoLockedMemory;
    case std::errc::address_in_use:
      return is(error, kPortTakenAtPeer) ? error : kPortTaken;
    case std::errc::no_buffer_space:
      return is(error, kDeviceTooSmall) ? error : kDeviceFull;
    case std::errc::permission_denied:
      return is(error, kWrongKey) ? error : kNoAccess;
    default:
      return error;
  }
}

}  // namespace

Session::~Session() {
  drop_attempt();
  drop_queues();
  port_.reset();
  if (stream_) stream_->lose();
}

bool Session::step() {
  const Time now = host_.runtime().now();
  if (!(stream_ ? step_link(now) : is_search_wanted())) return false;
  step_attempt(now);
  if (!stream_ && !mailbox_ && !attempt_) return false;

  Time next = give_up_at_;
  if (attempt_) next = std::min(next, attempt_->deadline);
  if (needs_attempt()) next = std::min(next, resolve_at_);
  if (queues_ && is_dialler()) next = std::min(next, probe_at_);
  timer_->set_unless_sooner(next);
  return true;
}

bool Session::needs_attempt() const {
  return !attempt_ && (stream_ || mailbox_) && (is_dialler() ? !queues_ : !port_);
}

// One that has failed may still be telling the peer why.
bool Session::is_search_wanted() {
  if (!mailbox_) return attempt_.has_value();
  const Lock lock(*mailbox_->mutex);
  return mailbox_->watcher != nullptr;
}

bool Session::step_link(Time now) {
  SharedStream::State state = stream_->state();
  if (state.health != Health::kConnected && queues_) {
    drop_queues();
    state = stream_->state();
  }
  if (state.health == Health::kEnded || state.has_goodbye_landed) return false;

  if (state.is_closed) {
    give_up_at_ = std::min(give_up_at_, now + kGoodbye);
  } else if (!queues_) {
    give_up_at_ =
        std::min(give_up_at_, now + (state.is_peer_gone ? kPatienceOncePeerIsGone : kPatience));
  }
  if (queues_ && is_dialler() && now >= probe_at_) {
    probe_at_ = now + kProbeInterval;
    stream_->probe();
  }
  return now < give_up_at_;
}

void Session::step_attempt(Time now) {
  if (needs_attempt() && now >= resolve_at_) resolve(now);
  if (!attempt_) return;
  if (const Status status = take_hello(); !status) return fail_attempt(status.error());
  if (!attempt_ || now < attempt_->deadline) return;
  const bool is_unanswered = attempt_->stage == Attempt::Stage::kResolving ||
                             (is_dialler() && attempt_->stage == Attempt::Stage::kConnecting);
  fail_attempt(is_unanswered ? kSilentHost : kBadHandshake);
}

Time Session::deadline_from(Time now) const {
  const bool has_limit = !stream_ && terms_.timeout > Duration::zero();
  return sockets::deadline_after(now, has_limit ? terms_.timeout : kAttempt);
}

// A connector resolves too, to learn what its device is before it listens. That sends the peer
// nothing but perhaps an ARP request.
void Session::resolve(Time now) {
  auto pair = host_.transport().resolve(terms_.peer, terms_.local.with_port(0), terms_.fabric);
  if (!pair) return fail_attempt(pair.error());
  attempt_.emplace(Attempt{{std::move(*pair), host_.key(), terms_, link_, host_.make_nonce()},
                           Attempt::Stage::kResolving,
                           deadline_from(now)});
}

bool Session::on_event(const Event& event) {
  const auto is_of = [&event](const RdmaQueues& queues) {
    return queues.pair().info().id == event.endpoint ||
           (queues.completions() != nullptr && queues.completions()->id() == event.endpoint);
  };
  if (attempt_ && is_of(attempt_->handshake.queues())) {
    if (const Status status = advance(event); !status) fail_attempt(status.error());
    return true;
  }
  if (queues_ && is_of(*queues_)) {
    if (event.kind != EventKind::kEstablished) drop_queues();
    return true;
  }
  if (!port_ || port_->id() != event.endpoint || event.kind != EventKind::kFailed) return false;
  port_.reset();
  return true;
}

Status Session::advance(const Event& event) {
  Handshake& handshake = attempt_->handshake;
  if (event.kind == EventKind::kRouteResolved) {
    if (const Status status = handshake.check_device(); !status) return status;
    if (!is_dialler()) {
      drop_attempt();
      auto port = host_.listen(terms_);
      if (port) port_ = std::move(*port);
      return port ? Status{} : port.error();
    }
    attempt_->stage = Attempt::Stage::kConnecting;
    const Status status = create_queues(handshake);
    return status ? handshake.dial() : status;
  }
  if (event.kind == EventKind::kEstablished) {
    if (attempt_->stage != Attempt::Stage::kConnecting) return {};
    attempt_->stage = Attempt::Stage::kAwaitingHello;
    if (!is_dialler()) return {};
    const Status status = handshake.on_answer(event.private_data);
    return status ? send_hello() : status;
  }

  // A hello that came first may tell why, or be all that a quick peer had to say.
  if (const Status status = take_hello(); !status) return status;
  if (!attempt_) {
    drop_queues();
    return {};
  }
  if (event.kind == EventKind::kDisconnected) return kBadHandshake;
  const bool is_refusal = event.error.error().code() == std::errc::connection_refused;
  if (!is_refusal) return event.error;
  return is_dialler() ? error_of_refusal(event.private_data) : kBadHandshake;
}

bool Session::on_request(Event& request, const wire::Greeting& dial) {
  const Address from = request.queue_pair->info().peer.with_port(dial.port);
  const bool is_expected =
      stream_ ? dial.kind == Kind::kRedial : dial.kind == Kind::kDial && mailbox_;
  if (!port_ || port_->id() != request.endpoint || !is_expected ||
      !is_same_place(from, terms_.peer)) {
    return false;
  }

  Handshake handshake(std::move(request.queue_pair), host_.key(), terms_, link_,
                      host_.make_nonce());
  Status status = handshake.check_dial(dial);
  if (status) {
    drop_attempt();  // The dialler has given that up.
    // Only the true peer knows the link's tag, and it has no use for the old queue pair.
    drop_queues();
    status = create_queues(handshake);
  }
  if (!status) {
    const Error error = explain(status.error());
    refuse(handshake.queues().pair(), is(error, kWrongKey)         ? Kind::kWrongKey
                                      : is(error, kNoLockedMemory) ? Kind::kNoLockedMemory
                                                                   : Kind::kDeviceFailed);
    forget_completions(handshake.queues());
    set_obstacle(error);
    return true;
  }
  attempt_.emplace(Attempt{std::move(handshake), Attempt::Stage::kConnecting,
                           deadline_from(host_.runtime().now())});
  if (const Status answered = attempt_->handshake.answer(); !answered) {
    fail_attempt(answered.error());
  }
  return true;
}

void Session::on_other_version(const Event& request) {
  const Address from = request.queue_pair->info().peer.with_port(terms_.peer.port());
  if (port_ && port_->id() == request.endpoint && is_same_place(from, terms_.peer)) {
    set_obstacle(kOtherVersion);
  }
}

Status Session::create_queues(Handshake& handshake) {
  RdmaQueues& queues = handshake.queues();
  const Status status = queues.create(terms_.sizes);
  if (status) host_.route_completions(queues.completions()->id(), timer_, nullptr);
  return status;
}

Status Session::take_hello() {
  Attempt& attempt = *attempt_;
  const bool is_established = attempt.stage == Attempt::Stage::kAwaitingHello;
  if (!is_established && (is_dialler() || attempt.stage != Attempt::Stage::kConnecting)) return {};
  if (!attempt.hello) {
    if (const Status status = attempt.handshake.queues().completions()->arm(); !status) {
      return status;
    }
    const Result<std::optional<wire::Hello>> hello = attempt.handshake.receive_hello();
    if (!hello || !*hello) return hello ? Status{} : hello.error();
    attempt.hello = *hello;
    if (!is_established) attempt.handshake.queues().pair().confirm_established();
  }
  if (!is_established) return {};
  if (!is_dialler()) {
    const Status status = send_hello();
    if (!status || attempt.stage == Attempt::Stage::kRefusing) return status;
  }
  open();
  return {};
}

// The peer has proved itself.
Status Session::send_hello() {
  Handshake& handshake = attempt_->handshake;
  const Status status = handshake.queues().expose(stream_ ? stream_->rings() : first_rings_,
                                                  terms_.sizes, host_.runtime());
  if (!status) {
    if (status.error().code() != std::errc::not_enough_memory) return status;
    attempt_->stage = Attempt::Stage::kRefusing;
    if (is_dialler()) {
      finish_search(explain(status.error()));
    } else {
      set_obstacle(explain(status.error()));
    }
  }
  return handshake.send_hello(stream_ ? stream_->received() : 0);
}

void Session::open() {
  const wire::Hello hello = *attempt_->hello;
  const bool is_first = !stream_;
  if (is_first) {
    link_ = attempt_->handshake.answer_tag();
    Lock lock(*mailbox_->mutex);
    std::shared_ptr<sockets::Watcher> watcher = mailbox_->watcher;
    lock.unlock();
    if (!watcher) return drop_attempt();
    stream_ = std::make_shared<SharedStream>(std::move(first_rings_), host_.runtime(), timer_,
                                             std::move(watcher), host_.closing_links());
    stream_->start(host_.completion_loop());
  }
  queues_ = attempt_->handshake.take_queues();
  attempt_.reset();
  failures_ = refusals_ = 0;
  give_up_at_ = kNever;
  probe_at_ = host_.runtime().now() + kProbeInterval;
  host_.route_completions(queues_->completions()->id(), nullptr, stream_);
  stream_->attach(*queues_, hello);
  if (is_first) finish_search({std::make_unique<RdmaLink>(stream_)});
  timer_->set(Time::zero());
}

// A link tries again whatever the error, unless the peer has let go of its port or of the link.
void Session::fail_attempt(Error error) {
  const bool has_told_why = attempt_ && attempt_->stage == Attempt::Stage::kRefusing;
  drop_attempt();
  resolve_at_ = host_.runtime().now() + kFirstPause * (1 << std::min(failures_++, kMostDoublings));
  refusals_ = is(error, kNoWeirAtPeer) ? refusals_ + 1 : 0;
  if (stream_ && refusals_ == kMostDials) give_up_at_ = Time::zero();
  if (stream_ || has_told_why) return;
  first_rings_ = {};
  error = explain(error);
  const bool goes_on = is_dialler() ? refusals_ != 0 && refusals_ < kMostDials : port_ != nullptr;
  if (goes_on) return set_obstacle(error);
  finish_search(error);
}

void Session::drop_attempt() {
  if (attempt_) forget_completions(attempt_->handshake.queues());
  attempt_.reset();
}

void Session::drop_queues() {
  if (!queues_) return;
  stream_->stop_posting();
  queues_->pair().disconnect();
  stream_->detach();
  forget_completions(*queues_);
  queues_.reset();
}

void Session::forget_completions(const RdmaQueues& queues) {
  if (queues.completions() == nullptr) return;
  host_.route_completions(queues.completions()->id(), nullptr, nullptr);
}

void Session::finish_search(Search::Outcome outcome) {
  const std::shared_ptr<Mailbox> mailbox = std::move(mailbox_);
  if (!mailbox) return;
  const Lock lock(*mailbox->mutex);
  if (!outcome) mailbox->obstacle = outcome.error();
  if (!mailbox->watcher) return;
  mailbox->outcome.emplace(std::move(outcome));
  mailbox->watcher->wake();
}

void Session::set_obstacle(Error error) {
  if (!mailbox_) return;
  const Lock lock(*mailbox_->mutex);
  if (is(std::exchange(mailbox_->obstacle, error), error) || !mailbox_->watcher) return;
  mailbox_->watcher->wake();
}

}  // namespace weir::bypass
