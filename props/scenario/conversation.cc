#include "props/scenario/conversation.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace weir::props {
namespace {

using Steps = std::vector<Step>;

constexpr std::uint32_t kMaxSendBytes = 65'536;
constexpr std::uint32_t kPacketBytes = 1024;  // About what costs the model as much as a request.

Steps operator+(Steps first, const Steps& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Writes the steps of one direction, with sizes that suit its buffers.
class Direction {
 public:
  Direction(Dice& dice, Family family, const End& from, const End& to)
      : dice_(dice),
        family_(family),
        ring_(from.send_buffer_bytes == 0 ? kMaxSendBytes : from.send_buffer_bytes),
        window_(to.receive_buffer_bytes == 0 ? kMaxSendBytes : to.receive_buffer_bytes),
        inline_(from.inline_bytes),
        grain_(std::clamp(std::min(ring_, window_) / 2, 1U, kPacketBytes)) {}

  Steps sends(std::uint32_t messages) {
    Steps steps;
    const std::uint32_t count = dice_.between(1, 6);
    for (std::uint32_t i = 0; i < count; ++i) {
      steps.push_back(send(messages / count + 1));
      if (dice_.one_in(8)) steps.push_back({.action = Action::kDrain});
      if (dice_.one_in(8)) steps.push_back({.action = Action::kPollOutput});
      if (dice_.one_in(5)) steps.push_back(sleep());
    }
    return steps;
  }

  // Sends until it would block, and then some.
  Steps fill(std::uint32_t messages) {
    Step step = send(messages);
    step.dont_wait = true;
    step.pause_us = dice_.between(1, 4);
    return {step, sleep()};
  }

  Steps receives() {
    Steps steps;
    if (dice_.one_in(family_ == Family::kCredits ? 2 : 4)) steps.push_back(sleep());
    while (dice_.one_in(3) && steps.size() < 4) steps.push_back(receive());
    Step rest{.action = Action::kReceiveToEnd, .bytes = receive_size()};
    rest.pieces = pieces();
    if (dice_.one_in(6)) rest.pause_us = dice_.scale(1, 30);
    return steps + Steps{rest};
  }

  Step send(std::uint32_t messages) {
    Step step{.action = Action::kSend, .bytes = send_size(messages * grain_)};
    step.times = dice_.one_in(5) ? 1 : std::max(1U, messages / (1 + step.bytes / grain_));
    step.pieces = pieces();
    step.vary = dice_.one_in(4);
    // A pause keeps a burst from gathering, so that each send takes a credit.
    if (dice_.one_in(family_ == Family::kCredits ? 2 : 4)) step.pause_us = dice_.scale(1, 16);
    if (dice_.one_in(10)) limit_wait(step);
    sent_ += step.bytes * step.times;
    return step;
  }

  Step receive() {
    Step step{.action = dice_.pick({Action::kReceive, Action::kReceiveAll, Action::kReceiveAll,
                                    Action::kPeek, Action::kPollInput}),
              .bytes = dice_.one_in(4) ? dice_.between(0, 3) : receive_size(),
              .times = dice_.scale(1, 16)};
    step.pieces = pieces();
    if (dice_.one_in(3)) limit_wait(step);
    return step;
  }

  Step sleep() { return {.action = Action::kSleep, .pause_us = dice_.scale(4, 1000)}; }

  // For a few turns of intake, or for about as long as a closed peer waits.
  Step absence() {
    const std::uint32_t pause_us =
        dice_.pick({dice_.scale(2000, 100'000), dice_.scale(100'000, 20'000'000),
                    dice_.between(100'000'000, 140'000'000), 300'000'000U});
    return {.action = Action::kSleep, .pause_us = pause_us};
  }

  void limit_wait(Step& step) {
    step.dont_wait = dice_.one_in(2);
    if (!step.dont_wait) step.timeout_us = dice_.scale(1, 4000);
  }

 private:
  std::uint32_t send_size(std::uint32_t budget) {
    if (family_ == Family::kCredits && !dice_.one_in(4)) return dice_.scale(1, grain_);
    const std::uint32_t to_ring_end = ring_ - sent_ % ring_;
    const std::uint32_t edge =
        dice_.pick({1U, inline_, to_ring_end, to_ring_end, ring_, ring_ / 2, window_ / 2,
                    dice_.scale(1, 2 * ring_), dice_.between(1, ring_), dice_.between(1, 256)});
    const std::uint32_t size = std::max(edge + dice_.between(0, 2), 1U) - 1;
    return std::min({size, 2 * budget, kMaxSendBytes});
  }

  std::uint32_t receive_size() {
    return std::max(dice_.pick({grain_, window_ / 2, window_ + 1, dice_.between(1, window_)}),
                    grain_ / 4 + 1);
  }

  std::uint32_t pieces() { return dice_.one_in(4) ? dice_.between(2, 9) : 1; }

  Dice& dice_;
  Family family_;
  std::uint32_t ring_;
  std::uint32_t window_;
  std::uint32_t inline_;
  std::uint32_t grain_;  // About the bytes of one message.
  std::uint32_t sent_ = 0;
};

class Author {
 public:
  Author(Dice& dice, Family family, std::uint32_t messages, End& first, End& second)
      : dice_(dice),
        messages_(messages),
        first_(first),
        second_(second),
        out_(dice, family, first, second),
        back_(dice, family, second, first) {}

  // Half of its senders go idle for good, so that only Weir can finish their work.
  void one_way() {
    add(first_, out_.sends(messages_));
    if (dice_.one_in(2)) first_.tasks.back().steps.push_back(kShut);
    add(second_, out_.receives());
  }

  void both_ways() {
    messages_ /= 2;
    one_way();
    add(second_, back_.sends(messages_) + Steps{kShut});
    add(first_, back_.receives());
  }

  void fill_then_read() {
    add(first_, out_.fill(messages_ / 2) + Steps{kShut});
    append(first_, back_.receives());
    add(second_, back_.fill(messages_ / 2) + Steps{kShut});
    append(second_, out_.receives());
  }

  void ping_pong() {
    Step step = out_.send(messages_ / 2);
    step = {
        .action = Action::kAsk, .bytes = step.bytes, .times = step.times, .pieces = step.pieces};
    // The reply crosses buffers of other sizes.
    step.bytes = std::min(step.bytes, std::max(back_.send(4).bytes, 1U));
    add(first_, {step});
    step.action = Action::kAnswer;
    add(second_, {step});
  }

  void reply_after_half_close() {
    add(first_, out_.sends(messages_ / 2) + Steps{kShut});
    append(first_, back_.receives());
    add(second_, out_.receives());
    append(second_, back_.sends(messages_ / 2));
  }

  // Credit keeps arriving at an end that waits for input, and none comes.
  void time_out_under_traffic() {
    Step paced = out_.send(4);
    // It stops shortly before the time-out, or goes on well past it.
    paced.times = dice_.pick({10U, 40U});
    paced.pause_us = 200;
    add(first_, {paced, kShut});
    add(first_, {{.action = dice_.pick({Action::kPollInput, Action::kReceive}),
                  .timeout_us = dice_.between(2500, 4000)}});
    add(second_, out_.receives());
  }

  void reader_stays_away() {
    add(first_, out_.sends(messages_));
    add(second_, {out_.absence()});
    if (dice_.one_in(2)) return append(second_, out_.receives());
    first_.ending = dice_.pick({Ending::kIdle, first_.ending});
    second_.ending = dice_.pick({Ending::kIdle, Ending::kClose});  // It never reads.
  }

  // The sender leaves, and minutes may pass before its last byte is read.
  void reader_is_slow() {
    Step all = out_.send(messages_);
    all.dont_wait = true;
    add(first_, {all});
    first_.ending = dice_.pick({Ending::kClose, Ending::kExit});
    const Step slow{.action = Action::kReceiveAll,
                    .bytes = std::clamp(all.bytes * all.times / 8, 1U, kMaxSendBytes),
                    .times = dice_.between(1, 6),
                    .pause_us = dice_.between(1'000'000, 119'000'000)};
    add(second_, Steps{slow} + out_.receives());
  }

  void bursts_after_silence() {
    Steps steps;
    for (std::uint32_t n = dice_.between(1, 4); n != 0; --n) {
      steps.push_back({Action::kSend, dice_.scale(1, 32), dice_.pick({3U, 32U, 33U, 60U})});
      steps.push_back({.action = Action::kSleep, .pause_us = dice_.scale(900, 20'000)});
    }
    add(first_, steps);
    add(second_, out_.receives());
  }

  void anything() {
    for (std::uint32_t n = dice_.between(0, 3); n != 0; --n) add(first_, any_steps(out_, back_));
    for (std::uint32_t n = dice_.between(0, 3); n != 0; --n) add(second_, any_steps(back_, out_));
  }

 private:
  static constexpr Step kShut{.action = Action::kShutOutput};

  static void add(End& end, Steps steps) { end.tasks.push_back({std::move(steps)}); }
  static void append(End& end, const Steps& steps) {
    end.tasks.back().steps = end.tasks.back().steps + steps;
  }

  Steps any_steps(Direction& output, Direction& input) {
    Steps steps;
    for (std::uint32_t n = dice_.between(1, 5); n != 0; --n) {
      const std::uint32_t kind = dice_.between(0, 9);
      if (kind < 4) {
        steps.push_back(output.send(messages_ / 4 + 1));
      } else if (kind < 7) {
        steps.push_back(input.receive());
      } else if (kind < 8) {
        steps.push_back(output.sleep());
      } else {
        steps.push_back({.action = dice_.pick({Action::kPollOutput, Action::kDrain, Action::kDrain,
                                               Action::kShutOutput, Action::kShutInput})});
        if (dice_.one_in(3)) output.limit_wait(steps.back());
      }
    }
    return steps;
  }

  Dice& dice_;
  std::uint32_t messages_;
  End& first_;
  End& second_;
  Direction out_;
  Direction back_;
};

}  // namespace

void draw_conversation(Dice& dice, Family family, std::uint32_t messages, End& first, End& second) {
  using A = Author;
  auto shape = dice.pick({&A::one_way, &A::one_way, &A::both_ways, &A::both_ways, &A::ping_pong,
                          &A::reply_after_half_close, &A::anything});
  if (family == Family::kCredits && dice.one_in(3)) shape = &A::fill_then_read;
  if (family == Family::kLifecycle && dice.one_in(2)) shape = &A::anything;
  if (family == Family::kLifecycle && dice.one_in(10)) shape = &A::time_out_under_traffic;
  if (family == Family::kAbsence && !dice.one_in(6)) {
    shape = dice.pick({&A::reader_stays_away, &A::reader_stays_away, &A::reader_is_slow,
                       &A::bursts_after_silence});
  }
  (Author(dice, family, messages, first, second).*shape)();
}

}  // namespace weir::props
