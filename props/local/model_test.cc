// A stream that writes through, beside a reference that only counts bytes.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "props/local/pair.h"
#include "props/pattern/pattern.h"
#include "props/property.h"
#include "props/scenario/dice.h"

namespace weir::props::local {
namespace {

using protocol::Cursors;

enum Action : std::uint8_t {
  kSend,
  kSendVector,
  kReceive,
  kPeek,
  kWatch,
  kListen,
  kShrink,
  kShutDown,
  kClose,
  kAbort,
  kDie,
  kRefuseMemory,
};

struct Step {
  Action action;
  std::size_t side;
  std::uint32_t bytes;
};

std::ostream& operator<<(std::ostream& out, const Step& step) {
  constexpr std::array kNames{"send",  "send vector", "receive", "peek",
                              "watch", "listen",      "shrink",  "shut down",
                              "close", "abort",       "die",     "refuse memory"};
  return out << step.side << ": " << kNames[step.action] << " " << step.bytes;
}

// What the reference knows of one end.
struct Side {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  bool is_shut = false;

  struct Sleep {
    std::uint64_t arrived;
    bool has_seen_end;
    bool awaits_room;
  };
  std::optional<Sleep> sleep;

  struct Departure {
    Action how;
    bool left_bytes;
    bool was_over;  // Both ends had shut down.
  };
  std::optional<Departure> gone;
};

std::map<std::string, int> reached;

class Trial {
 public:
  Trial(std::array<std::size_t, 2> capacities, std::size_t budget)
      : capacities_(capacities), budget_(budget), pair_(capacities, budget) {}

  void play(const Step& step) {
    me_ = step.side;
    if (own().gone) return;
    switch (step.action) {
      case kSend:
      case kSendVector:
        send(step.bytes, step.action == kSend ? kPatternPeriod : step.bytes / 3 + 1);
        break;
      case kReceive:
      case kPeek:
        receive(step.bytes, step.action == kPeek);
        break;
      case kWatch:
        watch();
        break;
      case kListen:
        listen();
        break;
      case kShrink:
        end().shrink();
        break;
      case kShutDown:
        stream().shut_down();
        end().settle();
        own().is_shut = true;
        break;
      case kRefuseMemory:
        end().refuses_memory = true;
        break;
      default:
        leave(step.action);
    }
    RC_ASSERT(pair_.budget_used <= budget_);
    if (!own().gone) RC_ASSERT(stream().held() == 0U && stream().unsent() == 0U);
  }

  // All that was accepted can be read, and the budget is free once it has been.
  void finish() {
    for (const Action action : {kListen, kReceive, kListen, kShrink}) {
      for (const std::size_t side : {0, 1}) play({action, side, Cursors::kRingBytes});
    }
    if (!sides_[0].gone && !sides_[1].gone) RC_ASSERT(pair_.budget_used == 0U);
    for (End& each : pair_.ends) each.release();
    RC_ASSERT(pair_.budget_used == 0U);
  }

 private:
  Side& own() { return sides_[me_]; }
  Side& peer() { return sides_[1 - me_]; }
  End& end() { return pair_.ends[me_]; }
  protocol::Stream& stream() { return *end().stream; }
  std::uint64_t in_flight() { return own().sent - peer().received; }

  void send(std::size_t bytes, std::size_t longest_piece) {
    std::vector<std::span<const std::byte>> pieces;
    for (std::size_t at = 0; at < bytes; at += pieces.back().size()) {
      const std::size_t length = std::min({bytes - at, longest_piece, std::size_t{kPatternPeriod}});
      pieces.push_back(pattern_at(me_, own().sent + at, length));
    }
    protocol::Source source(pieces);
    const Status status = end().send(source);
    own().sent += source.done();

    if (own().is_shut) {
      RC_ASSERT(!status && source.done() == 0U);
    } else if (status.error().code() == std::errc::not_enough_memory) {
      RC_ASSERT(end().refuses_memory);
      ++reached["refused memory"];
      leave(kRefuseMemory);
    } else if (!peer().gone) {
      const std::size_t capacity = capacities_[me_];
      RC_ASSERT(static_cast<bool>(status));
      RC_ASSERT(in_flight() <= capacity);
      if (source.remaining() == 0) return;
      // Rounding and a block that is partly read each waste less than one of the eight blocks.
      const std::size_t block = std::clamp<std::size_t>(capacity / 8, 1, Cursors::kMostBlockBytes);
      RC_ASSERT(in_flight() > (is_ample() ? capacity - 2 * block : block));
      ++reached[in_flight() > capacity / 2 ? "full ring" : "spent budget"];
      if (own().sleep) own().sleep->awaits_room = true;
    }
  }

  void receive(std::size_t most, bool peeks) {
    const std::uint64_t unread = peer().sent - own().received;
    static std::vector<std::byte> buffer(2 * Cursors::kRingBytes);
    const std::span room = std::span(buffer).first(most);
    const std::size_t bytes = peeks ? end().peek(room) : end().receive(room);
    RC_ASSERT(bytes == std::min<std::uint64_t>(most, unread));
    RC_ASSERT(matching_bytes(1 - me_, own().received, room.first(bytes)) == bytes);
    if (!peeks) own().received += bytes;
    if (own().received > 2 * capacities_[1 - me_]) ++reached["second lap"];
  }

