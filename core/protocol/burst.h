#pragma once

#include <cstdint>
#include <utility>

namespace weir::protocol {

// Small sends in a row, and whether they are being held back to gather into one write.
//
// Held bytes need a wake-up. The first is a completion event. If the burst is still open when that
// comes, the later ones are looks by the clock, which cost the sender nothing. They go on until
// one finds that nothing was gathered since the last.
class Burst {
 public:
  // A header and its body are not yet a burst. They go at once, and cost no wake-up. While looks
  // are under way a wake-up is free, and only the first send goes at once.
  [[nodiscard]] bool is_short() const { return state_ < State::kLong; }

  // A wake-up is promised, and nothing has ended the output.
  [[nodiscard]] bool is_gathering() const { return state_ == State::kGathering; }

  [[nodiscard]] bool expects_look() const { return expects_look_; }

  // So many more sends go at once, however long the burst is.
  void allow_prompt_sends(std::uint8_t count) { prompt_sends_ = count; }
  [[nodiscard]] bool take_prompt_send() {
    if (prompt_sends_ == 0) return false;
    --prompt_sends_;
    return true;
  }

  void lengthen() {
    state_ = state_ == State::kNone && !expects_look_ ? State::kBegun : State::kLong;
  }
  void start_gathering() {
    if (is_gathering()) gathered();  // So headers and bodies alone keep no looks going.
    state_ = State::kGathering;
  }
  void gathered() { has_gathered_ = expects_look_; }
  void end() { state_ = State::kNone; }

  void on_wakeup() { expects_look_ |= is_gathering(); }

  void on_look() {
    expects_look_ = std::exchange(has_gathered_, false);
    if (!expects_look_) end();
  }

 private:
  enum class State : std::uint8_t { kNone, kBegun, kLong, kGathering };

  State state_ = State::kNone;
  std::uint8_t prompt_sends_ = 0;
  bool expects_look_ = false;
  bool has_gathered_ = false;  // Since the last look was asked for.
};

}  // namespace weir::protocol
