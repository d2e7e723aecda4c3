#include "props/exhaustive/adapter.h"

#include <algorithm>
#include <bitset>
#include <type_traits>

namespace weir::props::exhaustive {

using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;
using Phase = Queues::Phase;

std::uint32_t Wire::messages() const {
  return static_cast<std::uint32_t>(std::ranges::count_if(packets, &Packet::is_message));
}

void Wire::append(const Wire& later) {
  for (const Packet& packet : later.packets) packets.push(packet);
  has_hung_up = later.has_hung_up;
  unacknowledged = std::min(later.unacknowledged, packets.size());
}

bool Queues::owes_event(const Wire& input) const {
  if (phase == Phase::kDisconnected) return false;
  if (input.has_hung_up) return true;
  return is_armed && (has_fired || input.messages() > silent_messages ||
                      std::any_of(requests.begin() + silent_requests, requests.end(),
                                  [](const Request& request) { return request.is_signalled; }));
}

void Adapter::begin(const Wire& input) {
  input_ = input;
  output_ = {};
  was_polled_ = false;
  toggle_targets();
}

void Adapter::finish() {
  check_payloads();
  toggle_targets();
  input_.unacknowledged = std::min(input_.unacknowledged, input_.packets.size());
}

Status Adapter::post(const transport::Batch& batch) {
  batch.for_each(
      [this](const auto& verb, const transport::Payload& payload) { post_one(verb, payload); });
  return {};
}

template <typename Verb>
void Adapter::post_one(const Verb& verb, const transport::Payload& payload) {
  Packet packet{.length = static_cast<std::uint8_t>(payload.length)};
  require(queues_.requests.size() < end_.send_depth, "the send queue overflowed");
  require(payload.length <= packet.bytes.size(), "a request is longer than any buffer");

  Queues::Request request{.id = verb.id, .is_signalled = verb.signalled};
  if (payload.length != 0 && !payload.is_inline) {
    const auto source =
        own_.locate(reinterpret_cast<std::uintptr_t>(payload.data), payload.length, payload.key);
    require(source.has_value(), "a payload lies outside its region");
    request.source = *source;
    request.length = packet.length;
    std::copy_n(payload.data, payload.length, request.bytes.begin());
  }
  std::copy_n(payload.data, payload.length, packet.bytes.begin());

  if constexpr (std::is_same_v<Verb, transport::Send>) {
    require(bounds_.is_iwarp && payload.length == protocol::ReceiveQueue::kWordBytes,
            "a Send does not fit its receive");
    packet.kind = Packet::Kind::kSend;
  } else if (payload.length != 0) {
    const auto target = peer_.locate(verb.target.address, payload.length, verb.target.key);
    require(target && (verb.target.key == kReceiveRing || verb.target.key == kTable),
            "a write lies outside the memory that the peer exposed");
    packet.target = *target;
    if (verb.target.key == kReceiveRing) request.stream_bytes = packet.length;
  }
  if constexpr (std::is_same_v<Verb, transport::WriteWithImm>) {
    require(!bounds_.is_iwarp, "iWARP has no write with immediate");
    packet.kind = Packet::Kind::kWriteWithImm;
    packet.immediate = verb.immediate;
  }

  request.has_packet = queues_.phase == Phase::kUp && (packet.is_message() || packet.length != 0);
  if (request.has_packet) output_.packets.push(packet);
  queues_.posted_bytes += request.stream_bytes;
  queues_.requests.push(request);
}

Status Adapter::post_receives(std::span<const transport::Receive> receives) {
  for (const auto& [id, buffer] : receives) {
    require(queues_.receives.size() < end_.grant + protocol::ReceiveCredit::kSpareReceives,
            "the receive queue overflowed");
    const auto place =
        own_.locate(reinterpret_cast<std::uintptr_t>(buffer.data), buffer.length, buffer.key);
    require(place || !bounds_.is_iwarp, "a receive's buffer lies outside its region");
    queues_.receives.push({static_cast<std::uint8_t>(id), place.value_or(0)});
  }
  return {};
}

Result<std::size_t> Adapter::poll(std::span<Completion> completions) {
  check_payloads();
  toggle_targets();
  was_polled_ = true;
  Polled taken;
  choose_successes(taken);
  if (input_.has_hung_up || queues_.phase != Phase::kUp) choose_failure(taken);
  toggle_targets();

  // What this poll did not find was not there yet, and will bring an event.
  queues_.silent_requests = queues_.silent_messages = 0;
  WEIR_ASSERT(taken.size() < completions.size());
  std::ranges::copy(taken, completions.begin());
  return std::size_t{taken.size()};
}

Status Adapter::arm() {
  queues_.is_armed = true;
  queues_.silent_requests = queues_.requests.size();
  queues_.silent_messages = static_cast<std::uint8_t>(input_.messages());
  return {};
}

void Adapter::disconnect() {
  if (queues_.phase == Phase::kDisconnected) return;
  queues_.phase = Phase::kDisconnected;
  output_.has_hung_up = true;
  output_.unacknowledged = static_cast<std::uint8_t>(
      std::ranges::count_if(queues_.requests, &Queues::Request::has_packet));

  // What has arrived by now is all that ever will.
  const std::uint8_t size = input_.packets.size();
  toggle_targets();
  input_.packets.truncate(
      size - choices_.up_to(input_.has_hung_up ? std::min(input_.unacknowledged, size) : size));
  toggle_targets();
}

void Adapter::check_payloads() const {
  for (const Queues::Request& request : queues_.requests) {
    require(std::equal(request.bytes.begin(), request.bytes.begin() + request.length,
                       own_.memory().begin() + request.source),
            "a payload changed while the adapter could still read it");
  }
}

// Spoils all that the writes on their way may touch, or puts it back.
void Adapter::toggle_targets() {
  std::bitset<kMemoryBytes> done;
  for (const Packet& packet : input_.packets) {
    if (packet.kind == Packet::Kind::kSend) continue;
    for (std::size_t at = packet.target; at < std::size_t{packet.target} + packet.length; ++at) {
      if (!done[at]) own_.memory()[at] = ~own_.memory()[at];
      done[at] = true;
    }
  }
}

void Adapter::choose_successes(Polled& taken) {
  const auto can_receive = [this] { return input_.messages() != 0; };
  const auto take_requests = [&] {
    while (can_complete_request() && (!bounds_.acknowledges_late || choices_.either())) {
      taken.push(complete_request());
    }
  };
  take_requests();
  while (can_receive() && (queues_.phase == Phase::kDisconnected || choices_.either())) {
    taken.push(complete_receive());
    if (bounds_.mixes_within_a_poll) take_requests();
  }
}

// Any request may be the first to fail, once the peer has gone or this end has disconnected.
void Adapter::choose_failure(Polled& taken) {
  if (queues_.requests.empty() || !choices_.either()) return;
  while (queues_.requests.size() > 1 && queues_.phase == Phase::kUp &&
         !queues_.requests[0].is_signalled && choices_.either()) {
    acknowledge();
  }
  while (!queues_.requests.empty()) {
    const bool is_first = queues_.phase == Phase::kUp;
    taken.push(
        {.id = queues_.requests.pop().id,
         .length = 1,  // These three mean nothing in a failed completion.
         .immediate = 1,
         .status = is_first ? CompletionStatus::kRetriesExceeded : CompletionStatus::kFlushed,
         .kind = CompletionKind::kReceivedWriteWithImm,
         .queue_pair = 0});
    if (is_first) queues_.phase = Phase::kFailed;
  }
}

bool Adapter::can_complete_request() const {
  return queues_.phase == Phase::kUp &&
         std::ranges::any_of(queues_.requests, &Queues::Request::is_signalled);
}

Completion Adapter::complete_request() {
  for (;;) {
    const bool is_silent = queues_.silent_requests != 0;
    const Queues::Request request = acknowledge();
    if (!request.is_signalled) continue;
    queues_.has_fired |= queues_.is_armed && !is_silent;
    return {request.id, 0, 0, CompletionStatus::kSuccess, CompletionKind::kRequest, 0};
  }
}

Queues::Request Adapter::acknowledge() {
  if (queues_.silent_requests != 0) --queues_.silent_requests;
  queues_.acknowledged_bytes += queues_.requests[0].stream_bytes;
  return queues_.requests.pop();
}

Completion Adapter::complete_receive() {
  queues_.has_fired |= queues_.is_armed && queues_.silent_messages == 0;
  if (queues_.silent_messages != 0) --queues_.silent_messages;

  const Queues::Receive receive = queues_.receives.pop();
  for (;;) {
    const Packet packet = input_.packets.pop();
    const bool is_send = packet.kind == Packet::Kind::kSend;
    std::copy_n(packet.bytes.begin(), packet.length,
                own_.memory().begin() + (is_send ? receive.buffer : packet.target));
    if (!packet.is_message()) continue;
    return {receive.id,
            packet.length,
            packet.immediate,
            CompletionStatus::kSuccess,
            is_send ? CompletionKind::kReceivedSend : CompletionKind::kReceivedWriteWithImm,
            0};
  }
}

}  // namespace weir::props::exhaustive
