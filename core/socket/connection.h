#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "core/protocol/handshake.h"
#include "core/protocol/stream.h"
#include "core/socket/burst_clock.h"
#include "core/socket/endpoint.h"
#include "core/socket/intake.h"
#include "core/socket/progress.h"
#include "core/socket/pulse.h"
#include "core/socket/spin.h"
#include "core/socket/stream_resources.h"
#include "core/transport/gauges.h"
#include "weir/socket.h"

namespace weir::sockets {

class ListeningPort;

// A Stream with its lock, timers and resources: what a Socket refers to. It outlives the Socket for
// as long as accepted bytes are on their way. No call waits: one that can do nothing yet fails with
// kWouldBlock, and blocking.h builds on that.
class Connection final : public Endpoint,
                         public QueueMember,
                         private protocol::CopyMeter,
                         public std::enable_shared_from_this<Connection> {
 public:
  // A closed connection is reset when its peer has taken nothing for this long.
  static constexpr Duration kOrphanPatience = std::chrono::seconds(120);

  // How long a reset has to leave when nobody waits for the peer to wake up to it.
  static constexpr Duration kResetTime = std::chrono::seconds(1);

  // How long iWARP's TCP has to deliver the last bytes and close.
  static constexpr Duration kOrderlyCloseTime = std::chrono::seconds(30);

  // How the calls of blocking.h wait.
  struct Patience {
    std::atomic<bool> nonblocking = false;
    std::atomic<Duration> send = kForever;
    std::atomic<Duration> receive = kForever;
  };

  // What is on its way through this end.
  struct Backlog {
    std::size_t unread = 0;
    std::size_t unsent = 0;     // Accepted, and still in the send ring.
    std::uint64_t arrived = 0;  // In all. It changes just when there is something new to read.
    int credit = 0;
    bool is_input_full = false;  // Nothing more can arrive until some is read.
    bool has_input_ended = false;
  };

  struct SetUp {
    bool is_under_way = false;
    Status outcome;
  };

  static Result<std::shared_ptr<Connection>> connect(Progress& progress, const Address& peer,
                                                     const Settings& settings,
                                                     const Address& local = {});

  // Accepts the request in `event`. Unless that fails at once, `port` hears the outcome.
  static Status accept(Progress& progress, transport::Event& event, const protocol::Greeting& peer,
                       const Settings& settings, std::shared_ptr<ListeningPort> port);

  Connection(Progress& progress, std::size_t transport,
             std::unique_ptr<transport::QueuePair> queue_pair, const Address& peer,
             const Settings& settings, const protocol::Handshake& handshake);

  [[nodiscard]] std::span<const EventKey> keys() const { return {&key_, 1}; }

  void on_event(transport::Event& event) override;
  void on_wakeup() override;
  void on_tick(transport::Time now, bool has_polled) override;

  void close() override;
  void abort();
  void drop() override;

  // These move as much as they can, behind the first `skip` bytes of their buffers, and say how
  // much that was. Receiving none means that the input has ended.
  Result<std::size_t> send(ConstBytes data);
  Result<std::size_t> send(std::span<const ConstBytes> pieces, std::size_t skip = 0);
  Result<std::size_t> receive(Bytes room);
  Result<std::size_t> receive(std::span<const Bytes> pieces, std::size_t skip = 0);
  Result<std::size_t> peek(std::span<const Bytes> pieces);

  Status shutdown(Shutdown how);
  Status confirm_delivery();  // As Socket::drain().
  Status status();
  Readiness readiness(bool will_sleep) override;
  SpinAccount* begin_wait() override;

  // Makes sure that the watchers are woken for whatever happens next.
  void watch();

  [[nodiscard]] SetUp set_up() const;

  // As of the last call or wake-up.
  [[nodiscard]] Backlog backlog() const;

  // Keeps `gauges` current until it is called with others, or with null.
  void report_to(transport::Gauges* gauges);

  // Probes the peer's adapter at this interval, or for kForever no longer.
  void keep_alive(Duration interval);

  // riomap, riounmap and riowrite. `memory` is the peer's to write until unmap() or close(). The
  // peer learns of it when the slot that map() returns is announced.
  Result<std::uint32_t> map(Bytes memory);
  Status announce(std::uint32_t slot, std::uint64_t offset);
  Status unmap(Bytes memory);
  Result<std::size_t> write_mapped(ConstBytes data, std::uint64_t offset);

  [[nodiscard]] Patience& patience() { return patience_; }
  [[nodiscard]] transport::Runtime& runtime() const { return runtime_; }
  [[nodiscard]] Waiter& waiter() const { return progress_.waiter(); }
  [[nodiscard]] bool is_local() const { return is_local_; }  // Shared memory carries it.
  [[nodiscard]] Address local_address() const;
  [[nodiscard]] Address peer_address() const { return peer_address_; }
  [[nodiscard]] Options options() const;
  [[nodiscard]] Statistics statistics() const;

 private:
  struct Input {
    std::uint64_t arrived;
    bool has_ended;
  };

  // Even if the stream has failed: it may have bytes to be read.
  struct Open {
    explicit Open(Connection& connection);

    [[nodiscard]] bool reads_from_ring() const { return intake.size() == 0 && !shrink_awaits_read; }

    std::optional<Input> watched;              // What the watchers saw, until they are woken.
    std::optional<std::uint64_t> input_limit;  // What had arrived when both directions were shut.
    bool input_is_shut = false;
    Intake intake;
    transport::Time last_tick = transport::Time::min();
    BurstClock burst_clock;
    Duration probe_interval = kForever;
    bool shrink_awaits_read = false;  // The ring has bytes for which the intake had no room.
    Timer look;
    Timer probe;
    Timer shrink;
  };

  struct SettingUp {
    explicit SettingUp(const protocol::Handshake& handshake) : handshake(handshake) {}

    protocol::Handshake handshake;
    std::shared_ptr<ListeningPort> port;  // Of an acceptor.
    std::optional<Timer> confirm;         // Once a completion has overtaken the handshake.
  };

  // The program has let go, and the stream still delivers.
  struct Closing {
    explicit Closing(Connection& connection);

    std::uint32_t held;
    std::uint32_t unsent;
    transport::Time last_moved;  // When one of those last fell.
    Timer give_up;
  };

  // The next two wait only for their last words to be heard.
  struct Leaving {
    Leaving(Connection& connection, Duration patience);
    Timer give_up;
  };
  struct Resetting : Leaving {
    using Leaving::Leaving;
  };
  struct Parting : Leaving {  // See QueuePair::start_orderly_close().
    using Leaving::Leaving;
  };

  // It holds no resource.
  struct Gone {
    Error error;
  };

  template <typename State>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<State>(state_);
  }
  [[nodiscard]] Open* if_open() { return std::get_if<Open>(&state_); }
  [[nodiscard]] const Open* if_open() const { return std::get_if<Open>(&state_); }
  [[nodiscard]] Error why_not_open(Error while_setting_up) const;

