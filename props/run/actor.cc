#include "props/run/actor.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <utility>

namespace weir::props {
namespace {

using std::chrono::microseconds;

bool would_block(const Result<std::size_t>& result) {
  return result.error().code() == std::errc::operation_would_block;
}

}  // namespace

Options options_of(const End& end) {
  return {end.send_buffer_bytes, end.receive_buffer_bytes, end.send_queue_size,
          end.receive_queue_size, end.inline_bytes};
}

void Turn::lock() {
  if (!std::exchange(is_taken_, true)) return;
  if (!mutex_) {
    mutex_ = runtime_.make_mutex();
    released_ = runtime_.make_condition();
  }
  ++waiters_;
  const std::scoped_lock lock(*mutex_);
  while (std::exchange(is_taken_, true)) released_->wait(*mutex_, transport::kNever, "its turn");
  --waiters_;
}

void Turn::unlock() {
  is_taken_ = false;
  if (waiters_ == 0) return;
  const std::scoped_lock lock(*mutex_);
  released_->notify_all();
}

Actor::Actor(Testbed& testbed, Machine& machine, const End& script, std::uint32_t seed)
    : testbed_(testbed),
      machine_(machine),
      script_(script),
      sizes_(seed),
      ending_(script.ending),
      sending_(machine.runtime),
      receiving_(machine.runtime) {}

bool Actor::is_open() const { return socket_ && !socket_->ledger().closed && machine_.is_alive(); }

bool Actor::may_go_on() const { return machine_.is_alive() && testbed_.is_sound(); }

// The last task to finish plays the ending, since no call may be in progress at a close.
template <typename Body>
bool Actor::start_task(const char* name, Body body) {
  if (!is_open()) return false;
  ++tasks_;
  testbed_.spawn(machine_, name, [this, body] {
    body();
    if (--tasks_ == 0) end();
  });
  return true;
}

void Actor::start(Socket socket) {
  if (!machine_.is_alive()) return socket.abort();
  socket_.emplace(std::move(socket), options_of(script_), machine_.stack, machine_.view);
  const Options sizes = socket_->socket().options();
  if (sizes.send_queue_size < script_.send_queue_size ||
      sizes.receive_queue_size < script_.receive_queue_size) {
    testbed_.monitor().findings().reach(Rare::kQueueClamped);
  }

  ++tasks_;
  for (const Task& task : script_.tasks) {
    start_task("script", [this, &task] {
      for (const Step& step : task.steps) play(step);
    });
  }
  if (--tasks_ == 0) end();
}

void Actor::end() {
  if (!may_go_on()) return;
  if (ending_ == Ending::kClose) socket_->close();
  if (ending_ == Ending::kAbort) socket_->abort();
  if (ending_ == Ending::kExit) testbed_.exit(machine_);
}

void Actor::play(const Step& step) {
  for (std::uint32_t i = 0; i < step.times || step.action == Action::kReceiveToEnd; ++i) {
    if (!may_go_on() || !play_once(step)) return;
    if (step.pause_us != 0) testbed_.simulation().sleep_for(microseconds(step.pause_us));
  }
}

// Returns whether there is any point in doing it again.
bool Actor::play_once(const Step& step) {
  Transfer transfer{step.bytes, step.pieces, {.dont_wait = step.dont_wait}};
  if (step.vary && step.bytes != 0) {
    transfer.bytes = 1 + static_cast<std::uint32_t>(sizes_() % step.bytes);
  }
  if (step.timeout_us != 0) transfer.timeout = microseconds(step.timeout_us);
  transfer.flags.peek = step.action == Action::kPeek;
  transfer.flags.wait_all = step.action == Action::kReceiveAll || step.action == Action::kAsk ||
                            step.action == Action::kAnswer;
  const Duration timeout = step.dont_wait ? Duration::zero() : transfer.timeout;

  switch (step.action) {
    case Action::kSend:
      return send(transfer);
    case Action::kReceive:
    case Action::kPeek:
    case Action::kReceiveAll:
      return receive(transfer);
    case Action::kReceiveToEnd:
      return receive({std::max(transfer.bytes, 1U), transfer.pieces});
    case Action::kAsk:
      return send(transfer) && receive(transfer);
    case Action::kAnswer:
      return receive(transfer) && send(transfer);
    case Action::kPollInput:
      return !socket_->poll({.readable = true, .input_ended = true}, timeout).hung_up;
    case Action::kPollOutput:
      return !socket_->poll({.writable = true}, timeout).hung_up;
    case Action::kDrain: {
      const std::scoped_lock turn(sending_);
      return static_cast<bool>(socket_->drain(timeout));
    }
    case Action::kShutOutput:
      socket_->shutdown(Shutdown::kSend);
      return true;
    case Action::kShutInput:
      socket_->shutdown(Shutdown::kReceive);
      return true;
    case Action::kSleep:
      return true;
  }
  return false;
}

bool Actor::send(const Transfer& transfer) {
  const std::scoped_lock turn(sending_);
  const Result<std::size_t> sent = socket_->send(transfer);
  return sent || would_block(sent);
}

bool Actor::receive(const Transfer& transfer) {
  const std::scoped_lock turn(receiving_);
  const Result<std::size_t> received = socket_->receive(transfer);
  if (received ? *received != 0 || transfer.bytes == 0 : would_block(received)) return true;
  has_read_to_end_ = true;
  return false;
}

bool Actor::read_to_end() {
  ending_ = Ending::kIdle;
  return !has_read_to_end_ &&
         start_task("reader", [this] { play({.action = Action::kReceiveToEnd, .bytes = 4096}); });
}

bool Actor::shut_output() {
  return is_open() && !socket_->ledger().output_shut &&
         start_task("shutter", [this] { socket_->shutdown(Shutdown::kSend); });
}

bool Actor::shut_input() {
  return tasks_ != 0 && start_task("shutter", [this] { socket_->shutdown(Shutdown::kReceive); });
}

bool Actor::close() {
  ending_ = Ending::kClose;
  return start_task("closer", [] {});
}

void Actor::check_at_rest() {
  if (socket_) socket_->check_at_rest();
}

}  // namespace weir::props
