#include "backends/shm/work_queues.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weir::shm {

using transport::CompletionKind;
using transport::CompletionStatus;
using enum CompletionStatus;

WorkQueues::WorkQueues(Arena arena, Socket& socket, CompletionQueue& completions,
                       transport::QueueSizes sizes, std::uint32_t number)
    : arena_(std::move(arena)),
      socket_(socket),
      completions_(completions),
      number_(number),
      requests_(sizes.send_depth),
      inline_bytes_(sizes.inline_bytes),
      inline_data_(std::size_t{sizes.send_depth} * sizes.inline_bytes),
      receives_(sizes.receive_depth) {
  WEIR_ASSERT(sizes.receive_depth <= ControlPage::kMostReceives);
  const auto lock = completions_.lock();
  completions_.join(*this);
}

WorkQueues::~WorkQueues() {
  const auto lock = completions_.lock();
  arena_.control().is_stopped = 1;
  completions_.leave(*this);
}

void WorkQueues::connect(Arena peer) {
  const auto lock = completions_.lock();
  peer_ = std::move(peer);
}

void WorkQueues::stop() {
  const auto lock = completions_.lock();
  enter_error_state();
}

Status WorkQueues::doorbell_error() const {
  const auto lock = completions_.lock();
  return doorbell_error_;
}

void WorkQueues::advance() {
  if (is_stopped_) return;
  take_arrivals();
  if (!requests_.empty()) run_requests();
}

// The send queue.

WorkQueues::Request WorkQueues::request_of(const transport::Send& send) {
  return {send.id, Request::Verb::kSend, send.signalled};
}

WorkQueues::Request WorkQueues::request_of(const transport::Write& write) {
  return {write.id, Request::Verb::kWrite, write.signalled, write.target};
}

WorkQueues::Request WorkQueues::request_of(const transport::WriteWithImm& write) {
  return {write.id, Request::Verb::kWriteWithImm, write.signalled, write.target, write.immediate};
}

Status WorkQueues::post(const transport::Batch& batch) {
  const auto lock = completions_.lock();
  batch.for_each([this](const auto& verb, const transport::Payload& payload) {
    Request request = request_of(verb);
    request.payload = payload;
    if (payload.is_inline) {
      WEIR_ASSERT(payload.length <= inline_bytes_);
      std::byte* const kept = &inline_data_[requests_.next_place() * inline_bytes_];
      std::memcpy(kept, payload.data, payload.length);
      request.payload.data = kept;
    }
    requests_.push(request);
  });
  is_stopped_ ? flush() : run_requests();
  return {};
}

void WorkQueues::run_requests() {
  WEIR_ASSERT(peer_.has_value());
  const std::uint32_t used_before = peers_receives_used_;
  while (!requests_.empty()) {
    const std::optional<CompletionStatus> status = run(requests_.front());
    if (!status) break;
    const Request request = requests_.pop();
    if (request.signalled || status != kSuccess) complete(request.id, *status);
    if (status != kSuccess) enter_error_state();
  }
  if (peers_receives_used_ != used_before) ring_doorbell();
}

// Nothing if it has to wait for a receive.
std::optional<CompletionStatus> WorkQueues::run(const Request& request) {
  const transport::Payload& payload = request.payload;
  if (payload.length != 0 && !payload.is_inline &&
      !regions_.holds({const_cast<std::byte*>(payload.data), payload.length, payload.key})) {
    return kLocalProtection;
  }
  ControlPage& peer = peer_->control();
  if (peer.is_stopped != 0) return kRetriesExceeded;
  if (request.verb != Request::Verb::kWrite && !peer_has_receive()) return std::nullopt;

  ControlPage::Receive& receive = peer.receives[peers_receives_used_ % ControlPage::kMostReceives];
  const bool is_send = request.verb == Request::Verb::kSend;
  const bool fits = !is_send || payload.length <= receive.room;
  if (payload.length != 0 && fits) {
    const auto place = is_send ? peer_->at(receive.offset.load(), payload.length)
                               : peer_->at(request.target, payload.length);
    if (!place) return kRemoteAccess;
    std::memmove(place->data(), payload.data, payload.length);
  }
  if (request.verb == Request::Verb::kWrite) return kSuccess;

  const auto outcome = is_send ? ControlPage::kSend : ControlPage::kWriteWithImm;
  receive.outcome.store(fits ? outcome : ControlPage::kTooShort, std::memory_order_relaxed);
  receive.length.store(payload.length, std::memory_order_relaxed);
  receive.immediate.store(request.immediate, std::memory_order_relaxed);
  peer.receives_used = ++peers_receives_used_;
  return fits ? kSuccess : kRemoteInvalidRequest;
}

