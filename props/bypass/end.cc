#include "props/bypass/end.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "core/bypass/errors.h"
#include "props/pattern/pattern.h"

namespace weir::props {
namespace {

using namespace std::chrono_literals;
using std::chrono::microseconds;
using transport::kNever;
using transport::Lock;

// Well below the interval at which a bypass is tended, which would make up for a lost wake-up.
constexpr Duration kPrompt = 12ms;

// A link waits for 60 s from when it sees the failure, and a redial takes a few.
constexpr Duration kSurvivable = 50s;

// One call's buffers.
class Vector {
 public:
  Vector(std::span<const std::byte> bytes, std::size_t count) : count_(count) {
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t begin = bytes.size() * i / count;
      pieces_[i] = {const_cast<std::byte*>(bytes.data()) + begin,
                    bytes.size() * (i + 1) / count - begin};
    }
  }

  [[nodiscard]] bypass::Pieces pieces() const { return bypass::Pieces({pieces_.data(), count_}); }

 private:
  std::array<iovec, 16> pieces_{};
  std::size_t count_;
};

bool would_block(const Status& status) {
  return status.error().code() == std::errc::operation_would_block;
}

}  // namespace

BypassEnd::BypassEnd(Circumstances& world, BypassProcess& process, const End& script,
                     const bypass::Terms& terms, Neighbourhood* neighbourhood, std::uint64_t stream,
                     Judge judge)
    : world_(world),
      script_(script),
      stream_(stream),
      socket_(process,
              {process.simulation, world.scenario.bypass.tcp_buffer_bytes,
               microseconds(world.scenario.bypass.tcp_delay_us), world.tcp_down_until},
              terms, neighbourhood, std::move(judge)),
      judge_(socket_.judge),
      dice_(world.scenario.seed + stream) {}

void BypassEnd::connect(BypassEnd& peer) {
  peer_ = &peer;
  socket_.tcp.connect(peer.socket_.tcp);
}

// The program.

void BypassEnd::start(Duration delay) {
  BypassProcess& process = socket_.process;
  process.simulation.spawn(process.id, "program", [this, &process, delay] {
    process.simulation.sleep_for(delay);
    if (!world_.scenario.bypass.opens_late) await_bypass();
    running_tasks_ = script_.tasks.size();
    if (running_tasks_ == 0) finish(script_.ending);
    for (const Task& task : script_.tasks) {
      process.simulation.spawn(process.id, "program", [this, &task] {
        run(task);
        if (--running_tasks_ == 0) finish(script_.ending);
      });
    }
  });
}

// Both ends go on at the same time, when each has had its first grant.
void BypassEnd::await_bypass() {
  const Time start = now();
  {
    const Lock lock(*socket_.mutex);
    socket_.note_call();
  }
  socket_.process.simulation.sleep_for(400ms);
  const Lock lock(*socket_.mutex);
  if (!world_.is_calm || now() - start > 1s) return;
  const BypassPlan& plan = world_.scenario.bypass;
  if (plan.wrong_key && !plan.shared_memory && &peer_->socket_.process != &socket_.process) {
    judge_.require(socket_.links_opened == 0, Invariant::kTakesBypass, "a wrong key opened one");
    judge_.require(world_.may_lack_bypass || bypass::is(*socket_.obstacle, bypass::kWrongKey),
                   Invariant::kTakesBypass, "a wrong key is not named, but: {}",
                   socket_.obstacle->message());
  } else if (!world_.may_lack_bypass) {
    expects_link_ = judge_.require(socket_.links_opened != 0, Invariant::kTakesBypass,
                                   "it has none: {}", socket_.obstacle->message());
  }
}

void BypassEnd::run(const Task& task) {
  for (const Step& step : task.steps) {
    const bool is_endless = step.action == Action::kReceiveToEnd;
    for (std::uint32_t i = 0; (is_endless || i < step.times) && !world_.is_winding_down; ++i) {
      if (socket_.process.is_killed) return;
      const bool goes_on =
          perform(step, step.vary && step.bytes != 0 ? dice_.between(1, step.bytes) : step.bytes);
      if (step.pause_us != 0) socket_.process.simulation.sleep_for(microseconds(step.pause_us));
      if (!goes_on) break;
    }
  }
}

