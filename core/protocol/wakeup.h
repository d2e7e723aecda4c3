#pragma once

#include <cstdint>

namespace weir::protocol {

// What is known of the completion queue's next event. Arming promises one only for a completion
// that is added later, so being armed is not enough to sleep on.
class Wakeup {
 public:
  [[nodiscard]] bool is_armed() const { return state_ != State::kUnarmed; }

  // No completion can sit unseen without an event to follow.
  [[nodiscard]] bool is_watching() const { return state_ >= State::kWatching; }

  // An event will come whatever the peer's program does.
  [[nodiscard]] bool is_promised() const { return state_ == State::kPromised; }

  void armed() { state_ = State::kArmed; }

  void polled_empty() {
    if (state_ == State::kArmed) state_ = State::kWatching;
  }

  void posted_signalled() {
    if (is_armed()) state_ = State::kPromised;
  }

  void arrived() { state_ = State::kUnarmed; }

 private:
  enum class State : std::uint8_t { kUnarmed, kArmed, kWatching, kPromised };

  State state_ = State::kUnarmed;
};

}  // namespace weir::protocol
