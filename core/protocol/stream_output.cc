// All that a stream posts: data, gathered or not, then credit updates and the last messages.
#include <algorithm>

#include "core/protocol/errors.h"
#include "core/protocol/stream.h"

namespace weir::protocol {
namespace {

// Past this, a larger write saves next to nothing.
constexpr std::uint32_t kMostGatheredBytes = 16 * 1024;

// A large send is posted in steps, so that the adapter works while the rest is copied.
constexpr std::size_t kCopyStepBytes = std::size_t{64} * 1024;

// A backlog leaves in requests that the peer can start reading, and the ring reusing, one by one.
constexpr std::uint32_t kMostRequestBytes = 256 * 1024;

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

Status Stream::send(Source& source) {
  // Or a burst that has filled the ring would go on inline, a request for each send.
  if (burst_.is_gathering() && source.remaining() > send_ring_.free()) exchange();
  if (Status status = check_output(); !status || source.remaining() == 0) return status;
  if (ending_.peer_has_left()) {
    // As with TCP, it takes one send into the void to learn that the peer has closed.
    counters_->bytes_sent += source.skip(send_ring_.size());
    has_dropped_bytes_ = true;
    fail(kPeerClosed);
    return {};
  }

  const std::size_t bytes = source.remaining();
  const bool is_small = bytes < gather_bytes();
  const bool is_in_burst = is_small && !burst_.is_short();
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
  return source.remaining() == 0 ? Status{} : check_output();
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
  return send_ring_.free() > send_ring_.size() / 3 || !check_output() || ending_.peer_has_left();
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

// Bytes that lack credit, room or a slot do not: they go as soon as a completion brings it.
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
    const std::optional<Control> control = ending_.next(send_ring_.held() != 0);
    if (!control) break;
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
  const bool has_entry = receive_ring_.can_advertise();
  if (framing_.is_iwarp) update.value |= has_entry ? Message::kWithEntry : Message::kWithoutEntry;
  if (!has_entry) return poster.add(update, false);
  const Entry entry = receive_ring_.advertise(ending_.is_closed() ? nullptr : receive_supply_);
  poster.add_entry(update, peer_table_.take_slot(), entry.encode(peer_table_.byte_order()));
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
  post([](Poster& poster) { poster.add_plain({}, transport::LocalBuffer{}, true); });
}

}  // namespace weir::protocol
