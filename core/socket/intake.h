#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "core/protocol/cursor.h"
#include "core/protocol/stream.h"
#include "core/socket/buffer_policy.h"
#include "core/socket/intake_ticker.h"
#include "core/transport/runtime.h"

namespace weir::sockets {

// The ordinary memory that all of a process's intakes may hold, in chunks of one size.
class IntakeBudget {
 public:
  // Of what the process can have. Linux allows TCP about as much.
  static constexpr std::size_t kShareOfMemory = 16;

  IntakeBudget(transport::Runtime& runtime, IntakeTicker& ticker, std::size_t chunk_bytes)
      : runtime_(runtime),
        ticker_(ticker),
        chunk_bytes_(chunk_bytes),
        mutex_(runtime.make_mutex()) {}

  // A member that waits for a chunk. It is visited when one is next given back.
  struct Waiting {
    std::weak_ptr<QueueMember> member;
    std::optional<std::uint64_t>
        listed_at{};  // A count of chunks given back, so it is listed once.
  };

  // Learns the limit, once. Later the process may have changed its root, or have no descriptor
  // left.
  void measure();

  // Null if there is none to be had now.
  std::unique_ptr<transport::Memory> take(Waiting& waiting);
  void give_back(std::unique_ptr<transport::Memory> chunk);

 private:
  transport::Runtime& runtime_;
  IntakeTicker& ticker_;
  const std::size_t chunk_bytes_;

  const std::unique_ptr<transport::Mutex> mutex_;
  std::optional<std::size_t> most_chunks_;
  std::size_t chunks_ = 0;
  std::uint64_t given_back_ = 0;
  std::vector<std::weak_ptr<QueueMember>> waiting_;
};

// Tells a tick, without the connection's lock, of a program that polls but leaves a full buffer
// unread. Any other that polls is left alone: a tick that held its lock could cost it a system
// call.
class Neglect {
 public:
  void on_full_buffer() {
    if (state_.load(std::memory_order_relaxed) != State::kNone) return;
    state_.store(State::kSeen, std::memory_order_relaxed);
  }
  void on_read() { state_.store(State::kNone, std::memory_order_relaxed); }

  // Whether it has gone on since before the last tick.
  bool on_tick() {
    State state = state_.load(std::memory_order_relaxed);
    if (state == State::kSeen) state_.compare_exchange_strong(state, State::kLasting);
    return state == State::kLasting;
  }

 private:
  enum class State : std::uint8_t { kNone, kSeen, kLasting };

  std::atomic<State> state_ = State::kNone;
};

// Bytes that have arrived for a program that is not reading, moved out of the receive ring so that
// the peer can go on. They come before all that is still in the ring.
class Intake {
 public:
  // With a limit of zero it never holds anything.
  Intake(IntakeBudget& budget, IntakeTicker& ticker, std::weak_ptr<QueueMember> member,
         std::size_t most_bytes)
      : budget_(budget), ticker_(ticker), waiting_{std::move(member)}, most_bytes_(most_bytes) {}
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;
  ~Intake();

  [[nodiscard]] std::size_t size() const { return size_; }

  // Whether a full ring will be emptied although the program reads nothing.
  [[nodiscard]] bool has_room() const { return size_ < most_bytes_ && !is_starved_; }

  // What it could still take once the ring had been emptied into it.
  [[nodiscard]] std::size_t room_behind(std::size_t ring_bytes) const {
    return most_bytes_ - std::min(most_bytes_, size_ + ring_bytes);
  }

  // Empties the ring's full buffers if the program, which has read so many bytes in all, is behind.
  void on_tick(protocol::Stream& stream, std::uint64_t bytes_read);

  // Moves all that is unread, if it fits.
  void take_all(protocol::Stream& stream);

  // These return how many bytes they copied.
  std::size_t read(protocol::Sink& sink);
  std::size_t peek(protocol::Sink& sink) const;

 private:
  bool take_some(protocol::Stream& stream);
  void ask_for_tick();

  IntakeBudget& budget_;
  IntakeTicker& ticker_;
  IntakeBudget::Waiting waiting_;
  const std::size_t most_bytes_;

  std::list<std::unique_ptr<transport::Memory>> chunks_;  // None, if it holds nothing.
  std::size_t read_offset_ = 0;                           // In the first chunk.
  std::size_t write_offset_ = 0;                          // In the last.
  std::size_t size_ = 0;                                  // At most most_bytes_.

  std::uint64_t read_at_last_tick_ = 0;
  std::uint64_t arrived_at_last_tick_ = 0;
  bool is_starved_ = false;
  bool has_asked_for_tick_ = false;
};

}  // namespace weir::sockets
