#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>

#include "core/protocol/burst.h"
#include "core/protocol/credits.h"
#include "core/protocol/cursor.h"
#include "core/protocol/ending.h"
#include "core/protocol/peer_buffers.h"
#include "core/protocol/peer_mappings.h"
#include "core/protocol/poster.h"
#include "core/protocol/receive_queue.h"
#include "core/protocol/receive_ring.h"
#include "core/protocol/send_queue.h"
#include "core/protocol/send_ring.h"
#include "core/protocol/shared_ring.h"
#include "core/protocol/wakeup.h"
#include "core/protocol/wire.h"
#include "core/transport/completion_queue.h"
#include "core/transport/work_queues.h"
#include "weir/result.h"

namespace weir::protocol {

// Totals that no decision depends on.
struct Counters {
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t work_requests = 0;
  std::uint64_t data_messages_sent = 0;
  std::uint64_t credit_updates_sent = 0;
  std::uint64_t send_ring_wraps = 0;
  std::uint64_t credit_stalls = 0;
};

// Hears of each copy of the program's bytes before anything that depends on it is posted, so that a
// simulated host can spend the time.
class CopyMeter {
 public:
  virtual ~CopyMeter() = default;

  virtual void copied(std::size_t bytes) = 0;
};

// All that a stream is given. It owns none of it.
struct Setup {
  transport::WorkQueues* queues = nullptr;
  transport::Completions* completions = nullptr;  // Of these queues alone.
  Counters* counters = nullptr;

  Framing framing;
  std::uint32_t inline_data_bytes = 0;  // At most framing.max_inline_bytes.
  std::uint32_t send_depth = 0;
  bool signals_all = false;          // For a device without DeviceLimits::flushes_exactly.
  std::uint16_t grant = 0;           // The queue holds ReceiveCredit::kSpareReceives more.
  std::uint16_t first_sequence = 0;  // Of both ends. The protocol says 0; tests start near a wrap.

  transport::LocalBuffer send_ring{};
  transport::LocalBuffer receive_words;  // See ReceiveQueue.
  ExposedBuffer receive_ring{};
  ExposedBuffer table;  // Zeros: PeerBuffers::kTableBytes, and Mapping::kBytes for each mapping.
  std::span<Mapping> mappings{};            // See PeerMappings.
  ReceiveSupply* receive_supply = nullptr;  // If the receive ring may change.
  CopyMeter* meter = nullptr;

  // In place of both rings, for a stream that writes through: where this end's Cursors are, and
  // how many bytes it offers to hold.
  Entry shared_region{};
};

// One end of the rsockets stream protocol. It never blocks or allocates, and has no clock or lock:
// bytes and completions go in, and work requests and readiness come out.
//
// Its owner has four duties:
//   - Before it leaves the stream alone, it calls settle(), or watch() if it waits for something.
//   - It answers each event of the completion queue with on_wakeup().
//   - If the stream then expects_look(), it calls on_look() shortly, and again for as long as that
//     holds.
//   - When wants_disconnect(), or the peer disconnects, it disconnects the queue pair, and then
//     calls on_disconnected().
//
// The peer gets credit, buffers and answers only when the stream is called. While the program is
// away, catch_up() and take_in() do that.
//
// Where the two ends share memory it *writes through*: bytes go from the caller's buffer straight
// into the peer's ring, and only as many as fit. Nothing is gathered or held, so the peer's death
// loses nothing, and is a close. The queue pair then carries only wake-ups and the last messages.
class Stream {
 public:
  explicit Stream(const Setup& setup);

  // Set-up. open() posts the receives, and returns what to tell the peer; meet() takes what the
  // peer told, and the rings if it writes through; start() follows once the connection is
  // established.
  Result<Greeting> open();
  void meet(const Greeting& peer, SharedRings* shared = nullptr);
  void start();

  // Accepts as much as there is room for.
  Status send(Source& source);

  // These give as much as has arrived. The second is not for a stream that writes through.
  void receive(Sink& sink);
  std::size_t receive(std::span<std::byte> room);
  void peek(Sink& sink);

  // Short cuts through send() and receive() for the commonest calls. Each moves all its bytes, or
  // does nothing and says so. They leave nothing to settle, but the last may break the link.
  [[nodiscard]] bool try_to_gather(std::span<const std::byte> data);
  [[nodiscard]] bool try_to_read(std::span<std::byte> room);
  [[nodiscard]] bool try_to_send_alone(std::span<const std::byte> data);