  // These need the stream.
  [[nodiscard]] std::size_t unread() const {
    return stream_->unread() + (is<Open>() ? if_open()->intake.size() : 0);
  }
  [[nodiscard]] std::uint64_t arrived() const { return counters_.bytes_received + unread(); }
  [[nodiscard]] bool has_input_ended(const Open& open) const {
    return stream_->input_ended() || open.input_is_shut || !stream_->status();
  }

  void copied(std::size_t bytes) override { runtime_.charge(bytes); }

  // Set-up.
  Result<protocol::Greeting> open_stream();
  void advance_set_up(const transport::Event& event, Lock& lock);
  void fail_set_up(const protocol::Handshake::Fail& failure);
  void open(const protocol::Handshake::Open& step);

  // Timers. All but the look are called with the lock held.
  Timer::Action action(void (Connection::*on_timer)());
  std::optional<Duration> on_look(Duration lateness);
  void plan_shrink(Open& open);
  void on_confirm_timer();
  void on_probe_timer();
  void on_shrink_timer();
  void on_orphan_timer();
  void on_leaving_timer();

  // Calls `step` on the open stream, for an outcome or for nothing yet, and then settles.
  template <typename Step>
  Status attempt(Step step);
  template <typename Step>
  Result<std::size_t> transmit(std::span<const ConstBytes> pieces, std::size_t skip, Step step);
  Result<std::size_t> send_and_unlock(ConstBytes data);
  Result<std::size_t> send_locally_and_unlock(ConstBytes data);
  Result<std::size_t> send_in_full(std::span<const ConstBytes> pieces, std::size_t skip);
  Result<std::size_t> receive_and_unlock(Bytes room);
  Result<std::size_t> receive_locally_and_unlock(Bytes room);
  Result<std::size_t> receive_in_full(std::span<const Bytes> pieces, std::size_t skip);
  void read_intake(Open& open, protocol::Sink& sink);
  [[nodiscard]] std::optional<Status> end_of_input(const Open& open) const;

  // What follows each call and event.
  void settle();
  void settle_in_full();
  void refuse_late_input(Open& open);
  void wake_for_reaped_input(Open& open);
  void note_full_buffer() {
    if (stream_->has_full_buffer()) neglect_.on_full_buffer();
  }
  void note_intake(const Open& open);
  void tend_link();
  void note_delivery(Closing& closing);
  void publish() const;

  // The end.
  void disconnect(Status device_error = {});
  void start_reset(Duration patience);
  void release(Error reason);

  Progress& progress_;
  transport::Runtime& runtime_;
  const EventKey key_;
  const bool is_local_;
  const Address peer_address_;
  Address local_address_;
  Settings settings_;
  Patience patience_;
  std::unique_ptr<transport::Directory::Line> line_;
  transport::Gauges* gauges_ = nullptr;

  std::variant<Open, SettingUp, Closing, Resetting, Parting, Gone> state_;
  bool reads_from_ring_ = false;  // It is Open, that reads_from_ring(), and it is not local.
  Neglect neglect_;
  Pulse pulse_;
  SpinAccount spin_account_;

  std::unique_ptr<StreamResources> resources_;  // Until it is gone.
  protocol::Counters counters_;
  std::optional<protocol::Stream> stream_;  // From when the queues are made until it is gone.
};

// Most sends and receives of a burst end here, so this much is inline.

[[gnu::always_inline]] inline Result<std::size_t> Connection::send(ConstBytes data) {
  mutex().lock();
  if (!is<Open>() || !stream_->try_to_gather(data)) {
    return is_local_ ? send_locally_and_unlock(data) : send_and_unlock(data);
  }
  pulse_.beat(static_cast<std::uint32_t>(counters_.bytes_sent), stream_->send_ring_position());
  mutex().unlock();  // The gauges catch up when these bytes are posted.
  return data.size();
}

[[gnu::always_inline]] inline Result<std::size_t> Connection::receive(Bytes room) {
  mutex().lock();
  if (!reads_from_ring_ || !stream_->try_to_read(room)) {
    return is_local_ ? receive_locally_and_unlock(room) : receive_and_unlock(room);
  }
  if (gauges_ != nullptr) gauges_->set_input(counters_.bytes_received, stream_->unread());
  mutex().unlock();
  return room.size();
}

}  // namespace weir::sockets
