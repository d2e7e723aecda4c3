#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/bypass/link.h"
#include "core/bypass/pieces.h"
#include "core/bypass/tcp.h"
#include "core/protocol/input_switch.h"
#include "core/protocol/output_switch.h"
#include "core/transport/runtime.h"
#include "weir/result.h"

namespace weir::bypass {

using transport::Duration;
using transport::Time;

struct Tuning {
  // How long a send waits for room in the ring before it turns to TCP's buffers: a few wake-ups.
  Duration stall = std::chrono::microseconds(200);

  // The same once TCP has been full too. The reader then sets the pace on either path, and may
  // first have megabytes to read from TCP.
  Duration backlog_stall = std::chrono::milliseconds(100);

  // How long a sender has to answer a recall that has landed.
  Duration answer = std::chrono::seconds(2);

  // How stale the news of TCP may be for a read that finds nothing, while a turn is open.
  Duration tcp_interval = std::chrono::microseconds(100);
};

// Where unread bytes go when their link is closed.
class Leftovers {
 public:
  virtual ~Leftovers() = default;

  // It is called once, and fails if there is no memory.
  virtual Result<std::span<std::byte>> make_room(std::size_t bytes) = 0;
  [[nodiscard]] virtual std::span<const std::byte> bytes() const = 0;
};

// One end of a TCP connection and the link beside it, as one stream. It drives the two switches and
// does their owner's duties. No call waits, and calls must not overlap.
//
//   open ── depart() ──► departing ──► is_over() ── release_link() ──► leftovers ──► is_finished()
//
// The peer's departure, or the loss of the link, leads to is_over() too.
class Bypass {
 public:
  // All that changes. It has no pointer, so every process that holds the socket can share it, each
  // with a Bypass of its own.
  class State {
   public:
    explicit State(const Link& link) : input(link.window()), medium(link.medium()) {}

   private:
    friend class Bypass;
    enum class Fin : std::uint8_t { kNotAsked, kDue, kSent };

    protocol::InputSwitch input;
    protocol::OutputSwitch output;
    SenderNotice heard;

    Tcp::Sample tcp;  // Less what has been read since.
    Time sampled_at{};
    bool is_sample_stale = true;
    std::uint64_t tcp_read = 0;  // An offset, as of the last grant and the reads since.

    std::uint64_t received = 0;  // By either path.
    std::uint64_t ring_read = 0;
    std::uint64_t leftovers_start = 0;  // The ring_read at which the link was released.
    std::uint64_t refusals = 0;

    Time full_since = transport::kNever;  // While the ring takes nothing.
    Time backlog_until{};                 // See Tuning::backlog_stall.
    Time leave_by = transport::kNever;

    Medium medium;
    Fin fin = Fin::kNotAsked;
    bool has_link = true;
    bool is_link_lost = false;
    bool has_retirement_landed = false;
    bool is_input_shut = false;
    bool is_closed = false;
    bool has_leisure = false;
    bool takes_detour = false;
    bool resets_on_close = false;
    bool was_reset = false;
  };

  enum class Sent : std::uint8_t {
    kAll,
    kRetry,    // Within moments, even if the socket does not block: TCP would take more.
    kBlocked,  // Until it is writable.
  };

  struct Query {
    bool wants_input = true;
    bool wants_output = true;
    bool will_sleep = false;    // The link must wake its watchers when the answer changes.
    bool has_tcp_news = false;  // The kernel has reported an event of the TCP socket.
  };

  struct Readiness {
    bool is_readable;
    bool is_writable;
    bool has_fin;
    bool has_failed;
    bool is_closed;
    bool reads_tcp;  // The next bytes may come by TCP, with no news on the link.
    bool writes_tcp;
    std::uint64_t arrived;   // It changes just when there is more to read.
    std::uint64_t refusals;  // It counts the times that the output was found full.
  };

  // `link` is null in a process that cannot reach it. There only the next three may be called
  // until has_link() is false.
  Bypass(State& state, Tcp& tcp, Leftovers& leftovers, Link* link, transport::Runtime& runtime,
         const Tuning& tuning)
      : state_(state),
        tcp_(tcp),
        leftovers_(leftovers),
        link_(link),
        runtime_(runtime),
        tuning_(tuning) {}

  [[nodiscard]] bool has_link() const { return state_.has_link; }
  [[nodiscard]] Medium medium() const { return state_.medium; }

  // Resets the connection, and gives up the link and the leftovers.
  void abort();

  // These move what they can, and advance `pieces`. They fail as TCP does: a send perhaps after it
  // has moved some bytes, the others only if they have not. Receiving none is the end of the input.
  Result<Sent> send(Pieces& pieces);
  Status receive(Pieces& pieces);
  Status peek(Pieces& pieces);

  Readiness poll(const Query& query);
  [[nodiscard]] std::size_t unread();

  // The FIN follows once all has landed. The caller tells the kernel of a shut input.
  void shut_output();
  void shut_input();

  // For a timer, and for a wake-up that no call is waiting for. It does what a kernel would do
  // while the program is away. Returns whether readiness may have changed.
  bool tend(const Query& query);

  // The next send goes by TCP, behind the end of the turn.
  void take_detour();

  // Both directions go back to TCP for good, and lose nothing. Call tend() until is_over().
  void depart();

  // The same for a bypass that is only idle. It waits for a stopped sender for as long as that
  // takes, where depart() leaves without the bytes that it may be about to post.
  void depart_at_leisure();

  // The same for the socket's last close, after which nobody will read. If bytes are unread, the
  // close will be a reset, as for TCP.
  void close();

  // Whether the kernel may close the socket, or take all of its output, with no loss.
  [[nodiscard]] bool is_over() const;
  [[nodiscard]] bool is_waiting_for_peer() const;

  // Once it is over. Unread bytes move to the leftovers, and the link may be destroyed.
  void release_link();

  // Bytes that only this can deliver.
  [[nodiscard]] std::uint64_t unread_in_ring() const { return state_.input.unread_in_ring(); }

  // Whether the kernel alone can serve the socket from now on.
  [[nodiscard]] bool is_finished() const;

  // What took the link.
  [[nodiscard]] std::uint64_t bytes_sent() const { return state_.output.notice().sent; }
  [[nodiscard]] std::uint64_t bytes_received() const { return state_.ring_read; }

 private:
  // In the order of the stream.
  struct Unread {
    std::size_t tcp = 0;
    std::size_t ring = 0;
    std::size_t later_tcp = 0;
  };

  void send_by_link(Pieces& pieces);
  Result<Sent> send_by_tcp(Pieces& pieces);
  [[nodiscard]] bool has_backlog(Time now) const { return now < state_.backlog_until; }
  bool has_stalled(Time now);
  void come_back();
  bool is_writable();

  void read_ring(Pieces& pieces, std::uint64_t most);
  Status read_tcp(Pieces& pieces, std::size_t most);
  std::span<const std::byte> ring_at(std::uint64_t position);
  [[nodiscard]] Unread count_unread() const;
  [[nodiscard]] bool is_turn_open() const;
  bool grant();

  void take_output_news();
  void take_input_news();
  void take_news(bool samples_tcp);
  void heed_tcp();
  void lose_link();
  void leave_link(bool has_leisure);
  void settle();
  void keep_loss_visible();

  State& state_;
  Tcp& tcp_;
  Leftovers& leftovers_;
  Link* const link_;
  transport::Runtime& runtime_;
  const Tuning tuning_;
};

}  // namespace weir::bypass