  // The same for a stream that writes through. The second reads what there is, and says how much.
  // Both may wake the peer, and find the link broken.
  [[nodiscard]] bool writes_through() const { return shared_ != nullptr; }
  [[nodiscard]] bool try_to_write_through(std::span<const std::byte> data);
  [[nodiscard]] std::size_t try_to_read_through(std::span<std::byte> room);

  // Whether the next small send would be gathered or start gathering, unless it is a prompt one.
  [[nodiscard]] bool is_in_burst() const { return !burst_.is_short(); }
  [[nodiscard]] bool is_gathering() const { return burst_.is_gathering(); }

  // The next `count` sends of a burst are not held back to gather.
  void send_promptly(std::uint8_t count) {
    WEIR_ASSERT(!is_gathering());
    burst_.allow_prompt_sends(count);
  }

  // Takes all completions and acts on them, as progress() does, but lets a burst go on.
  void catch_up() { exchange(); }

  // Moves bytes that have arrived out of the ring, without counting them as received.
  std::size_t take_in(std::span<std::byte> room);
  [[nodiscard]] bool has_full_buffer() const { return receive_ring_.has_full_buffer(); }

  // Asks the peer to give back its buffers and go on in the first one, so that the supply can free
  // the others. It does nothing unless all has been read and a message can be posted at once.
  void recall_buffers();
  [[nodiscard]] bool can_recall_buffers() const;

  // Tells the peer of a mapping, in one of its iomap_slots(). Nothing if that has to wait.
  std::optional<Status> announce(std::uint32_t slot, const Mapping& mapping);
  [[nodiscard]] std::uint32_t iomap_slots() const { return peer_table_.iomap_slots(); }

  // Writes as much as it can into the peer's mappings, where `offset` is that of the source's first
  // byte. The peer knows that the bytes have landed when it receives any that are sent later.
  Status write_mapped(Source& source, std::uint64_t offset);

  // See SendRing::move_to().
  void move_send_ring(transport::LocalBuffer buffer);
  [[nodiscard]] bool uses_old_send_ring() const { return send_ring_.uses_old_buffer(); }

  // Posts held bytes, takes all completions, and acts on them. It ends a burst of sends.
  void progress() {
    burst_.end();
    if (holds_bytes()) flush();
    exchange();
  }

  // Ends the output, behind the bytes already accepted.
  void shut_down();

  // Ends both directions behind the accepted bytes, and discards all input. The peer is reset if
  // some is unread, here or among what was taken in.
  void close(bool has_unread_intake = false);

  // Ends both directions now.
  void abort();

  // Whether the peer's adapter has acknowledged every accepted byte: success, an error if some may
  // be lost, or nothing if a completion is still to tell.
  std::optional<Status> confirm_delivery();

  // A keep-alive, as rsockets sends it. The stream fails unless the peer's adapter acknowledges it.
  void probe();

  // Makes sure of a wake-up if the stream has work that it could not do yet.
  void settle() {
    if (has_unfinished_work() && !wakeup_.is_watching() && !waits_for_look()) watch();
  }

  // Whether the stream is healthy, and has nothing to settle.
  [[nodiscard, gnu::always_inline]] bool is_calm() const {
    return link_ == Link::kUp && status_ && !has_unfinished_work();
  }

  // Makes sure of a wake-up for whatever happens next.
  void watch();

  void on_wakeup();

  // See Burst.
  [[nodiscard]] bool expects_look() const { return burst_.expects_look(); }
  void on_look();

  // `device_error` is for a queue pair that may never complete another request.
  void on_disconnected(Status device_error = {});

  [[nodiscard]] std::size_t receive_ring_bytes() const { return receive_ring_.size(); }
  [[nodiscard]] std::size_t unread() const {
    return writes_through() ? shared_->reader.unread() : receive_ring_.unread();
  }
  [[nodiscard]] std::uint32_t unsent() const { return send_ring_.used(); }
  [[nodiscard]] std::uint64_t bytes_sent() const { return counters_->bytes_sent; }
  [[nodiscard]] std::uint32_t send_ring_position() const { return send_ring_.position(); }
  [[nodiscard]] std::uint32_t held() const { return send_ring_.held(); }
  [[nodiscard]] bool holds_bytes() const { return send_ring_.held() != 0; }
  [[nodiscard]] int credit() const { return send_credit_.available(); }
  [[nodiscard]] bool is_input_full() const {
    return writes_through() ? shared_->reader.is_full() : receive_ring_.is_full();
  }
  [[nodiscard]] bool input_ended() const { return ending_.input_ended(); }
  [[nodiscard]] bool output_ended() const { return ending_.output_ended(); }