bool BypassEnd::perform(const Step& step, std::size_t bytes) {
  switch (step.action) {
    case Action::kSend:
      return send(step, bytes);
    case Action::kReceive:
    case Action::kPeek:
    case Action::kReceiveAll:
      return receive(step, bytes, step.action == Action::kPeek, step.action == Action::kReceiveAll);
    case Action::kReceiveToEnd:
      return receive({.pieces = step.pieces}, std::max<std::size_t>(bytes, 1), false, false);
    case Action::kAsk:
      return send(step, bytes) && receive(step, bytes, false, true);
    case Action::kAnswer:
      return receive(step, bytes, false, true) && send(step, bytes);
    case Action::kPollInput:
    case Action::kPollOutput:
      return poll(step, step.action == Action::kPollOutput);
    case Action::kShutOutput:
      shut_output();
      return false;
    case Action::kShutInput: {
      const Lock lock = begin_call();
      judge_.tell("shuts its input");
      is_input_shut_ = true;
      socket_.shut_input();
      return false;
    }
    case Action::kDrain:
    case Action::kSleep:
      break;
  }
  return true;
}

Lock BypassEnd::begin_call() {
  world_.on_call();
  socket_.process.runtime.charge(0);
  socket_.process.runtime.halt_if_stopped();
  Lock lock(*socket_.mutex);
  socket_.note_call();
  return lock;
}

transport::Time BypassEnd::deadline_of(const Step& step) const {
  if (step.dont_wait) return Time::zero();
  return step.timeout_us != 0 ? now() + microseconds(step.timeout_us) : kNever;
}

bool BypassEnd::send(const Step& step, std::size_t bytes) {
  Lock lock = begin_call();
  const Time deadline = deadline_of(step);
  const std::uint32_t odds = world_.scenario.bypass.detour_one_in;
  bool takes_detour = odds != 0 && dice_.one_in(odds);
  expects_link_ &= !takes_detour;
  for (Duration pause = 1us;;) {
    const Vector vector(pattern_at(stream_, accepted_, bytes), step.pieces);
    bypass::Pieces pieces = vector.pieces();
    const std::uint64_t tcp_before = socket_.tcp.written();
    offered_ = accepted_ + bytes;
    const auto sent = socket_.send(pieces, std::exchange(takes_detour, false));
    on_sent(pieces.done(), tcp_before);
    bytes -= pieces.done();
    if (!sent) on_error(sent.error(), true);
    if (!sent || *sent == BypassSocket::Sent::kAll) return static_cast<bool>(sent);
    if (pieces.done() != 0) socket_.note_call();

    if (*sent == BypassSocket::Sent::kRetry) {
      lock.unlock();
      pause = pieces.done() != 0 ? 2us : 2 * pause;
      socket_.process.simulation.sleep_for(std::min<Duration>(pause, 64us));
      socket_.process.runtime.halt_if_stopped();
      lock.lock();
      continue;
    }
    const Time began = now();
    if (!wait(lock, true, deadline)) return true;
    if (peer_->read_ == accepted_) {
      check_prompt(began, std::max(peer_->last_read_, sends_.empty() ? began : sends_.back().time),
                   "room");
    }
  }
}

bool BypassEnd::receive(const Step& step, std::size_t bytes, bool peeks, bool waits_for_all) {
  if (bytes == 0) return true;
  Lock lock = begin_call();
  const Time deadline = deadline_of(step);
  std::vector<std::byte> buffer(bytes);
  for (const Time began = now();;) {
    const Vector vector(std::span<std::byte>(buffer).first(bytes), step.pieces);
    bypass::Pieces pieces = vector.pieces();
    const Status status = socket_.receive(pieces, peeks);
    if (would_block(status)) {
      if (!wait(lock, false, deadline)) return true;
    } else if (!status) {
      on_error(status.error(), false);
      return false;
    } else if (pieces.done() == 0) {
      on_end_of_input(began);
      return false;
    } else {
      on_received(std::span(buffer).first(pieces.done()), peeks, began);
      socket_.note_call();
      bytes -= pieces.done();
      if (bytes == 0 || !waits_for_all) return true;
    }
  }
}

bool BypassEnd::poll(const Step& step, bool for_output) {
  Lock lock = begin_call();
  const Time deadline = deadline_of(step);
  while (!socket_.is_ready(for_output)) {
    if (!wait(lock, for_output, deadline)) return true;
  }
  if (for_output) return true;
  const std::size_t unread = socket_.unread();
  if (socket_.process.is_killed) return false;
  judge_.require(read_ + unread <= peer_->offered_, Invariant::kSocketSemantics,
                 "it counts {} unread bytes, which were not all sent", unread);
  std::byte first{};
  const Vector vector({&first, 1}, 1);
  bypass::Pieces pieces = vector.pieces();
  const Status status = socket_.receive(pieces, true);
  judge_.require(!would_block(status) || socket_.process.is_killed, Invariant::kSocketSemantics,
                 "it is readable, but a receive would block");
  if (!status && !would_block(status)) on_error(status.error(), false);
  return true;
}

