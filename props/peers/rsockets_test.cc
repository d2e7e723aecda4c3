// Weir against a peer with rsockets' habits. Every duty that the protocol puts on Weir is either
// checked by that peer or needed for the trial to finish.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <chrono>

#include "props/peers/arena.h"
#include "props/peers/rsocket.h"
#include "props/peers/weir_program.h"

namespace weir::props::peers {
namespace {

using std::chrono::microseconds;
using Step = WeirProgram::Step;

enum class Ending : std::uint8_t { kBothShutDown, kPeerCloses, kWeirCloses, kWeirAborts };

class Conversation {
 public:
  Conversation(Trial& trial, Ending ending) : trial_(trial), ending_(ending) {}

  ~Conversation() { arena_.simulation().unwind(); }

  void play() {
    for (const std::uint64_t seed : trial_.script) add_step(Dice(seed));
    // A close withdraws the mapping, and a write to it would then break the connection.
    weir_.plan.maps_memory = ending_ == Ending::kBothShutDown || ending_ == Ending::kPeerCloses;
    weir_.plan.first_idle = microseconds(dice_.pick({0, 0, 500}));
    if (ending_ == Ending::kWeirCloses) weir_.plan.ending = WeirProgram::Ending::kClose;
    if (ending_ == Ending::kWeirAborts) weir_.plan.ending = WeirProgram::Ending::kAbort;

    if (shape_.is_connector) {
      weir_.accept(weir_host_.address, settings_);
    } else {
      weir_.connect(peer_host_.address, settings_);
    }
    arena_.simulation().spawn(peer_host_.id, "the rsockets program", [this] { run_peer(); });
    arena_.run();
    judge();
    note_what_was_reached();
  }

 private:
  void add_step(Dice dice) {
    // Enough to go round small rings often, and no more.
    const auto bytes_for = [&](std::size_t ring_bytes) {
      return dice.scale(1, static_cast<std::uint32_t>(std::min<std::size_t>(8 * ring_bytes, 3000)));
    };
    const std::uint32_t to_peer = bytes_for(std::min<std::size_t>(
        shape_.half_bytes, Arena::ring_bytes(settings_.options.send_buffer_bytes)));
    const std::uint32_t to_weir =
        bytes_for(Arena::ring_bytes(settings_.options.receive_buffer_bytes));
    const std::uint32_t idle = dice.scale(1, 1000);
    const auto weir = [&](const char* what, Step step) {
      trial_.tell(fmt::format("Weir {} {}", what, step.amount));
      weir_.plan.steps.push_back(step);
    };
    const auto peer = [&](const char* what, std::uint32_t amount, std::function<void()> step) {
      trial_.tell(fmt::format("peer {} {}", what, amount));
      peer_steps_.push_back(std::move(step));
    };

    const std::uint32_t kind = dice.between(0, 19);
    if (kind < 6) return weir("sends", {Step::Kind::kSend, to_peer});
    if (kind == 6) return weir("idles", {Step::Kind::kIdle, idle});
    if (kind == 7) return weir("writes mapped", {Step::Kind::kWriteMapped, to_peer});
    if (kind < 13) return peer("sends", to_weir, [=, this] { peer_.send(to_weir, kind == 12); });
    if (kind == 13) return peer("maps", 1, [this] { peer_.map(); });
    if (kind == 14) return peer("writes mapped", idle, [=, this] { peer_.write_mapped(idle); });
    if (kind == 15) return peer("keeps alive", 1, [this] { peer_.keep_alive(); });
    if (kind == 16) {
      return peer("idles", idle, [=, this] { arena_.simulation().sleep_for(microseconds(idle)); });
    }
    peer("receives", to_peer, [=, this] { peer_.is_readable() && peer_.receive(to_peer); });
  }

  void run_peer() {
    require(peer_.connect(weir_host_.address), "Weir refused the connection");
    for (const std::function<void()>& step : peer_steps_) step();
    sent_before_the_end_ = to_weir_.sent();
    if (ending_ == Ending::kBothShutDown) {
      peer_.shut_down();
      if (dice_.one_in(4) && !peer_.has_heard_the_end() && peer_.can_send_at_once()) peer_.send(1);
    }
    if (dice_.one_in(3)) idle_for_long();
    while (ending_ != Ending::kPeerCloses && peer_.receive(dice_.scale(1, 3000))) {
    }
    peer_.close(weir_.set_up && dice_.one_in(2));
  }

  // Weir's last message may have to wait all that time for a receive.
  void idle_for_long() {
    const auto refusals = [this] { return arena_.simulation().counters(peer_host_.id).rnr_naks; };
    const std::uint64_t before = refusals();
    arena_.simulation().sleep_for(std::chrono::seconds(5));
    trial_.reach_if(refusals() > before + 4, "seconds with no receive posted");
  }