  // Whether send() would take a worthwhile amount, or fail at once.
  [[nodiscard]] bool is_writable() const;

  // The first cause of failure. Bytes that arrived before it can still be read.
  [[nodiscard]] Status status() const { return status_; }

  // Whether the peer has had its last message, or can have no more.
  [[nodiscard]] bool is_finished() const;

  [[nodiscard]] bool is_link_up() const { return link_ == Link::kUp; }
  [[nodiscard]] bool wants_disconnect() const {
    return link_ == Link::kBroken || (!status_ && link_ == Link::kUp && is_finished());
  }

 private:
  enum class Link : std::uint8_t {
    kStarting,
    kUp,
    kBroken,  // A request failed, but receives that succeeded may not have been polled yet.
    kDown,
  };

  void meter(std::size_t bytes) {
    if (meter_ != nullptr) meter_->copied(bytes);
  }
  [[nodiscard]] bool is_update_due() const;
  [[nodiscard]] bool is_return_due() const;
  [[nodiscard]] bool is_ending() const;
  [[nodiscard]] bool has_unfinished_work() const;

  // Output.
  [[nodiscard]] Status check_output() const;
  [[gnu::noinline]] Status cut_short(Source& source);
  [[gnu::cold, gnu::noinline]] Status send_into_void(Source& source);
  [[nodiscard]] std::uint32_t gather_bytes() const;
  [[nodiscard]] bool is_wakeup_promised() const;
  void start_gathering();
  [[nodiscard]] bool has_data_slots() const;
  [[nodiscard]] bool can_post_data() const;
  [[nodiscard]] bool can_send_inline(std::size_t bytes) const;
  [[nodiscard]] bool waits_for_look() const;
  template <typename Data>
  void send_inline(std::size_t bytes, Data data, bool wants_signal);
  void send_through_ring(Source& source, bool wants_signal);
  void hold(Source& source, std::size_t most_bytes);
  [[gnu::noinline]] void flush(bool wants_signal = false);
  void add_update(Poster& poster);
  [[gnu::cold, gnu::noinline]] void add_return(Poster& poster);
  template <typename Add>
  void post_held_run(std::uint32_t most_bytes, Add add);
  template <typename Data>
  void add_data(Poster& poster, std::uint32_t bytes, Data data, bool wants_signal);
  template <typename Add>
  void post(Add add);
  void post_empty_signalled_write();
  void add_what_is_due(Poster& poster, bool wants_signal);

  // Input.
  template <typename AnySink>
  void receive_into(AnySink& sink);
  void exchange();
  void reap();
  void on_request_completed(const transport::Completion& completion);
  void on_receive_completed(const transport::Completion& completion);
  Status on_message(Message message, std::uint32_t written_bytes);
  [[gnu::noinline]] Status on_update(std::uint32_t value, std::uint32_t written_bytes);
  [[gnu::cold, gnu::noinline]] Status on_iomap(std::uint32_t value);
  [[gnu::cold, gnu::noinline]] Status on_recall(std::uint32_t room);
  [[gnu::cold, gnu::noinline]] Status on_return(std::uint32_t value);
  [[nodiscard]] bool peer_is_done_writing() const;
  void restart_receive_ring();
  [[gnu::cold, gnu::noinline]] void on_control(Control control);

  // Writing through.
  [[gnu::noinline]] Status write_through(Source& source);
  [[nodiscard]] bool find_room(std::size_t wanted);
  [[gnu::noinline]] void read_through(Sink& sink);
  [[gnu::noinline]] void take_cursors();
  [[gnu::noinline]] void wake_peer();
  void wake_reader() {
    if (!shared_->writer.owes_wakeup()) return;
    shared_->writer.note_wakeup();
    wake_peer();
  }
  [[nodiscard]] bool has_peer_left_bytes();

  void arm();
  [[gnu::noinline]] void repost();
  [[gnu::cold, gnu::noinline]] void fail(Error error);
  [[gnu::cold, gnu::noinline]] void reset(Error error);
  [[gnu::cold, gnu::noinline]] void break_link(Error error);
  [[gnu::cold, gnu::noinline]] void break_device(Error error);

