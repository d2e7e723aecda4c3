#include "props/checkers/end_watcher.h"

#include <type_traits>
#include <utility>

namespace weir::props {
namespace {

using transport::CompletionKind;
using transport::EventKind;
using wire::Message;

constexpr Ledger kNobody{};

std::string describe(Message message) {
  switch (message.opcode()) {
    case Message::kData:
      return fmt::format("DATA of {} bytes", message.value());
    case Message::kUpdate:
      return fmt::format("UPDATE to limit {}", message.value());
    case Message::kControl:
      if (message.value() == Message::kDisconnect) return "DISCONNECT";
      if (message.value() == Message::kShutdown) return "SHUTDOWN";
      if (message.value() == Message::kReset) return "RESET";
      [[fallthrough]];
    default:
      return fmt::format("message {:#010x}", message.bits);
  }
}

}  // namespace

EndWatcher::EndWatcher(Findings& findings, std::string name, const Clock& clock,
                       std::uint16_t first_sequence)
    : judge_(findings, std::move(name)), clock_(clock), credits_(judge_, first_sequence) {}

Ends EndWatcher::ends() const { return {ledger_, peer_ == nullptr ? kNobody : peer_->ledger_}; }

void EndWatcher::created(transport::QueueSizes wanted, transport::QueueSizes granted,
                         bool is_iwarp) {
  queues_.created(granted);
  is_iwarp_ = is_iwarp;
  judge_.reach_if(is_iwarp, Rare::kIwarp);
  judge_.reach_if(granted.inline_bytes < wanted.inline_bytes, Rare::kInlineReduced);
  judge_.tell("has {} send slots, {} receive slots and {} inline bytes", granted.send_depth,
              granted.receive_depth, granted.inline_bytes);
}

void EndWatcher::registered(const Registration& region) {
  memory_.registered(region);
  judge_.tell("registers {} bytes", region.bytes.size());

  // The first local region is the send ring, and so is any that comes after set-up.
  if (region.access != transport::Access::kLocal) return;
  if (send_ring_bytes_ == 0) send_ring_bytes_ = region.bytes.size();
  if (hello_.version == 0) return;
  const bool has_grown = region.bytes.size() > std::exchange(send_ring_bytes_, region.bytes.size());
  judge_.reach_if(true, has_grown ? Rare::kSendRingGrown : Rare::kSendRingShrunk);
  judge_.reach_if(has_grown && written_ > ledger_.acknowledged, Rare::kGrownInFlight);
}

void EndWatcher::refused(Error error) {
  judge_.tell("is refused memory: {}", error.message());
  judge_.reach_if(error.code() == std::errc::not_enough_memory,
                  hello_.version == 0 ? Rare::kRegistrationRefused : Rare::kGrowthRefused);
}

void EndWatcher::deregistered(const Registration& region) {
  judge_.require(!is_destroyed_, Invariant::kTransportContract, "a region outlived its queue pair");
  if (is_stopped_) return;
  memory_.deregistered(region, queues_.flights());
  if (peer_ != nullptr && region.access == transport::Access::kRemoteWrite) {
    peer_->outgoing_->region_freed(region.remote_key);
  }
}

void EndWatcher::said_hello(const wire::Hello& hello) {
  hello_ = hello;
  judge_.tell("offers {} credits and a buffer of {} bytes", hello.credit,
              hello.first_buffer.length);
  judge_.require(hello.version == 1 && hello.credit != 0 && hello.table.length >= 2,
                 Invariant::kWireFormat, "its private data has version {}, {} credits and {} slots",
                 hello.version, hello.credit, hello.table.length);
  credits_.grant_initial_credit(hello.credit, queues_.receives_posted());
  memory_.check_offered(hello.first_buffer);
  memory_.check_offered({hello.table.address, hello.table.key,
                         hello.table.length * std::uint32_t{sizeof(wire::Buffer)}});
}

void EndWatcher::join(EndWatcher& a, EndWatcher& b) {
  for (const auto& [from, to] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    from->peer_ = to;
    from->outgoing_.emplace(from->judge_, to->judge_, from->hello_, to->hello_);
  }
}

void EndWatcher::posting(const transport::Batch& batch) {
  work_requests_ += batch.size();
  batch.for_each([this]<typename Verb>(const Verb& verb, const transport::Payload& payload) {
    const Flight flight{verb.id, verb.signalled};
    if constexpr (std::is_same_v<Verb, transport::Send>) {
      if (judge_.require(is_iwarp_ && payload.length == sizeof(Message), Invariant::kWireFormat,
                         "it posted a Send of {} bytes", payload.length)) {
        post(flight, payload, std::nullopt, wire::host_order<Message>(payload.data));
      }
    } else if constexpr (std::is_same_v<Verb, transport::Write>) {
      post(flight, payload, verb.target, std::nullopt);
    } else {
      judge_.require(!is_iwarp_, Invariant::kWireFormat, "it posted an immediate on iWARP");
      post(flight, payload, verb.target, Message{verb.immediate});
    }
  });
}

void EndWatcher::post(Flight flight, const transport::Payload& payload,
                      std::optional<transport::RemoteAddress> target,
                      std::optional<Message> message) {
  if (judge_.is_heard()) {
    judge_.tell("posts {} ({} bytes{}{})", message ? describe(*message) : "a plain write",
                payload.length, payload.is_inline ? ", inline" : "",
                flight.signalled ? ", signalled" : "");
  }
  if (is_stopped_) return queues_.posted(flight);

  const Registration* region = nullptr;
  if (payload.length != 0 && !payload.is_inline) {
    region = memory_.lend(flight, {payload.data, payload.length}, payload.key);
    if (region == nullptr) return;
  }
  if (target && payload.length != 0) write(flight, payload, *target, region);
  if (message) announce(*message);
  if (flight.signalled) wake_.signalled_request_posted();
  queues_.posted(flight);
}

void EndWatcher::write(Flight& flight, const transport::Payload& payload,
                       transport::RemoteAddress target, const Registration* region) {
  if (peer_ == nullptr) return;
  if (peer_->outgoing_->is_in_table(target)) {
    if (judge_.require(payload.length == sizeof(wire::Buffer), Invariant::kWireFormat,
                       "it wrote {} bytes to the peer's table", payload.length)) {
      const auto entry = wire::host_order<wire::Buffer>(payload.data);
      judge_.tell("advertises a buffer of {} bytes", entry.length);
      memory_.check_offered(entry);
      peer_->outgoing_->entry_posted(target, entry);
    }
    return;
  }

  outgoing_->write_posted(target, payload.length);
  flight.stream_bytes = payload.length;
  const std::uint64_t start = std::exchange(written_, written_ + payload.length);
  if (region == nullptr) return shapes_.wrote_inline(start, written_);
  memory_.check_ring_use(*region, flight.source);
  shapes_.wrote_from_ring(start, written_,
                          static_cast<std::size_t>(payload.data - region->bytes.data()),
                          region->bytes.size());
}

void EndWatcher::announce(Message message) {
  const std::uint32_t value = message.value();
  if (message.opcode() == Message::kData) {
    credits_.spend();
    ledger_.posted += value;
    is_stalled_ = false;
    judge_.require(value != 0 && (ledger_.posted == written_ || peer_ == nullptr),
                   Invariant::kWireFormat, "DATA counts {} bytes, and {} were written", value,
                   written_ - (ledger_.posted - value));
    judge_.require(!ended_output_, Invariant::kCleanEnd, "it sent DATA behind the stream's end");
  } else if (message.opcode() == Message::kUpdate) {
    credits_.grant(static_cast<std::uint16_t>(value), queues_.receives_posted());
    if (peer_ != nullptr) peer_->outgoing_->update_posted();
  } else {
    judge_.require(message.opcode() == Message::kControl &&
                       (value == Message::kDisconnect || value == Message::kShutdown ||
                        value == Message::kReset),
                   Invariant::kWireFormat, "it sent the message {:#010x}", message.bits);
    // rsockets skips a RESET, so the rest of the stream may follow it.
    ended_output_ |= value != Message::kReset;
    if (value == Message::kReset) stop_delivering();
  }
}

void EndWatcher::posting(std::span<const transport::Receive> receives) {
  judge_.tell("posts {} receives", receives.size());
  for (const transport::Receive& receive : receives) {
    if (is_stopped_) return;
    memory_.check_receive(receive.buffer);
    queues_.posted(receive);
  }
}

void EndWatcher::polled(std::span<const transport::Completion> completions, bool found_no_more) {
  completions_ += completions.size();
  for (const transport::Completion& completion : completions) complete(completion);
  if (found_no_more) wake_.polled_until_empty();
}

void EndWatcher::complete(const transport::Completion& completion) {
  if (completion.status != transport::CompletionStatus::kSuccess) {
    if (!is_stopped_)
      judge_.tell("polls a failure, status {}", static_cast<int>(completion.status));
    judge_.reach_if(completion.status != transport::CompletionStatus::kFlushed,
                    Rare::kFailedCompletion);
    ledger_.acknowledged += queues_.failed(completion.id);
    is_stopped_ = is_over_ = true;
  } else if (completion.kind == CompletionKind::kRequest) {
    queues_.request_completed(completion.id, [this](const Flight& flight) {
      ledger_.acknowledged += flight.stream_bytes;
      if (!is_stopped_) memory_.reclaim(flight);
    });
    judge_.tell("reaps requests: {} bytes are acknowledged", ledger_.acknowledged);
  } else {
    const transport::LocalBuffer buffer = queues_.receive_completed();
    if (completion.kind == CompletionKind::kReceivedWriteWithImm) {
      hear(Message{completion.immediate});
    } else if (completion.length == sizeof(Message) && buffer.length >= sizeof(Message)) {
      hear(wire::host_order<Message>(buffer.data));
    }
  }
}

void EndWatcher::hear(Message message) {
  if (judge_.is_heard()) judge_.tell("polls {}", describe(message));
  if (message.opcode() == Message::kData) {
    credits_.data_arrived();
    if (!was_reset_) ledger_.arrived += message.value();
    if (peer_ != nullptr) peer_->outgoing_->data_arrived(message.value());
  } else if (message.opcode() == Message::kUpdate) {
    credits_.learn_limit(static_cast<std::uint16_t>(message.value()));
    if (peer_ != nullptr) outgoing_->update_arrived();
  } else if (message.opcode() == Message::kControl && message.value() != Message::kShutdown) {
    is_over_ = true;
    was_reset_ |= message.value() == Message::kReset;
    judge_.reach_if(message.value() == Message::kReset, Rare::kReset);
    judge_.reach_if(message.value() == Message::kDisconnect && ledger_.closed && ended_output_,
                    Rare::kSimultaneousClose);
  }
}

void EndWatcher::arming() {
  judge_.tell("arms its completion queue");
  wake_.armed();
}

void EndWatcher::event_taken(EventKind kind) {
  constexpr const char* kNames[] = {"route resolved", "connection request",
                                    "established",    "disconnected",
                                    "failed",         "completion"};
  judge_.tell("takes the event '{}'", kNames[static_cast<std::size_t>(kind)]);
  judge_.reach_if(is_destroyed_ || is_stopped_, Rare::kLateEvent);
  if (kind == EventKind::kCompletion) wake_.event_taken();
  is_over_ |= kind == EventKind::kDisconnected || kind == EventKind::kFailed;
}

void EndWatcher::closing() {
  if (ledger_.closed) return;
  ledger_.closed = true;
  closed_at_ = clock_();
  judge_.reach_if(ledger_.accepted > ledger_.posted,
                  ledger_.exited ? Rare::kExitWithHeldBytes : Rare::kCloseWithHeldBytes);
}

void EndWatcher::stop_delivering() {
  if (std::exchange(is_over_, true) || !ledger_.closed) return;
  const bool waits_for_peer = ends().is_backed_up() || !queues_.flights().empty() ||
                              credits_.may_wait() || (outgoing_ && !outgoing_->sender_has_room());
  ledger_.gave_up = waits_for_peer && clock_() - closed_at_ >= kLeastPatience;
}

void EndWatcher::disconnected() {
  if (!is_stopped_) judge_.tell("disconnects");
  stop_delivering();
  is_stopped_ = true;
}

void EndWatcher::destroyed() {
  disconnected();
  is_destroyed_ = true;
}

void EndWatcher::left_alone() {
  // An exit is one long call on every socket.
  const bool is_in_call = ledger_.calls != 0 || ledger_.exited;
  if (ledger_.accepted <= ledger_.posted || is_in_call || is_over_ || ledger_.aborted ||
      ledger_.fate != Fate::kHealthy || peer_ == nullptr) {
    return;
  }
  const bool has_room = outgoing_->sender_has_room();
  if (!is_stalled_ && (credits_.is_low() || !has_room)) {
    is_stalled_ = true;
    judge_.reach_if(true, has_room ? Rare::kCreditStall : Rare::kBufferStall);
    judge_.reach_if(peer_->is_stalled_, Rare::kBothDirectionsFull);
  }
  wake_.left_alone(ledger_.accepted - ledger_.posted,
                   queues_.completion_is_due() || credits_.may_wait() || !has_room);
}

}  // namespace weir::props
