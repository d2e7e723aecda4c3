#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>

#include "core/protocol/stream.h"
#include "core/socket/endpoint.h"
#include "core/socket/gauges.h"
#include "core/socket/progress.h"
#include "core/socket/pulse.h"
#include "core/socket/stream_memory.h"
#include "weir/socket.h"

namespace weir::sockets {

class ListeningPort;

// A Stream with its queue pair, memory and lock: what a Socket refers to. It outlives the Socket
// for as long as accepted bytes are on their way.
class Connection final : public Endpoint,
                         private protocol::CopyMeter,
                         public std::enable_shared_from_this<Connection> {
 public:
  // A closed connection is reset when it has delivered nothing for this long.
  static constexpr Duration kOrphanPatience = std::chrono::seconds(120);

  // How calls wait.
  struct Patience {
    bool nonblocking = false;
    Duration send = kForever;
    Duration receive = kForever;
  };

  // What is on its way through this end.
  struct Backlog {
    std::size_t unread = 0;
    std::size_t unsent = 0;     // Accepted, and still in the send ring.
    std::uint64_t arrived = 0;  // In all. It changes just when there is something new to read.
    int credit = 0;
    bool is_input_full = false;  // Nothing more can arrive until some is read.
  };

  struct SetUp {
    bool is_under_way = false;
    Status outcome;

    // From a Weir listener that refused a connector which follows referrals: the port to try
    // instead, or zero if it is full.
    std::optional<std::uint16_t> referral;
  };

  // Set-up, events, timers, and the end.

  static Result<std::shared_ptr<Connection>> connect(Progress& progress, const Address& peer,
                                                     const Settings& settings,
                                                     const Address& local = {});

  // Accepts a request. Unless that fails at once, `port` hears the outcome.
  static Status accept(Progress& progress, std::unique_ptr<transport::QueuePair> request,
                       const protocol::Greeting& peer, const Settings& settings,
                       std::shared_ptr<ListeningPort> port);

  Connection(Progress& progress, std::unique_ptr<transport::QueuePair> queue_pair,
             const Address& peer, const Settings& settings);

  [[nodiscard]] transport::EndpointId id() const { return id_; }

  void on_event(transport::Event& event) override;
  void on_deadline() override;
  bool on_look() override;
  void close() override;
  void abort() override;
  void drop() override;

  // connection_calls.cc: what a program calls, as Socket describes it.

  Status wait_until_connected(Duration timeout);
  Result<std::size_t> send(ConstBytes data, Flags flags);
  Result<std::size_t> send(std::span<const ConstBytes> pieces, Flags flags);
  Result<std::size_t> receive(Bytes room, Flags flags);
  Result<std::size_t> receive(std::span<const Bytes> pieces, Flags flags);
  Status shutdown(Shutdown how);
  Status drain(Flags flags = {});
  Status status();
  Readiness readiness(bool will_sleep) override;

  [[nodiscard]] SetUp set_up() const;

  // As of the last call or wake-up.
  [[nodiscard]] Backlog backlog() const;

  // Keeps `gauges` current until it is called with others, or with null.
  void report_to(Gauges* gauges);

  // Probes the peer's adapter at this interval, or for kForever no longer.
  void keep_alive(Duration interval);

  // riomap, riounmap and riowrite. `memory` is the peer's to write until unmap() or close().
  Status map(Bytes memory, std::uint64_t offset);
  Status unmap(Bytes memory);
  Result<std::size_t> write_mapped(ConstBytes data, std::uint64_t offset, Flags flags);

  template <typename Value>
  void set(Value Patience::*field, Value value) {
    const Lock lock = locked();
    patience_.*field = value;
  }

  [[nodiscard]] Address local_address() const;
  [[nodiscard]] Address peer_address() const { return peer_address_; }
  [[nodiscard]] Options options() const;
  [[nodiscard]] Statistics statistics() const;

 private:
  enum class State : std::uint8_t {
    kResolving,
    kConnecting,
    kAccepting,
    kOpen,     // Even if the stream has failed: it may have bytes to be read.
    kClosing,  // The program has let go.
    kResetting,
    kGone,  // It holds no resource, and `error_` says why.
  };

  struct Input {
    std::uint64_t arrived;
    bool has_ended;
  };

  [[nodiscard]] bool is_being_set_up() const { return state_ < State::kOpen; }

  // These two need the stream.
  [[nodiscard]] std::uint64_t arrived() const {
    return counters_.bytes_received + stream_->unread();
  }
  [[nodiscard]] bool has_input_ended() const {
    return stream_->input_ended() || input_is_shut_ || !stream_->status();
  }

  void copied(std::size_t bytes) override { runtime_.charge(bytes); }

  Result<protocol::Greeting> open_stream();
  Status advance_set_up(const transport::Event& event);
  void on_stream_event(const transport::Event& event);
  void probe();
  void on_time_out();
  void disconnect(Status device_error = {});
  void tend_link();
  void refuse_late_input();
  void wake_for_reaped_input();
  void settle();
  void settle_in_full();
  void publish() const;
  void set_deadline(Duration from_now);
  void schedule();
  void start_reset(Duration patience);
  void release(Error reason);

  [[nodiscard]] Duration timeout_for(Duration timeout, Flags flags) const;

  template <typename Step>
  Result<std::size_t> transmit(Lock lock, std::span<const ConstBytes> pieces, Flags flags,
                               Step step);
  Result<std::size_t> send_and_unlock(ConstBytes data, Flags flags);
  Result<std::size_t> receive_and_unlock(Bytes room, Flags flags);
  Result<std::size_t> send_in_full(Lock lock, std::span<const ConstBytes> pieces, Flags flags);
  Result<std::size_t> receive_in_full(Lock lock, std::span<const Bytes> pieces, Flags flags,
                                      std::size_t done = 0);
  Result<std::size_t> moved(std::size_t bytes, Status status);

  // Calls `attempt` on the open stream until that returns a Status, or time runs out. It ends by
  // releasing the lock.
  template <typename Attempt>
  Status persist(Lock& lock, Duration timeout, const char* reason, Attempt attempt);
  template <typename Attempt>
  std::optional<Status> try_once(Attempt& attempt);
  template <typename Attempt>
  Status wait_and_retry(Lock& lock, Duration timeout, const char* reason, Attempt& attempt);

  Progress& progress_;
  transport::Runtime& runtime_;
  const transport::EndpointId id_;
  const Address peer_address_;

  State state_ = State::kResolving;
  Status error_;
  std::optional<std::uint16_t> referral_;
  Address local_address_;
  Settings settings_;
  Patience patience_;
  Gauges* gauges_ = nullptr;
  bool input_is_shut_ = false;
  std::optional<std::uint64_t> input_limit_;  // What had arrived when both directions were shut.
  std::optional<Input> watched_;              // What the watchers saw, until they are woken.
  bool is_shrink_scheduled_ = false;
  transport::Time deadline_ = transport::kNever;
  transport::Time next_probe_ = transport::kNever;
  Duration probe_interval_ = kForever;
  std::unique_ptr<Directory::Line> line_;
  std::uint32_t unsent_at_last_deadline_ = 0;
  std::shared_ptr<ListeningPort> port_;  // While accepting.

  Pulse pulse_;

  // Destroyed from the last up.
  std::unique_ptr<transport::QueuePair> queue_pair_;
  StreamMemory memory_;
  protocol::Counters counters_;
  std::optional<protocol::Stream> stream_;
};

// Most sends and receives of a burst end here, so this much is inline.

inline Result<std::size_t> Connection::send(ConstBytes data, Flags flags) {
  mutex().lock();
  if (state_ != State::kOpen || !stream_->try_to_gather(data)) return send_and_unlock(data, flags);
  pulse_.beat(static_cast<std::uint32_t>(counters_.bytes_sent), stream_->send_ring_position());
  mutex().unlock();  // The gauges catch up when these bytes are posted.
  return data.size();
}

inline Result<std::size_t> Connection::receive(Bytes room, Flags flags) {
  mutex().lock();
  if (state_ != State::kOpen || flags.peek || !stream_->try_to_read(room)) {
    return receive_and_unlock(room, flags);
  }
  if (gauges_ != nullptr) gauges_->set_input(counters_.bytes_received, stream_->unread());
  mutex().unlock();
  return room.size();
}

// As for TCP, bytes that were moved count for more than the error behind them.
inline Result<std::size_t> Connection::moved(std::size_t bytes, Status status) {
  if (bytes == 0) runtime_.charge(0);
  if (bytes != 0 || status) return bytes;
  return status.error();
}

inline void Connection::publish() const {
  gauges_->set_output(counters_.bytes_sent, stream_->unsent());
  gauges_->set_input(counters_.bytes_received, stream_->unread());
  gauges_->set_credit(stream_->credit(), counters_.credit_stalls);
}

// Comes before the stream is left alone.
[[gnu::always_inline]] inline void Connection::settle() {
  const bool is_calm = state_ == State::kOpen && stream_->is_calm() && !watched_ && !input_limit_ &&
                       (is_shrink_scheduled_ || !memory_.rings().can_shrink(*stream_));
  if (!is_calm) return settle_in_full();
  if (gauges_ != nullptr) publish();
}

}  // namespace weir::sockets
