#include "props/checkers/end_watcher.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "props/checkers/rest_checks.h"

namespace weir::props {
namespace {

using transport::Access;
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
    case Message::kRecall:
      return fmt::format("RECALL of {} bytes", message.value());
    case Message::kReturn:
      return fmt::format("RETURN {}", message.value());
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
                       const IntakeChecker& intake, std::uint16_t first_sequence)
    : judge_(findings, std::move(name)),
      clock_(clock),
      intake_(intake),
      credits_(judge_, first_sequence) {}

Ends EndWatcher::ends() const { return {ledger_, peer_ == nullptr ? kNobody : peer_->ledger_}; }

void EndWatcher::created(transport::QueueSizes wanted, transport::QueueSizes granted,
                         const transport::DeviceLimits& device) {
  queues_.created(granted);
  device_ = device;
  judge_.reach_if(device.is_iwarp, Rare::kIwarp);
  judge_.reach_if(!device.flushes_exactly, Rare::kInexactFlush);
  judge_.reach_if(granted.inline_bytes < wanted.inline_bytes, Rare::kInlineReduced);
  judge_.tell("has {} send slots, {} receive slots and {} inline bytes", granted.send_depth,
              granted.receive_depth, granted.inline_bytes);
}

void EndWatcher::registered(const Registration& region) {
  memory_.registered(region);
  judge_.tell("registers {} bytes", region.bytes.size());

  // A local region that comes after set-up is a larger send ring.
  if (region.access != Access::kLocal || hello_.version == 0) return;
  judge_.reach_if(true, Rare::kSendRingGrown);
  judge_.reach_if(written_ > ledger_.acknowledged, Rare::kGrownInFlight);
}

void EndWatcher::refused(Error error) {
  judge_.tell("is refused memory: {}", error.message());
  judge_.reach_if(error.code() == std::errc::not_enough_memory,
                  hello_.version == 0 ? Rare::kRegistrationRefused : Rare::kGrowthRefused);
}

void EndWatcher::deregistered(const Registration& region) {
  judge_.require(!is_destroyed_, Invariant::kTransportContract, "a region outlived its queue pair");
  judge_.tell("frees {} bytes", region.bytes.size());
  if (is_stopped_) return;
  memory_.deregistered(region, queues_.flights());
  judge_.reach_if(region.access == Access::kLocal && registered_bytes() == first_registered_bytes_,
                  Rare::kSendRingShrunk);
  if (peer_ != nullptr && region.access == Access::kRemoteWrite) {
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
  first_registered_bytes_ = registered_bytes();
  offer(hello.first_buffer);
  memory_.check_offered({hello.table.address, hello.table.key,
                         hello.table.length * std::uint32_t{sizeof(wire::Buffer)}});
}

// The table may share a region with the buffers.
void EndWatcher::offer(const wire::Buffer& buffer) {
  memory_.check_offered(buffer);
  const wire::Buffer& table = hello_.table;
  judge_.require(buffer.address >= table.address + table.length * sizeof(wire::Buffer) ||
                     buffer.address + buffer.length <= table.address,
                 Invariant::kAdvertisedBuffer, "it advertised a buffer that overlaps its table");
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
      if (judge_.require(device_.is_iwarp && payload.length == sizeof(Message),
                         Invariant::kWireFormat, "it posted a Send of {} bytes", payload.length)) {
        post(flight, payload, std::nullopt, wire::host_order<Message>(payload.data));
      }
    } else if constexpr (std::is_same_v<Verb, transport::Write>) {
      post(flight, payload, verb.target, std::nullopt);
    } else {
      judge_.require(!device_.is_iwarp, Invariant::kWireFormat, "it posted an immediate on iWARP");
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
  judge_.require(flight.signalled || device_.flushes_exactly, Invariant::kTransportContract,
                 "it posted an unsignalled request, whose fate this device may not tell");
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
      offer(entry);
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
  if (message.takes_credit()) credits_.spend();
  if (message.opcode() == Message::kData) {
    drain_.bytes_posted(clock_());
    burst_.was_active(clock_());
    ledger_.posted += value;
    is_stalled_ = false;
    judge_.require(value != 0 && (ledger_.posted == written_ || peer_ == nullptr),
                   Invariant::kWireFormat, "DATA counts {} bytes, and {} were written", value,
                   written_ - (ledger_.posted - value));
    judge_.require(!ended_output_, Invariant::kCleanEnd, "it sent DATA behind the stream's end");
  } else if (message.opcode() == Message::kUpdate) {
    credits_.grant(static_cast<std::uint16_t>(value), queues_.receives_posted());
    if (peer_ != nullptr) peer_->outgoing_->update_posted();
  } else if (message.opcode() == Message::kRecall) {
    if (peer_ != nullptr) peer_->outgoing_->recall_posted(value);
  } else if (message.opcode() == Message::kReturn) {
    if (peer_ != nullptr) outgoing_->reply_posted(value);
  } else {
    judge_.require(message.opcode() == Message::kControl &&
                       (value == Message::kDisconnect || value == Message::kShutdown ||
                        value == Message::kReset),
                   Invariant::kWireFormat, "it sent the message {:#010x}", message.bits);
    // A shutdown may have asked for it already, and at an exit a receive may still be under way.
    judge_.require(value != Message::kDisconnect || is_over_ || arrived_at_close_ <= ledger_.read ||
                       ledger_.exited || (peer_ != nullptr && peer_->ended_output_),
                   Invariant::kCleanEnd, "it closed with {} bytes unread, and sent no RESET",
                   arrived_at_close_ - ledger_.read);
    // rsockets skips a RESET, so the rest of the stream may follow it.
    ended_output_ |= value != Message::kReset;
    if (value == Message::kReset) stop_delivering();
  }
}

void EndWatcher::posting(std::span<const transport::Receive> receives) {
  judge_.tell("posts {} receives", receives.size());
  has_posted_ = true;
  for (const transport::Receive& receive : receives) {
    if (is_stopped_) return;
    memory_.check_receive(receive.buffer);
    queues_.posted(receive);
  }
}

void EndWatcher::polled(const transport::Completion& completion) {
  ++completions_;
  wake_.completion_polled();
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
      if (flight.stream_bytes != 0) drain_.bytes_acknowledged(clock_());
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
  if (message.takes_credit()) credits_.credit_used();
  if (message.opcode() == Message::kData) {
    if (!was_reset_) ledger_.arrived += message.value();
    if (peer_ != nullptr) peer_->outgoing_->data_arrived(message.value());
    // A receive that is under way has taken more than the ledger knows.
    if (ledger_.receive_buffer_bytes && !ledger_.is_consuming && !ledger_.closed) {
      intake_.check_within_limit(judge_, unread());
    }
  } else if (message.opcode() == Message::kRecall) {
    if (peer_ != nullptr) outgoing_->recall_arrived(message.value());
  } else if (message.opcode() == Message::kReturn) {
    if (peer_ != nullptr) peer_->outgoing_->reply_arrived(message.value());
  } else if (message.opcode() == Message::kUpdate) {
    credits_.learn_limit(static_cast<std::uint16_t>(message.value()));
    if (peer_ != nullptr) outgoing_->update_arrived();
  } else if (message.opcode() == Message::kControl) {
    if (peer_ != nullptr && message.value() != Message::kReset) peer_->outgoing_->end_arrived();
    if (message.value() == Message::kShutdown) return;
    is_over_ = true;
    was_reset_ |= message.value() == Message::kReset;
    judge_.reach_if(message.value() == Message::kReset, Rare::kReset);
    judge_.reach_if(message.value() == Message::kDisconnect && ledger_.closed && ended_output_,
                    Rare::kSimultaneousClose);
  }
}

void EndWatcher::completion_event_taken() {
  wake_.event_taken();
  if (queues_.completion_is_due()) burst_.was_active(clock_());
}

void EndWatcher::send_began(bool is_vector, std::size_t ring_bytes) {
  shapes_.send_began(ledger_.accepted, ledger_.offered, is_vector);
  const bool is_sending =
      ledger_.accepted > ledger_.posted || (wake_.is_armed() && queues_.completion_is_due());
  burst_.send_began(clock_(), is_sending, ledger_.offered <= ledger_.acknowledged + ring_bytes);
  completions_before_send_ = completions_;
}

// Only a completion gives credit, room or a slot.
void EndWatcher::send_returned() {
  const bool could_post = completions_ == completions_before_send_ && !is_over_ && outgoing_ &&
                          !ends().may_be_reset() && outgoing_->sender_has_room() &&
                          !credits_.is_low() && queues_.has_slots_for_data();
  burst_.send_returned(clock_(), ledger_.accepted - std::min(ledger_.accepted, ledger_.posted),
                       could_post);
}

void EndWatcher::event_taken(EventKind kind) {
  constexpr const char* kNames[] = {"route resolved", "connection request",
                                    "established",    "disconnected",
                                    "failed",         "completion"};
  judge_.tell("takes the event '{}'", kNames[static_cast<std::size_t>(kind)]);
  judge_.reach_if(is_destroyed_ || is_stopped_, Rare::kLateEvent);
  is_over_ |= kind == EventKind::kDisconnected || kind == EventKind::kFailed;
}

void EndWatcher::closing() {
  if (ledger_.closed) return;
  ledger_.closed = true;
  drain_.closed(clock_());
  arrived_at_close_ = ledger_.arrived;
  judge_.reach_if(ledger_.accepted > ledger_.posted,
                  ledger_.exited ? Rare::kExitWithHeldBytes : Rare::kCloseWithHeldBytes);
}

void EndWatcher::stop_delivering() {
  if (std::exchange(is_over_, true) || !ledger_.closed) return;
  const bool waits_for_peer = ends().is_backed_up() || !queues_.flights().empty() ||
                              credits_.may_wait() || (outgoing_ && !outgoing_->sender_has_room());
  ledger_.gave_up = waits_for_peer && drain_.may_give_up(clock_());
  if (ledger_.fate == Fate::kKilled || ledger_.fate == Fate::kDeviceFailed) return;

  // Input that it leaves unread is a reason to reset at once.
  const Ledger& peer = ends().peer;
  const bool has_excuse = ledger_.aborted || peer.offered > ledger_.read || ends().may_be_reset();
  const std::uint64_t delivered = std::max(ledger_.acknowledged, peer.arrived);
  drain_.stopped(clock_(),
                 has_excuse ? 0 : ledger_.accepted - std::min(ledger_.accepted, delivered));
}

void EndWatcher::disconnected() {
  if (!is_stopped_) judge_.tell("disconnects");
  stop_delivering();
  drain_.disconnected(clock_());
  is_stopped_ = true;
}

void EndWatcher::destroyed() {
  disconnected();
  if (ledger_.fate != Fate::kKilled) drain_.destroyed(clock_());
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

void EndWatcher::check_at_rest() {
  check_nothing_stranded(judge_, ends());
  judge_.require(!ledger_.closed || is_stopped_ || ledger_.fate == Fate::kKilled,
                 Invariant::kPatientDrain, "it is closed, and waits for its peer for ever");
  if (peer_ == nullptr || is_over_ || peer_->is_over_ || ledger_.closed || peer_->ledger_.closed ||
      ends().may_be_reset()) {
    return;
  }
  if (!peer_->ended_output_) credits_.check_spares(queues_.receives_posted());
  check_intake_at_rest();
  check_size_at_rest();
}

void EndWatcher::check_intake_at_rest() {
  if (peer_->ledger_.offered <= peer_->ledger_.posted) return;
  if (judge_.require(peer_->outgoing_->is_full(), Invariant::kIntake,
                     "its buffers have room, and the peer waits for ever for credit") &&
      ledger_.receive_buffer_bytes) {
    intake_.check_may_refuse(judge_, unread());
  }
}

void EndWatcher::check_size_at_rest() {
  if (ledger_.read < ledger_.arrived || ledger_.posted < ledger_.offered) return;
  if (!ledger_.receive_buffer_bytes) return;  // What its program has read is not known.
  judge_.require(registered_bytes() <= first_registered_bytes_, Invariant::kIdleSize,
                 "it is idle for good with {} bytes registered, and began with {}",
                 registered_bytes(), first_registered_bytes_);
}

bool EndWatcher::is_busy() const {
  if (is_destroyed_) return false;
  return ledger_.calls != 0 || ledger_.accepted > ledger_.posted || ledger_.closed ||
         (ledger_.output_shut && ledger_.input_shut) || !ledger_.receive_buffer_bytes;
}

Unread EndWatcher::unread() const {
  return {ledger_.arrived - ledger_.read, ledger_.receive_buffer_bytes.value_or(0),
          memory_.registered_bytes(Access::kRemoteWrite)};
}

std::size_t EndWatcher::registered_bytes() const {
  return memory_.registered_bytes(Access::kLocal) + memory_.registered_bytes(Access::kRemoteWrite);
}

}  // namespace weir::props