// It looks again after it has said that it waits, as the peer may have posted one just before.
bool WorkQueues::peer_has_receive() {
  const auto has_one = [this] { return peer_->control().receives_posted != peers_receives_used_; };
  if (has_one()) return true;
  arena_.control().awaits_receive = 1;
  return has_one();
}

void WorkQueues::ring_doorbell() {
  const std::uint32_t armings = peer_->control().armings;
  if (std::exchange(peers_armings_answered_, armings) == armings) return;
  if (const Status rung = socket_.ring(); !rung) doorbell_error_ = rung;
}

// The receive queue.

Status WorkQueues::post_receives(std::span<const transport::Receive> receives) {
  const auto lock = completions_.lock();
  ControlPage& own = arena_.control();
  auto posted = static_cast<std::uint32_t>(receives_used_ + receives_.size());
  for (transport::Receive receive : receives) {
    if (receive.buffer.length != 0 && !regions_.holds(receive.buffer)) receive.buffer.length = 0;
    ControlPage::Receive& shown = own.receives[posted++ % ControlPage::kMostReceives];
    shown.room.store(receive.buffer.length, std::memory_order_relaxed);
    if (receive.buffer.length != 0) shown.offset = arena_.offset_of(receive.buffer.data);
    receives_.push(receive);
  }
  if (is_stopped_) {
    flush();
    return {};
  }
  own.receives_posted = posted;
  if (peer_ && peer_->control().awaits_receive != 0 &&
      peer_->control().awaits_receive.exchange(0) != 0) {
    ring_doorbell();
  }
  return {};
}

void WorkQueues::take_arrivals() {
  const ControlPage& own = arena_.control();
  std::uint32_t count = own.receives_used - receives_used_;
  const bool is_possible = count <= receives_.size();
  for (; count != 0 && !receives_.empty(); --count) {
    const ControlPage::Receive& arrival =
        own.receives[receives_used_++ % ControlPage::kMostReceives];
    const std::uint32_t outcome = arrival.outcome;
    const std::uint32_t length = arrival.length;
    const transport::Receive receive = receives_.pop();
    const bool is_send = outcome == ControlPage::kSend && length <= receive.buffer.length;
    if (!is_possible || (!is_send && outcome != ControlPage::kWriteWithImm)) {
      complete(receive.id, is_possible ? kLocalLength : kLocalAccess);
      arena_.control().is_stopped = 1;
      is_stopped_ = true;
      return flush();
    }
    completions_.add(
        {receive.id, length, arrival.immediate, kSuccess,
         is_send ? CompletionKind::kReceivedSend : CompletionKind::kReceivedWriteWithImm, number_});
  }
}

// The error state.

void WorkQueues::enter_error_state() {
  if (std::exchange(is_stopped_, true)) return;
  arena_.control().is_stopped = 1;
  take_arrivals();
  flush();
}

void WorkQueues::flush() {
  while (!requests_.empty()) complete(requests_.pop().id, kFlushed);
  while (!receives_.empty()) complete(receives_.pop().id, kFlushed);
}

void WorkQueues::complete(transport::RequestId id, CompletionStatus status) {
  completions_.add({id, 0, 0, status, CompletionKind::kRequest, number_});
}

}  // namespace weir::shm
