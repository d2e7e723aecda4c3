// All that comes to a stream: completions, the messages in them, and the bytes that those announce.
#include <array>
#include <utility>

#include "core/protocol/errors.h"
#include "core/protocol/stream.h"
#include "core/transport/errors.h"

namespace weir::protocol {
namespace {

using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;

Error error_of(CompletionStatus status) {
  switch (status) {
    case CompletionStatus::kRetriesExceeded:
    case CompletionStatus::kRnrRetriesExceeded:
      return transport::kNoAnswer;
    case CompletionStatus::kLocalLength:
    case CompletionStatus::kLocalAccess:
    case CompletionStatus::kRemoteInvalidRequest:
      return kBadAccess;
    case CompletionStatus::kRemoteAccess:  // A dying peer may lose its memory before its queue
                                           // pair.
    case CompletionStatus::kRemoteOperation:
    case CompletionStatus::kFlushed:
      return kReset;
    default:
      return kLocalFault;
  }
}

}  // namespace

template <typename AnySink>
void Stream::receive_into(AnySink& sink) {
  burst_.end();
  if (holds_bytes() || unread() < sink.remaining()) progress();
  while (const std::size_t bytes = sink.copy_from(receive_ring_.readable())) {
    counters_->bytes_received += bytes;
    meter(bytes);
    receive_ring_.consume(bytes);
    // The peer can refill one buffer while the other is copied.
    if (receive_ring_.can_advertise()) flush();
    if (sink.remaining() == 0) break;
  }
}

void Stream::receive(Sink& sink) { receive_into(sink); }

[[gnu::flatten]] std::size_t Stream::receive(std::span<std::byte> room) {
  OneBuffer sink(room);
  receive_into(sink);
  return room.size() - sink.remaining();
}

void Stream::peek(Sink& sink) {
  progress();
  sink.copy_from(receive_ring_.readable());
  sink.copy_from(receive_ring_.readable_next());
  if (sink.done() != 0) meter(sink.done());
}

// Takes all completions, and posts what they made possible.
void Stream::exchange() {
  reap();
  // A peer that is itself closing must be able to finish sending.
  while (ending_.is_closed() && status_ && unread() != 0) {
    receive_ring_.consume(receive_ring_.readable().size());
  }
  if (has_unfinished_work()) flush();
}

// It posts nothing until the queue is empty, so no peer can keep it going.
void Stream::reap() {
  std::array<Completion, 32> completions;
  for (std::size_t count = completions.size(); count == completions.size();) {
    const Result<std::size_t> polled = queues_->poll(completions);
    if (!polled) return break_device(polled.error());
    count = *polled;
    for (const Completion& completion : std::span(completions).first(count)) {
      if (is_receive(completion.id)) {
        on_receive_completed(completion);
      } else {
        on_request_completed(completion);
      }
    }
  }
  wakeup_.polled_empty();
  // A spare must be back before this end acts. Others go a few at a time, so no call pays for many.
  if (std::exchange(has_used_spare_, false) || receive_queue_.has_batch_to_post()) repost();
}

void Stream::on_request_completed(const Completion& completion) {
  const std::uint64_t request = send_queue_.complete(completion.id);
  send_ring_.release_to(ring_position_of(completion.id));

  const bool succeeded = completion.status == CompletionStatus::kSuccess;
  if (!acknowledgements_ended_) last_acknowledged_ = succeeded ? request : request - 1;
  if (succeeded) return;
  acknowledgements_ended_ = true;
  break_link(error_of(completion.status));
}

void Stream::on_receive_completed(const Completion& completion) {
  receive_queue_.use_one();
  if (completion.status != CompletionStatus::kSuccess) {
    return break_link(error_of(completion.status));
  }
  if (!status_ || ending_.peer_has_left()) return;

  const bool is_send = completion.kind == CompletionKind::kReceivedSend;
  if (is_send != framing_.is_iwarp || (is_send && completion.length != ReceiveQueue::kWordBytes)) {
    return reset(kBadMessage);
  }
  const Message message =
      Message::decode(is_send ? receive_queue_.word_of(completion.id) : completion.immediate);
  has_used_spare_ |= message.opcode != Opcode::kData;
  if (Status accepted = on_message(message, completion.length); !accepted) reset(accepted.error());
}

Status Stream::on_message(Message message, std::uint32_t written_bytes) {
  switch (message.opcode) {
    case Opcode::kData:
      // The count may include plain writes that came before, so it is not the completion's length.
      // rsockets can send DATA after its SHUTDOWN.
      if (!receive_credit_.spend()) return kCreditOverrun;
      if (!receive_ring_.arrive(message.value)) return kBadCount;
      return {};
    case Opcode::kUpdate:
      return on_update(message.value, written_bytes);
    case Opcode::kIomap:
      return on_iomap(message.value);
    case Opcode::kControl:
      on_control(static_cast<Control>(message.value));
      return {};
    case Opcode::kIgnored:
      return {};
  }
  return kBadMessage;
}

Status Stream::on_update(std::uint32_t value, std::uint32_t written_bytes) {
  if (!send_credit_.raise_to(static_cast<std::uint16_t>(value))) return kBadCredit;

  bool has_entry = written_bytes != 0;
  if (framing_.is_iwarp) {
    has_entry = (value & Message::kWithEntry) != 0 ||
                ((value & Message::kWithoutEntry) == 0 && peer_buffers_.table_shows_entry());
  } else if (has_entry && written_bytes != Entry::kBytes) {
    return kBadEntry;
  }
  if (has_entry && !peer_buffers_.add_from_table()) return kBadEntry;
  return {};
}

Status Stream::on_iomap(std::uint32_t value) {
  if ((value & Message::kWithoutCredit) == 0 && !receive_credit_.spend()) return kCreditOverrun;
  if (!peer_mappings_.add_from_table(value & ~Message::kWithoutCredit)) return kBadEntry;
  return {};
}

void Stream::on_control(Control control) {
  ending_.received(control);
  if (control == Control::kReset) return fail(kReset);
  if (!ending_.peer_has_left()) return;
  burst_.end();
  if (holds_bytes()) fail(kPeerClosed);
}

}  // namespace weir::protocol
