#include "core/protocol/stream.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/protocol/errors.h"
#include "core/transport/assert.h"
#include "core/transport/errors.h"

namespace weir::protocol {
namespace {

using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;

// Past this, a larger write saves next to nothing.
constexpr std::uint32_t kMostGatheredBytes = 16 * 1024;

// A large send is posted in steps, so that the adapter works while the rest is copied.
constexpr std::size_t kCopyStepBytes = std::size_t{64} * 1024;

// A backlog leaves in requests that the peer can start reading, and the ring reusing, one by one.
constexpr std::uint32_t kMostRequestBytes = 256 * 1024;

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

// Calls add(poster), and posts what it added.
template <typename Add>
void Stream::post(Add add) {
  transport::Batch batch(*queues_, send_queue_.free(), framing_.max_inline_bytes);
  Poster poster(batch, framing_, send_queue_, send_ring_);
  add(poster);
  if (poster.requests() == 0) return;
  if (Status posted = poster.commit(); !posted) return break_device(posted.error());
  counters_->work_requests += poster.requests();
  if (poster.has_signalled()) wakeup_.posted_signalled();
}

// Set-up, wake-ups, and the ways of ending.

Stream::Stream(const Setup& setup)
    : queues_(setup.queues),
      completions_(setup.completions),
      counters_(setup.counters),
      meter_(setup.meter),
      framing_(setup.framing),
      inline_data_bytes_(setup.inline_data_bytes),
      first_sequence_(setup.first_sequence),
      table_{setup.table.entry().address, setup.table.remote_key, PeerBuffers::kSlots},
      shared_region_(setup.shared_region),
      send_ring_(setup.send_ring),
      send_queue_(setup.send_depth, setup.signals_all),
      peer_buffers_(setup.table.bytes.first<PeerBuffers::kTableBytes>()),
      peer_mappings_(setup.table.bytes.subspan(PeerBuffers::kTableBytes), setup.mappings),
      receive_ring_(setup.receive_ring),
      receive_supply_(setup.receive_supply),
      receive_queue_(setup.grant + ReceiveCredit::kSpareReceives, setup.receive_words),
      receive_credit_(setup.grant, setup.first_sequence) {
  WEIR_ASSERT(inline_data_bytes_ <= framing_.max_inline_bytes);
  WEIR_ASSERT(shared_region_.is_usable() == (send_ring_.size() == 0));
  WEIR_ASSERT(shared_region_.is_usable() == (receive_ring_.size() == 0));
}

Result<Greeting> Stream::open() {
  if (Status posted = receive_queue_.refill(*queues_); !posted) return posted.error();
  if (shared_region_.is_usable()) {
    return Greeting{.credit = receive_credit_.grant(),
                    .table = {.length = Greeting::kMinTableSlots},
                    .first_buffer = shared_region_};
  }
  return Greeting{.credit = receive_credit_.grant(),
                  .table = table_,
                  .first_buffer = receive_ring_.advertise(),
                  .iomap_slots = peer_mappings_.slots(),
                  .answers_recalls = true};
}

void Stream::meet(const Greeting& peer, SharedRings* shared) {
  WEIR_ASSERT(shared_region_.is_usable() == (shared != nullptr));
  shared_ = shared;
  if (writes_through()) return;
  send_credit_ = SendCredit(peer.credit, first_sequence_);
  peer_table_ = PeerTable(peer);
  peer_first_buffer_ = peer.first_buffer;
  peer_answers_recalls_ = peer.answers_recalls;
  const bool added = peer_buffers_.add(peer.first_buffer);
  WEIR_ASSERT(added);
}

void Stream::start() {
  WEIR_ASSERT(link_ == Link::kStarting);
  link_ = Link::kUp;
  exchange();  // A quick peer has already sent, or even left.
}

void Stream::watch() {
  arm();
  if (writes_through()) {
    shared_->reader.watch();
    if (!shared_->writer.has_free_block()) shared_->writer.watch();
  }
  exchange();
}

void Stream::on_wakeup() {
  wakeup_.arrived();
  burst_.on_wakeup();
  exchange();
}

void Stream::on_look() {
  burst_.on_look();
  exchange();
}

void Stream::shut_down() {
  ending_.ask(Control::kShutdown);
  progress();
}

void Stream::close(bool has_unread_intake) {
  progress();
  // Only a Weir peer stops at the reset. For rsockets, the rest of the stream still follows.
  if (unread() != 0 || has_unread_intake) ending_.ask(Control::kReset);
  ending_.ask(Control::kDisconnect);
  exchange();
}

void Stream::abort() {
  reap();  // A stream that has already ended in order has nothing to reset.
  reset(kAborted);
  exchange();
}

std::optional<Status> Stream::confirm_delivery() {
  progress();
  const Error loss = status_ ? kUnacknowledged : status_.error();
  if (has_dropped_bytes_) return loss;
  if (send_ring_.held() != 0) return std::nullopt;
  if (last_data_ <= last_acknowledged_) return Status{};
  if (link_ == Link::kBroken) return std::nullopt;  // The cause is not yet certain.
  if (acknowledgements_ended_) return loss;

  // This works on a failed queue pair too: all that came before its first failure succeeded.
  if (!send_queue_.is_covered(last_data_) && send_queue_.free() != 0) post_empty_signalled_write();
  return std::nullopt;
}

void Stream::probe() {
  progress();
  if (writes_through()) return;  // The kernel tells of the peer's death.
  if (status_ && !is_finished() && send_queue_.free_for_data() != 0) post_empty_signalled_write();
}

void Stream::on_disconnected(Status device_error) {
  if (link_ != Link::kDown) {
    const bool was_broken = std::exchange(link_, Link::kDown) == Link::kBroken;
    // Ahead of the flushed receives, which would blame the peer.
    if (writes_through() && !device_error) break_device(device_error.error());
    reap();
    if (writes_through()) take_cursors();
    // The kernel closes a dead process's TCP socket, or resets it if bytes are unread.
    if (writes_through() && !was_broken && device_error && !acknowledgements_ended_ && status_ &&
        !ending_.is_over()) {
      // A peer whose set-up failed has sent no stream, not an empty one.
      const bool is_clean = !has_peer_left_bytes() && shared_->reader.has_writer();
      on_control(is_clean ? Control::kDisconnect : Control::kReset);
    }
  }
  if (!device_error) break_device(device_error.error());
  if (!ending_.is_over()) fail(link_error_ ? kReset : link_error_.error());
}

bool Stream::is_finished() const {
  // The last messages are in the peer's memory once they are posted.
  if (writes_through() && (ending_.is_closed() || ending_.is_over())) return true;
  return link_ == Link::kDown || ending_.peer_has_left() ||
         (ending_.is_over() && last_control_ <= last_acknowledged_);
}

bool Stream::is_ending() const {
  return ending_.next(false) || (ending_.is_closed() && !is_finished());
}

void Stream::arm() {
  if (wakeup_.is_armed()) return;
  if (Status armed = completions_->arm(); !armed) return break_device(armed.error());
  wakeup_.armed();
}

void Stream::repost() {
  if (link_ != Link::kUp) return;
  if (Status posted = receive_queue_.refill(*queues_); !posted) break_device(posted.error());
}

void Stream::fail(Error error) {
  if (status_) status_ = error;
  burst_.end();
  has_dropped_bytes_ |= send_ring_.held() != 0;
  send_ring_.drop_held();
}

// rsockets does not wake for a bare disconnect, so even a reset ends with DISCONNECT.
void Stream::reset(Error error) {
  fail(error);
  ending_.ask(Control::kReset);
  ending_.ask(Control::kDisconnect);
}

void Stream::break_link(Error error) {
  if (link_error_) link_error_ = error;
  if (link_ != Link::kDown) link_ = Link::kBroken;
}

void Stream::break_device(Error error) {
  acknowledgements_ended_ = true;
  break_link(error);
}

// Output: data, gathered or not, then credit updates and the last messages.

Status Stream::send(Source& source) {
  if (writes_through()) return write_through(source);
  // Or a burst that has filled the ring would go on inline, a request for each send.
  if (burst_.is_gathering() && source.remaining() > send_ring_.free()) exchange();
  if (Status status = check_output(); !status || source.remaining() == 0) return status;
  if (ending_.peer_has_left()) return send_into_void(source);

  const std::size_t bytes = source.remaining();
  const bool is_small = bytes < gather_bytes();
  const bool is_in_burst = is_small && !burst_.is_short() && !burst_.take_prompt_send();
  if (is_small && !is_in_burst) burst_.lengthen();

  // Arm first, and do not poll: this send's completion is the wake-up that later ones wait for.
  const bool wants_signal = is_in_burst && !is_wakeup_promised();
  if (wants_signal) arm();

  if (is_in_burst && !wants_signal && send_ring_.held() + bytes < gather_bytes() &&
      bytes <= send_ring_.free()) {
    hold(source, bytes);
  } else if (source.done() == 0 && can_send_inline(bytes)) {
    send_inline(source.skip(bytes), transport::InlineList{source.pieces()}, wants_signal);
  } else {
    send_through_ring(source, wants_signal);
  }
  if (is_in_burst) start_gathering();
  return source.remaining() == 0 ? Status{} : cut_short(source);
}

// The completions that were taken for want of room may have told that the peer has gone.
Status Stream::cut_short(Source& source) {
  const Status status = check_output();
  return status && ending_.peer_has_left() ? send_into_void(source) : status;
}

// As with TCP, it takes one send to learn that the peer has closed.
Status Stream::send_into_void(Source& source) {
  counters_->bytes_sent += source.skip(writes_through() ? Cursors::kRingBytes : send_ring_.size());
  has_dropped_bytes_ = true;
  fail(kPeerClosed);
  return {};
}

[[gnu::flatten]] bool Stream::try_to_send_alone(std::span<const std::byte> data) {
  if (!burst_.is_short() || data.empty() || !can_send_inline(data.size()) || !check_output() ||
      ending_.peer_has_left()) {
    return false;
  }
  burst_.lengthen();
  send_inline(data.size(), transport::BorrowedInline{data}, false);
  return true;
}

std::optional<Status> Stream::announce(std::uint32_t slot, const Mapping& mapping) {
  progress();
  if (!status_) return status_;
  if (ending_.is_over()) return kPeerClosed;
  if (!has_data_slots()) return std::nullopt;
  post([&](Poster& poster) {
    poster.add_entry({Opcode::kIomap, Message::kWithoutCredit | slot}, peer_table_.iomap_slot(slot),
                     mapping.encode(peer_table_.byte_order()));
  });
  return Status{};
}

// These bytes pass through the send ring too, but are never held there: it has no note of where
// they go.
Status Stream::write_mapped(Source& source, std::uint64_t offset) {
  if (writes_through()) return kNoMappings;
  const auto target = [&] { return peer_mappings_.find(offset + source.done()); };
  const auto can_post = [this] {
    return has_data_slots() && send_ring_.held() == 0 && send_ring_.free() != 0;
  };
  while (source.remaining() != 0) {
    if (!can_post() || target().length == 0) progress();
    if (Status status = check_output(); !status) return status;
    if (ending_.peer_has_left()) return kPeerClosed;
    const Entry place = target();
    if (place.length == 0) return kUnmapped;
    if (!can_post()) break;

    hold(source,
         std::min({std::size_t{place.length}, send_ring_.writable().size(), kCopyStepBytes}));
    post([&](Poster& poster) {
      post_held_run(place.length, [&](std::uint32_t, auto data, bool frees_ring) {
        poster.add_plain({place.address, place.key}, data, frees_ring);
      });
    });
    last_data_ = send_queue_.last();
  }
  return {};
}

void Stream::move_send_ring(transport::LocalBuffer buffer) {
  // A ring shrinks only when it is empty, so no unsignalled run is left that would fill it.
  WEIR_ASSERT(buffer.length >= send_ring_.size() || send_ring_.used() == 0);
  send_ring_.move_to(buffer);
}

bool Stream::is_writable() const {
  const bool has_room = writes_through() ? shared_->writer.has_free_block()
                                         : send_ring_.free() > send_ring_.size() / 3;
  return has_room || !check_output() || ending_.peer_has_left();
}

Status Stream::check_output() const {
  if (!status_) return status_;
  if (ending_.output_ended()) return kOutputEnded;
  return {};
}

std::uint32_t Stream::gather_bytes() const {
  return std::min(kMostGatheredBytes, send_ring_.size() / 2);
}

bool Stream::is_wakeup_promised() const { return wakeup_.is_promised() || burst_.expects_look(); }

void Stream::start_gathering() {
  if (!is_wakeup_promised() || !status_ || ending_.peer_has_left()) return;
  burst_.start_gathering();
  send_ring_.allow_appends(gather_bytes());
}

bool Stream::has_data_slots() const {
  return link_ == Link::kUp && send_queue_.free_for_data() >= framing_.slots_per_message();
}

bool Stream::can_post_data() const {
  return has_data_slots() && send_credit_.can_send() && peer_buffers_.room() != 0;
}

bool Stream::can_send_inline(std::size_t bytes) const {
  return bytes <= std::min(inline_data_bytes_, peer_buffers_.room()) && !holds_bytes() &&
         can_post_data();
}

// Bytes that lack credit, room or a slot wait for no look. They go when a completion brings it.
bool Stream::waits_for_look() const {
  return burst_.expects_look() && burst_.is_gathering() && can_post_data();
}

template <typename Data>
void Stream::send_inline(std::size_t bytes, Data data, bool wants_signal) {
  counters_->bytes_sent += bytes;
  meter(bytes);
  post([&](Poster& poster) {
    add_data(poster, static_cast<std::uint32_t>(bytes), data, wants_signal);
  });
}

void Stream::send_through_ring(Source& source, bool wants_signal) {
  do {
    hold(source, kCopyStepBytes);
    flush(wants_signal);
    // Completions are looked at only for want of something that they bring.
    if (send_ring_.held() != 0 || (source.remaining() != 0 && send_ring_.free() == 0)) exchange();
  } while (source.remaining() != 0 && send_ring_.free() != 0 && status_ &&
           !ending_.peer_has_left());
}

void Stream::hold(Source& source, std::size_t most_bytes) {
  std::size_t bytes = std::min({most_bytes, source.remaining(), std::size_t{send_ring_.free()}});
  counters_->bytes_sent += bytes;
  if (bytes != 0) meter(bytes);
  while (bytes != 0) {
    const std::span<std::byte> run = send_ring_.writable();
    const std::size_t copied = source.copy_to(run.first(std::min(bytes, run.size())));
    send_ring_.commit(static_cast<std::uint32_t>(copied));
    bytes -= copied;
  }
}

// Posts all that is due and has what it needs. What remains waits for a completion.
void Stream::flush(bool wants_signal) {
  if (link_ == Link::kUp) post([&](Poster& poster) { add_what_is_due(poster, wants_signal); });
}

void Stream::add_what_is_due(Poster& poster, bool wants_signal) {
  const auto has_slots = [this] {
    return link_ == Link::kUp && send_queue_.free() >= framing_.slots_per_message();
  };

  while (is_update_due() && has_slots()) add_update(poster);
  if (is_return_due() && has_data_slots() && send_credit_.can_send()) add_return(poster);

  while (send_ring_.held() != 0 && can_post_data()) {
    post_held_run(peer_buffers_.room(), [&](std::uint32_t bytes, auto data, bool frees_ring) {
      add_data(poster, bytes, data, wants_signal || frees_ring);
    });
  }
  const bool is_stalled =
      send_ring_.held() != 0 && (!send_credit_.can_send() || peer_buffers_.room() == 0);
  if (is_stalled && !is_stalled_) ++counters_->credit_stalls;
  is_stalled_ = is_stalled;

  while (has_slots()) {
    std::optional<Control> control = ending_.next(send_ring_.held() != 0);
    if (!control) break;
    // The peer would take a DISCONNECT to mean that what is unread here is lost.
    if (writes_through() && !ending_.is_closed()) control = Control::kShutdown;
    poster.add({Opcode::kControl, static_cast<std::uint32_t>(*control)}, true);
    ending_.sent(*control);
    last_control_ = send_queue_.last();
  }
}

void Stream::add_update(Poster& poster) {
  repost();
  if (link_ != Link::kUp) return;  // No credit for receives that the device refused.
  ++counters_->credit_updates_sent;
  Message update{Opcode::kUpdate, receive_credit_.raise()};
  const bool has_entry = receive_ring_.can_advertise() && !input_ended();
  if (framing_.is_iwarp) update.value |= has_entry ? Message::kWithEntry : Message::kWithoutEntry;
  if (!has_entry) return poster.add(update, false);
  const Entry entry = receive_ring_.advertise(ending_.is_closed() ? nullptr : receive_supply_);
  poster.add_entry(update, peer_table_.take_slot(), entry.encode(peer_table_.byte_order()));
}

// Any other room than the recall names means that bytes were on their way to the buffers.
void Stream::add_return(Poster& poster) {
  const bool gives_back = std::exchange(room_in_recall_, 0) == peer_buffers_.total_room();
  if (gives_back) peer_buffers_.restart_in(peer_first_buffer_);
  send_credit_.spend();
  poster.add({Opcode::kReturn, gives_back ? 1U : 0U}, false);
}

// Calls add(bytes, data, wants_signal) for the oldest held run.
template <typename Add>
void Stream::post_held_run(std::uint32_t most_bytes, Add add) {
  transport::LocalBuffer run = send_ring_.postable();
  run.length = std::min({run.length, most_bytes, kMostRequestBytes});
  if (send_ring_.post(run.length)) ++counters_->send_ring_wraps;

  // A ring that is short of room must have a completion to come.
  unsignalled_bytes_ += run.length;
  const bool wants_signal = unsignalled_bytes_ >= send_ring_.size() / 4;
  if (wants_signal) unsignalled_bytes_ = 0;

  if (run.length > inline_data_bytes_) return add(run.length, run, wants_signal);
  add(run.length, transport::BorrowedInline{{run.data, run.length}}, wants_signal);
}

template <typename Data>
void Stream::add_data(Poster& poster, std::uint32_t bytes, Data data, bool wants_signal) {
  send_credit_.spend();
  poster.add({Opcode::kData, bytes}, peer_buffers_.take(bytes), data, wants_signal);
  last_data_ = send_queue_.last();
  is_stalled_ = false;
  ++counters_->data_messages_sent;
}

void Stream::post_empty_signalled_write() {
  post([this](Poster& poster) {
    poster.add_plain(peer_table_.start(), transport::LocalBuffer{}, true);
  });
}

// Input: completions, the messages in them, and the bytes that those announce.

template <typename AnySink>
void Stream::receive_into(AnySink& sink) {
  burst_.end();
  if (holds_bytes() || receive_ring_.unread() < sink.remaining()) progress();
  while (const std::size_t bytes = sink.copy_from(receive_ring_.readable())) {
    counters_->bytes_received += bytes;
    meter(bytes);
    receive_ring_.consume(bytes);
    // The peer can refill one buffer while the other is copied.
    if (receive_ring_.can_advertise()) flush();
    if (sink.remaining() == 0) break;
  }
}

void Stream::receive(Sink& sink) { writes_through() ? read_through(sink) : receive_into(sink); }

[[gnu::flatten]] std::size_t Stream::receive(std::span<std::byte> room) {
  OneBuffer sink(room);
  receive_into(sink);
  return room.size() - sink.remaining();
}

void Stream::peek(Sink& sink) {
  progress();
  if (writes_through()) return shared_->reader.peek(sink);
  sink.copy_from(receive_ring_.readable());
  sink.copy_from(receive_ring_.readable_next());
  if (sink.done() != 0) meter(sink.done());
}

std::size_t Stream::take_in(std::span<std::byte> room) {
  const std::size_t bytes = OneBuffer(room).copy_from(receive_ring_.readable());
  if (bytes == 0) return 0;
  meter(bytes);
  receive_ring_.consume(bytes);
  if (receive_ring_.can_advertise()) flush();
  return bytes;
}

// rsockets can write behind its SHUTDOWN. A Weir's gives up its buffers, and answers any recall.
bool Stream::peer_is_done_writing() const {
  return link_ == Link::kDown || (peer_answers_recalls_ && input_ended());
}

bool Stream::can_recall_buffers() const {
  if (peer_is_done_writing()) return true;
  return peer_answers_recalls_ && status_ && !ending_.is_over() && !receive_ring_.is_recalled();
}

void Stream::recall_buffers() {
  exchange();
  if (!can_recall_buffers() || unread() != 0) return;
  if (peer_is_done_writing()) return restart_receive_ring();
  if (!has_data_slots() || !send_credit_.can_send()) return;
  if (receive_ring_.room() == 0 || receive_ring_.room() > Message::kMaxValue) return;
  send_credit_.spend();
  post([this](Poster& poster) { poster.add({Opcode::kRecall, receive_ring_.recall()}, false); });
}

void Stream::restart_receive_ring() {
  receive_ring_.restart();
  if (receive_supply_ != nullptr) receive_supply_->on_restart();
}

// Takes all completions, and posts what they made possible.
void Stream::exchange() {
  reap();
  if (writes_through()) take_cursors();
  // A peer that is itself closing must be able to finish sending.
  while (ending_.is_closed() && status_ && receive_ring_.unread() != 0) {
    receive_ring_.consume(receive_ring_.readable().size());
  }
  if (has_unfinished_work()) flush();
}

// It posts nothing until the queue is empty, so no peer can keep it going.
void Stream::reap() {
  std::array<Completion, 32> completions;
  for (std::size_t count = completions.size(); count == completions.size();) {
    const Result<std::size_t> polled = completions_->poll(completions);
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
    case Opcode::kRecall:
      return on_recall(message.value);
    case Opcode::kReturn:
      return on_return(message.value);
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

Status Stream::on_recall(std::uint32_t room) {
  if (!peer_answers_recalls_) return kBadMessage;
  if (!receive_credit_.spend()) return kCreditOverrun;
  if (room == 0 || std::exchange(room_in_recall_, room) != 0) return kBadRecall;
  return {};
}

Status Stream::on_return(std::uint32_t value) {
  if (!receive_credit_.spend()) return kCreditOverrun;
  if (value > 1 || !receive_ring_.end_recall(value == 1)) return kBadRecall;
  if (value == 0) return {};
  restart_receive_ring();
  receive_ring_.advertise();  // The buffer of the greeting, which the peer knows.
  return {};
}

void Stream::on_control(Control control) {
  if (writes_through()) take_cursors();  // All the bytes before this message.
  if (!status_) return;
  ending_.received(control);
  if (control == Control::kReset) return fail(kReset);
  if (!ending_.peer_has_left()) return;
  burst_.end();
  if (holds_bytes() || (writes_through() && has_peer_left_bytes())) fail(kPeerClosed);
}

// Writing through.

Status Stream::write_through(Source& source) {
  RingWriter& writer = shared_->writer;
  while (source.remaining() != 0) {
    if (!check_output() || ending_.peer_has_left()) return cut_short(source);
    if (writer.writable().empty() && !find_room(source.remaining())) return cut_short(source);
    const std::size_t bytes = source.copy_to(writer.writable());
    counters_->bytes_sent += bytes;
    writer.commit(bytes);
    is_stalled_ = false;
    wake_reader();
  }
  return source.done() == 0 ? check_output() : Status{};
}

bool Stream::find_room(std::size_t wanted) {
  RingWriter& writer = shared_->writer;
  Status status = writer.extend(wanted);
  // Whoever is watching did not ask for room while there was some.
  if (status && writer.writable().empty() && wakeup_.is_armed()) {
    writer.watch();
    status = writer.extend(wanted);
  }
  if (!writer.writable().empty()) return true;
  if (!status) reset(status.error());
  if (!std::exchange(is_stalled_, true)) {
    ++counters_->credit_stalls;
    wake_reader();  // A peek that waits for more must hear that no more will fit.
  }
  reap();
  if (has_unfinished_work()) flush();
  return false;
}

void Stream::read_through(Sink& sink) {
  if (unread() < sink.remaining()) exchange();
  while (const std::size_t bytes = sink.copy_from(shared_->reader.readable())) {
    counters_->bytes_received += bytes;
    if (shared_->reader.consume(bytes)) wake_peer();
  }
}

// The peer's count of what it has read is left in its cache unless this end lacks room.
void Stream::take_cursors() {
  if (!status_ || ending_.peer_has_left()) return;
  Status status = input_ended() ? Status{} : shared_->reader.refresh();
  if (status && !shared_->writer.has_free_block()) status = shared_->writer.refresh();
  if (!status) reset(status.error());
}

// A peer that has left no slot free has messages enough to wake it.
void Stream::wake_peer() {
  if (!has_data_slots()) exchange();
  if (!has_data_slots() || !status_ || ending_.is_over()) return;
  post([](Poster& poster) { poster.add({Opcode::kIgnored, 0}, false); });
}

// For a peer that will read no more.
bool Stream::has_peer_left_bytes() {
  has_dropped_bytes_ |= !shared_->writer.refresh() || shared_->writer.unread() != 0;
  return has_dropped_bytes_;
}

}  // namespace weir::protocol
