// One end of the connection: the real Stream, driven as the socket layer drives it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/protocol/stream.h"
#include "props/exhaustive/adapter.h"
#include "props/exhaustive/bounds.h"
#include "props/exhaustive/choices.h"
#include "props/exhaustive/memory.h"

namespace weir::props::exhaustive {

// Something that a program or the progress task does while it holds the connection's lock. The
// program may stay away for good after any of them.
struct Action {
  enum class Kind : std::uint8_t {
    kStart,
    kSend,
    kReceive,
    kSleep,  // What any blocked call or poll does before it sleeps.
    kDrain,
    kShutDown,
    kClose,
    kAbort,
    kRecall,
    kCompletionEvent,
    kLook,
    kDisconnectEvent,
  };

  Kind kind{};
  std::uint8_t bytes = 0;

  [[nodiscard]] std::string describe() const;
};

struct Program {
  std::uint8_t accepted = 0;
  std::uint8_t received = 0;
  std::uint8_t recalls = 0;
  bool has_started = false;
  bool is_asleep = false;  // Until the next event. Other threads may go on calling meanwhile.
  bool has_shut_down = false;
  bool has_closed = false;
  bool has_aborted = false;
};

struct EndState {
  std::optional<protocol::Stream> stream;  // Until the connection is released.
  Memory memory{};
  Queues queues;
  Program program;
};

// The place where the states of one end are run.
struct Place {
  Place(const Bounds& bounds, std::size_t side)
      : regions(state.memory, bounds, bounds.ends[side]) {}

  EndState state;
  Regions regions;
};

class End {
 public:
  End(const Bounds& bounds, std::size_t side, std::array<Place, 2>& places);
  End(const End&) = delete;
  End& operator=(const End&) = delete;

  protocol::Greeting open();
  void meet(const protocol::Greeting& peer) { state_.stream->meet(peer); }

  [[nodiscard]] std::vector<Action> possible_actions(const EndState& state,
                                                     const Wire& input) const;

  // Runs the action in the next of the ways in which the adapter can answer it. Throws Violation.
  void run(const EndState& state, const Wire& input, Action action);
  bool has_another_way() { return choices_.advance(); }

  // What the last run left.
  [[nodiscard]] const EndState& state() const { return state_; }
  [[nodiscard]] const Adapter& adapter() const { return adapter_; }
  [[nodiscard]] const protocol::Counters& counters() const { return counters_; }

 private:
  void perform(Action action);
  bool take_short_cut(Action action);
  void send(std::size_t bytes);
  void receive(std::size_t bytes);
  void check_received(std::span<const std::byte> bytes);
  void drain();
  void disconnect();
  void settle();

  const Bounds& bounds_;
  const EndBounds& own_;
  EndState& state_;
  const Regions& regions_;
  Choices choices_;
  Adapter adapter_;
  protocol::Counters counters_;
};

}  // namespace weir::props::exhaustive