// A call that begins with no bypass sleeps in the kernel, and only TCP wakes it.
bool BypassEnd::wait(Lock& lock, bool for_output, Time deadline) {
  const auto gives_up = [&] {
    return now() >= deadline || (world_.is_winding_down && !is_finishing_);
  };
  if (gives_up()) return false;
  const bool is_in_kernel = !socket_.has_bypass();
  int& in_kernel = for_output ? socket_.tcp.senders : socket_.tcp.receivers;
  int& waiting = for_output ? waiting_for_output_ : waiting_for_input_;
  in_kernel += is_in_kernel ? 1 : 0;
  ++waiting;
  for (bool has_slept = false; !gives_up(); has_slept = true) {
    const std::uint64_t count = socket_.alarm->count();
    const bypass::Tcp::Sample tcp = socket_.tcp.sample();
    const bool is_tcp_ready = for_output ? tcp.is_writable : tcp.unread != 0 || tcp.has_fin;
    if (is_in_kernel ? is_tcp_ready : socket_.is_ready(for_output)) {
      if (!has_slept) socket_.process.runtime.charge(0);
      break;
    }
    lock.unlock();
    socket_.alarm->wait(count, deadline);
    socket_.process.runtime.halt_if_stopped();
    lock.lock();
  }
  --waiting;
  in_kernel -= is_in_kernel ? 1 : 0;
  return true;
}

void BypassEnd::shut_output() {
  const Lock lock = begin_call();
  judge_.tell("shuts its output");
  output_ended_ = std::min(output_ended_, now());
  socket_.shut_output();
}

void BypassEnd::finish(Ending ending) {
  if (ending == Ending::kIdle || (world_.is_winding_down && !is_finishing_)) return;
  const Lock lock = begin_call();
  judge_.tell("{}", ending == Ending::kAbort ? "aborts" : "closes");
  output_ended_ = std::min(output_ended_, now());
  is_closed_ = true;
  has_reset_ |= ending == Ending::kAbort;
  ending == Ending::kAbort ? socket_.abort() : socket_.close();
}

void BypassEnd::depart() {
  if (socket_.process.is_killed) return;
  socket_.process.simulation.spawn(socket_.process.id, "exec", [this] {
    socket_.process.runtime.halt_if_stopped();
    const Lock lock(*socket_.mutex);
    socket_.depart();
  });
}

void BypassEnd::on_killed() {
  judge_.reach_if(socket_.has_link(), Rare::kPeerKilled);
  output_ended_ = std::min(output_ended_, now());
  is_closed_ = true;
  has_reset_ |=
      socket_.has_link() && socket_.tcp.resets_on_close() && !world_.scenario.bypass.shared_memory;
  socket_.on_killed();
}

void BypassEnd::wind_down() {
  if (is_closed_) return;
  sim::Simulation& simulation = socket_.process.simulation;
  simulation.spawn(socket_.process.id, "wind-down", [this, &simulation] {
    socket_.alarm->wake();
    while (running_tasks_ != 0) simulation.sleep_for(1ms);
    is_finishing_ = true;
    shut_output();
    while (receive({}, 65536, false, false)) continue;
    finish(Ending::kClose);
  });
}

// The checks. A task that is killed runs on to its next wait, which no real one would.

void BypassEnd::on_sent(std::size_t bytes, std::uint64_t tcp_before) {
  if (socket_.process.is_killed) return;
  offered_ = accepted_ += bytes;
  if (bytes == 0) return;
  sends_.push_back({accepted_, now()});
  const std::uint64_t by_tcp = socket_.tcp.written() - tcp_before;
  judge_.tell("sends {} bytes, {} of them by TCP, up to {}", bytes, by_tcp, accepted_);
  judge_.require(socket_.tcp.written() + socket_.sent_by_link == accepted_,
                 Invariant::kStreamIntegrity, "TCP took {} bytes and the link {}, of {}",
                 socket_.tcp.written(), socket_.sent_by_link, accepted_);
  const bool is_fresh = now() < 1s && !peer_->is_closed_ && !peer_->is_input_shut_;
  if (std::exchange(expects_link_, false) && world_.is_calm && is_fresh) {
    judge_.require(by_tcp < bytes, Invariant::kTakesBypass, "its first send went by TCP");
  }
  judge_.reach_if(has_come_back_ && by_tcp < bytes, Rare::kBypassLeftAndResumed);
  has_come_back_ |= by_tcp != 0 && socket_.sent_by_link != 0;
}