  void watch() {
    stream().watch();
    end().settle();
    RC_ASSERT(stream().unread() == peer().sent - own().received);
    own().sleep = {peer().sent, stream().input_ended() || !stream().status(),
                   !stream().is_writable()};
  }

  void listen() {
    const bool is_woken = end().listen();
    stream().progress();
    end().settle();
    if (const std::optional<Side::Sleep> sleep = std::exchange(own().sleep, std::nullopt)) {
      const bool has_room = sleep->awaits_room && !own().is_shut && !peer().gone &&
                            (in_flight() == 0 || (is_ample() && stream().is_writable()));
      const bool has_ended = !sleep->has_seen_end && (peer().is_shut || peer().gone);
      if (has_room || has_ended || peer().sent != sleep->arrived) RC_ASSERT(is_woken);
      if (has_room) ++reached["woken for room"];
    }
    if (in_flight() == 0) RC_ASSERT(stream().is_writable());
    judge_ending();
  }

  void judge_ending() {
    const std::errc error = stream().status().error().code();
    if (!peer().gone || peer().gone->was_over) {
      RC_ASSERT(error == std::errc{});
      RC_ASSERT(stream().input_ended() == peer().is_shut);
      if (own().is_shut && peer().is_shut && in_flight() != 0) ++reached["shut with bytes unread"];
      return;
    }
    const Side::Departure& gone = *peer().gone;
    // The second shutdown may have come before the news of the death, and ended the stream.
    if (gone.how == kDie && own().is_shut && peer().is_shut && error == std::errc{}) return;
    if (gone.how == kAbort || gone.how == kRefuseMemory || gone.left_bytes) {
      RC_ASSERT(error == std::errc::connection_reset);
      RC_ASSERT(stream().input_ended() == peer().is_shut);
      if (gone.how == kDie) ++reached["death as a reset"];
    } else if (in_flight() == 0) {
      RC_ASSERT(error == std::errc{} && stream().input_ended());
      if (gone.how == kDie) ++reached["death as an end"];
    } else {
      RC_ASSERT(error == std::errc::connection_reset || error == std::errc::broken_pipe);
      ++reached["sent too late"];
    }
  }

  void leave(Action how) {
    own().gone = {how, peer().sent != own().received, own().is_shut && peer().is_shut};
    if (how == kDie) {
      pair_.ends[1 - me_].has_dead_peer = true;
      return;
    }
    if (how == kClose) stream().close();
    if (how == kAbort) stream().abort();
    RC_ASSERT(stream().is_finished());
    end().release();
  }

  [[nodiscard]] bool is_ample() const { return budget_ >= capacities_[0] + capacities_[1]; }

  const std::array<std::size_t, 2> capacities_;
  const std::size_t budget_;
  Pair pair_;
  std::array<Side, 2> sides_;
  std::size_t me_ = 0;
};

// RapidCheck's own numbers stay small in the first cases.
template <typename Make>
auto drawn(Make make) {
  using Value = decltype(make(std::declval<Dice&>()));
  return rc::Gen<Value>([make](const rc::Random& random, int) {
    Dice dice(rc::Random(random).next());
    return rc::shrinkable::just(make(dice));
  });
}

void check(int cases, std::uint32_t least_capacity, std::uint32_t most_capacity) {
  reached.clear();
  check_property(cases, [&] {
    const auto capacity = drawn([=](Dice& dice) -> std::size_t {
      return dice.one_in(8) ? most_capacity : dice.scale(least_capacity, most_capacity);
    });
    const std::array capacities{*capacity, *capacity};
    const std::size_t budget = *drawn([=](Dice& dice) -> std::size_t {
      return dice.one_in(3) ? dice.between(0, static_cast<std::uint32_t>(capacities[0])) : SIZE_MAX;
    });
    const auto step = drawn([=](Dice& dice) {
      const Action action = dice.one_in(25)
                                ? dice.pick({kShutDown, kShutDown, kShutDown, kClose, kAbort, kDie,
                                             kDie, kRefuseMemory})
                                : dice.pick({kSend, kSend, kSendVector, kReceive, kReceive,
                                             kReceive, kPeek, kWatch, kListen, kShrink});
      const auto most = static_cast<std::uint32_t>(2 * capacities[dice.between(0, 1)]);
      return Step{action, dice.between(0, 1),
                  dice.one_in(2) ? dice.scale(1, most) : dice.between(1, most)};
    });
    Trial trial(capacities, budget);
    for (const Step& each : *rc::gen::resize(120, rc::gen::container<std::vector<Step>>(step))) {
      trial.play(each);
    }
    trial.finish();
  });
  if (testing::Test::HasFailure()) return;
  for (const char* state :
       {"second lap", "full ring", "spent budget", "refused memory", "woken for room",
        "shut with bytes unread", "death as a reset", "death as an end", "sent too late"}) {
    std::cout << "  " << reached[state] << " steps reached " << state << "\n";
    EXPECT_GT(reached[state], 0) << "the generator no longer reaches " << state;
  }
}

TEST(WriteThrough, RingsOfAFewBytesAgreeWithTheReference) { check(1500, 2, 64); }
TEST(WriteThrough, RingsOfAFewPagesAgreeWithTheReference) { check(1000, 64, 100'000); }
TEST(WriteThrough, TheLargestRingsAgreeWithTheReference) {
  check(200, 100'000, Cursors::kRingBytes);
}

}  // namespace
}  // namespace weir::props::local