  transport::WorkQueues* queues_;
  transport::Completions* completions_;
  Counters* counters_;
  CopyMeter* meter_;
  Framing framing_;
  std::uint32_t inline_data_bytes_;
  std::uint16_t first_sequence_;
  Entry table_;
  Entry shared_region_;
  SharedRings* shared_ = nullptr;

  SendRing send_ring_;
  SendQueue send_queue_;
  SendCredit send_credit_;
  PeerBuffers peer_buffers_;
  PeerMappings peer_mappings_;
  Entry peer_first_buffer_;
  std::uint32_t room_in_recall_ = 0;  // As the peer's recall gave it, until that is answered.
  bool peer_answers_recalls_ = false;

  ReceiveRing receive_ring_;
  ReceiveSupply* receive_supply_;
  ReceiveQueue receive_queue_;
  ReceiveCredit receive_credit_;
  PeerTable peer_table_;

  Wakeup wakeup_;
  Burst burst_;
  Ending ending_;
  Link link_ = Link::kStarting;
  Status status_;
  Status link_error_;  // Becomes the status, unless the stream turns out to have ended in order.

  // Numbers in the send queue.
  std::uint64_t last_data_ = 0;
  std::uint64_t last_control_ = 0;
  std::uint64_t last_acknowledged_ = 0;

  std::uint32_t unsignalled_bytes_ = 0;  // Of the send ring.
  bool is_stalled_ = false;
  bool has_used_spare_ = false;
  bool has_dropped_bytes_ = false;
  bool acknowledgements_ended_ = false;
};

inline bool Stream::try_to_gather(std::span<const std::byte> data) {
  if (!burst_.is_gathering() || !send_ring_.can_append(data.size())) return false;
  burst_.gathered();
  counters_->bytes_sent += data.size();
  send_ring_.append(data);
  meter(data.size());
  return true;
}

inline bool Stream::try_to_read(std::span<std::byte> room) {
  const std::span<const std::byte> run = receive_ring_.readable();
  if (room.empty() || room.size() > run.size() || holds_bytes() ||
      receive_ring_.would_drain(room.size())) {
    return false;
  }
  receive_ring_.consume(room.size());
  burst_.end();
  counters_->bytes_received += room.size();
  std::memcpy(room.data(), run.data(), room.size());
  meter(room.size());
  return true;
}

inline bool Stream::try_to_write_through(std::span<const std::byte> data) {
  const std::span<std::byte> run = shared_->writer.writable();
  if (data.empty() || data.size() > run.size() || !status_ || ending_.output_ended() ||
      ending_.peer_has_left()) {
    return false;
  }
  counters_->bytes_sent += data.size();
  std::memcpy(run.data(), data.data(), data.size());
  shared_->writer.commit(data.size());
  wake_reader();
  return true;
}

inline std::size_t Stream::try_to_read_through(std::span<std::byte> room) {
  RingReader& reader = shared_->reader;
  // If the cursor is bad, receive() finds that too.
  if (reader.unread() < room.size() && (!status_ || input_ended() || !reader.refresh())) return 0;
  const std::span<const std::byte> run = reader.readable();
  const std::size_t bytes = std::min(room.size(), reader.unread());
  if (bytes == 0 || bytes > run.size()) return 0;
  counters_->bytes_received += bytes;
  std::memcpy(room.data(), run.data(), bytes);
  if (reader.consume(bytes)) wake_peer();
  return bytes;
}

inline bool Stream::is_update_due() const {
  const bool owes_credit = receive_credit_.is_update_due();
  // A Weir that has sent its last byte still needs credit for its recalls.
  return (owes_credit || receive_ring_.can_advertise()) && status_ && !ending_.is_over() &&
         (!ending_.input_ended() || (owes_credit && peer_answers_recalls_));
}

inline bool Stream::is_return_due() const {
  return room_in_recall_ != 0 && status_ && !ending_.is_over() && !ending_.has_sent_shutdown();
}

[[gnu::always_inline]] inline bool Stream::has_unfinished_work() const {
  const bool has_work =
      holds_bytes() || is_update_due() || is_return_due() || (output_ended() && is_ending());
  return has_work && link_ == Link::kUp;
}

// The exhaustive check saves and restores streams as bytes.
static_assert(std::is_trivially_copyable_v<Stream>);

}  // namespace weir::protocol