void BypassEnd::on_received(std::span<const std::byte> bytes, bool peeks, Time began) {
  if (socket_.process.is_killed) return;
  judge_.tell("{} {} bytes at {}", peeks ? "peeks at" : "receives", bytes.size(), read_);
  const std::size_t right = matching_bytes(peer_->stream_, read_, bytes);
  judge_.require(right == bytes.size() && read_ + right <= peer_->offered_,
                 Invariant::kStreamIntegrity, "byte {} is wrong, or was never sent", read_ + right);
  const auto send = std::ranges::upper_bound(peer_->sends_, read_, {}, &Accepted::end);
  if (send != peer_->sends_.end()) check_prompt(began, send->time, "bytes");
  if (peeks) return;
  read_ += bytes.size();
  last_read_ = now();

  const bool took_link = read_ > peer_->socket_.tcp.written();
  const bool is_first_link = socket_.has_link() && socket_.links_opened == 1;
  judge_.reach_if(took_link, Rare::kBypassCarried);
  if (world_.scenario.bypass.shared_memory || !is_first_link || !took_link ||
      send == peer_->sends_.end())
    return;
  judge_.reach_if(send->time > world_.failed_at, Rare::kBypassRedialled);
  judge_.reach_if(world_.has_had_long_outage && now() - send->time > 29s && now() - began > 29s,
                  Rare::kBypassOutlastedOutage);
}

void BypassEnd::on_end_of_input(Time began) {
  if (socket_.process.is_killed) return;
  judge_.tell("sees the end of its input");
  // TCP too reports an error only once.
  if (is_input_shut_ || has_seen_error_) return;
  judge_.require(peer_->output_ended_ != kNever && read_ >= peer_->accepted_, Invariant::kCleanEnd,
                 "its input ends at byte {} of {}", read_, peer_->accepted_);
  check_prompt(began, peer_->output_ended_, "the end");
}

void BypassEnd::on_error(Error error, bool of_send) {
  if (socket_.process.is_killed) return;
  judge_.tell("a {} fails: {}", of_send ? "send" : "receive", error.message());
  if (of_send && output_ended_ != kNever && error.code() == std::errc::broken_pipe) return;
  has_seen_error_ |= error.code() == std::errc::connection_reset;
  judge_.reach_if(true, Rare::kReset);
  judge_.reach_if(!peer_->is_closed_ && world_.obstructed > kSurvivable, Rare::kBypassGivenUp);
  judge_.require((of_send && peer_->is_closed_) || may_be_reset(), Invariant::kSocketSemantics,
                 "it is reset for no reason that the promises allow: {}", error.message());
}

bool BypassEnd::may_be_reset() const {
  if (peer_->has_reset_ || (peer_->is_closed_ && peer_->read_ < offered_)) return true;
  if (world_.scenario.bypass.shared_memory) return false;
  // A reader that leaves waits two seconds for a sender that is stopped.
  const bool has_left = socket_.has_departed || is_input_shut_ || peer_->socket_.has_departed ||
                        peer_->is_input_shut_;
  return world_.obstructed > kSurvivable || (has_left && world_.stopped > 1s);
}

void BypassEnd::check_prompt(Time began, Time possible, const char* what) {
  const Duration late = now() - std::max(began, possible);
  judge_.require(!world_.is_calm || late < kPrompt, Invariant::kLiveness,
                 "a call waited {} us too long for {}", late / 1us, what);
}

void BypassEnd::check_at_rest() {
  if (socket_.process.is_killed) return;
  judge_.require(!socket_.has_link(), Invariant::kLiveness, "its idle bypass is still open");
  judge_.require(
      waiting_for_input_ == 0 || (read_ == peer_->accepted_ && peer_->output_ended_ == kNever),
      Invariant::kLiveness, "a call waits for input at byte {} of {}", read_, peer_->accepted_);
  judge_.require(waiting_for_output_ == 0 || !socket_.tcp.sample().is_writable,
                 Invariant::kLiveness, "a call waits for room, which TCP has");
}

void BypassEnd::check_finished() {
  judge_.require(is_closed_, Invariant::kLiveness, "it never came to the end of its input");
}

}  // namespace weir::props