  void judge() {
    require(weir_.set_up && *weir_.set_up, "Weir could not connect");
    if (ending_ != Ending::kPeerCloses) {
      require(peer_.has_heard_the_end(), "the peer heard neither SHUTDOWN nor DISCONNECT");
    }
    if (ending_ == Ending::kBothShutDown || ending_ == Ending::kWeirCloses) {
      require(bool{*weir_.output_end}, weir_.output_end->error().message());
      require(to_peer_.received() == to_peer_.sent(), "the peer did not get every byte");
    }
    // An acknowledgement that is lost or late may die with the peer's queue pair.
    if (ending_ == Ending::kBothShutDown && !arena_.is_adverse()) {
      require(bool{*weir_.drained}, weir_.drained->error().message());
    }
    if (ending_ == Ending::kBothShutDown || ending_ == Ending::kPeerCloses) {
      require(bool{*weir_.input_end}, weir_.input_end->error().message());
      require(to_weir_.received() >= sent_before_the_end_, "a clean end hides lost bytes");
    }
  }

  void note_what_was_reached() {
    const bool both_sent = to_peer_.received() > 8 && to_weir_.received() > 8;
    trial_.reach_if(both_sent && shape_.is_big_endian, "a big-endian peer");
    trial_.reach_if(both_sent && shape_.half_bytes == 1, "buffers of 1 byte");
    trial_.reach_if(both_sent && shape_.receives == 1, "a credit of 1 for Weir");
    trial_.reach_if(both_sent && peer_.weir_hello().credit == 1, "a credit of 1 from Weir");
    trial_.reach_if(to_peer_.mapped_verified() != 0, "Weir writes the peer's mapping");
    trial_.reach_if(to_weir_.mapped_verified() != 0, "the peer writes Weir's mapping");
    trial_.reach_if(arena_.simulation().counters(peer_host_.id).rnr_naks != 0,
                    "an idle peer with no receive posted");
  }

  Trial& trial_;
  Dice& dice_ = trial_.dice;
  Ending ending_;
  Arena arena_{trial_};
  Arena::WeirHost& weir_host_ = arena_.add_weir_host(dice_.pick({8U, 9U, 1024U, 1024U, 1024U}));
  Arena::Host peer_host_ = arena_.add_foreign_host();
  sockets::Settings settings_{.options = arena_.draw_options(),
                              .iomap_slots = dice_.pick({0U, 2U, 256U})};
  Rsocket::Shape shape_ = Rsocket::Shape::draw(arena_);
  Flow to_peer_{0};
  Flow to_weir_{1};
  WeirProgram weir_{arena_, weir_host_, to_peer_, to_weir_};
  Rsocket peer_{arena_, peer_host_, shape_, to_weir_, to_peer_};
  std::vector<std::function<void()>> peer_steps_;
  std::size_t sent_before_the_end_ = 0;
};

void check_conversations(int cases, Ending ending,
                         std::initializer_list<std::string_view> must_reach) {
  check_trials(cases, must_reach, [&](Trial& trial) { Conversation(trial, ending).play(); });
}

TEST(RsocketsPeer, EveryByteArrivesBothWays) {
  check_conversations(500, Ending::kBothShutDown,
                      {"Weir accepts",
                       "Weir connects",
                       "iWARP",
                       "a big-endian peer",
                       "buffers of 1 byte",
                       "a credit of 1 for Weir",
                       "a credit of 1 from Weir",
                       "a limit with bit 16 set",
                       "a wrap of the peer's counter",
                       "a wrap of 2 table slots",
                       "a wrap of 5 table slots",
                       "a first half filled before the second is advertised",
                       "a slot used before its UPDATE",
                       "an idle peer with no receive posted",
                       "a count that includes a plain write",
                       "a keepalive",
                       "a buffer of another size",
                       "DATA after SHUTDOWN",
                       "the last credit spent on IOMAP",
                       "Weir writes the peer's mapping",
                       "the peer writes Weir's mapping"});
}

TEST(RsocketsPeer, WhatItSentBeforeItsCloseIsDelivered) {
  check_conversations(200, Ending::kPeerCloses, {"iWARP", "no acknowledgement after its close"});
}

TEST(RsocketsPeer, ItGetsEveryByteAndTheEndWhenWeirCloses) {
  check_conversations(200, Ending::kWeirCloses, {"iWARP", "a RESET that it skips"});
}

TEST(RsocketsPeer, ItWakesWhenWeirAborts) {
  check_conversations(100, Ending::kWeirAborts,
                      {"iWARP", "seconds with no receive posted", "a RESET that it skips"});
}

}  // namespace
}  // namespace weir::props::peers
