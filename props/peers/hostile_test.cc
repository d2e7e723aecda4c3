// A Weir host with two connections: one to a hostile peer, and one to another Weir host. Whatever
// the peer does, the second carries every byte, and in the end the host holds nothing.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <chrono>

#include "props/peers/arena.h"
#include "props/peers/offences.h"
#include "props/peers/rsocket.h"
#include "props/peers/weir_program.h"

namespace weir::props::peers {
namespace {

using std::chrono::microseconds;
using Step = WeirProgram::Step;

struct Siege {
  explicit Siege(Trial& trial, bool poses_as_weir = false)
      : trial(trial), poses_as_weir(poses_as_weir) {}
  ~Siege() { arena.simulation().unwind(); }

  // `attack` is the peer's program.
  void play(const std::function<void()>& attack) {
    const Address second_port = victim_host.address.with_port(7472);
    for (WeirProgram* program : {&beside, &bystander}) {
      for (int i = 0; i < 4; ++i) {
        program->plan.steps.push_back({Step::Kind::kSend, dice.scale(1, 300)});
        program->plan.steps.push_back({Step::Kind::kIdle, dice.scale(1, 1000)});
      }
    }
    const sockets::Settings healthy{{.send_buffer_bytes = 199, .receive_buffer_bytes = 251}};
    beside.accept(second_port, healthy);
    bystander.connect(second_port, healthy);

    victim.plan.first_idle = microseconds(dice.pick({0, 5000}));
    if (shape.is_connector) {
      victim.accept(victim_host.address, settings);
    } else {
      victim.connect(peer_host.address, settings);
    }
    arena.simulation().spawn(peer_host.id, "the hostile peer", attack);
    arena.run();

    for (const WeirProgram* program : {&beside, &bystander}) {
      require(*program->set_up && *program->input_end && *program->output_end,
              "the healthy connection failed");
    }
    for (const Flow* flow : {&to_bystander, &from_bystander}) {
      require(flow->received() == flow->sent(), "the healthy connection lost bytes");
    }
  }

  // Both ends send a little, by the rules. The victim's program goes on for as long as it can.
  void plan_prelude() {
    for (const std::uint64_t seed : trial.script) {
      Dice step(seed);
      if (!step.one_in(4)) continue;
      const std::uint32_t bytes = step.scale(1, 60);
      const bool is_victims = step.one_in(2);
      trial.tell(fmt::format("{} sends {}", is_victims ? "Weir" : "peer", bytes));
      if (is_victims) victim.plan.steps.push_back({Step::Kind::kSend, bytes});
      if (!is_victims) peer_sends.push_back(bytes);
    }
  }

  void connect() {
    require(peer.connect(victim_host.address), "Weir refused the connection");
    // Or Weir might drop the connection before its program has it.
    for (auto pause = microseconds(1); !victim.set_up; pause *= 2)
      arena.simulation().sleep_for(pause);
  }

  void play_prelude() {
    connect();
    for (const std::uint32_t bytes : peer_sends) {
      peer.send(bytes);
      if (peer.is_readable()) peer.receive(bytes);
    }
    require(peer.wait_until_able_to_send(), "the connection ended before any offence");
    peer.raw().wait_until_idle();
  }

  void commit(const Offence& offence) {
    honest_bytes = from_peer.sent();
    offence.commit({peer, peer.raw(), settings.options, dice});
    if (offence.effect != Offence::Effect::kErrorOrNone) return cover_up();
    peer.raw().announce(word_of(kControl, kDisconnect));
  }

  void judge(const Offence& offence) {
    const bool has_passed{*victim.input_end};
    const std::size_t received = from_peer.received();
    require(!has_passed || offence.effect == Offence::Effect::kErrorOrNone,
            "an offence ended in a clean end of file");
    require(!has_passed || received == from_peer.sent(), "a clean end hides lost bytes");
    require(received >= honest_bytes || offence.effect == Offence::Effect::kEarlyError,
            "the error hides bytes that came before it");
    require(received <= from_peer.sent(), "bytes were received that were never sent");
    trial.reach_if(!has_passed, offence.name);
  }

  // It tries to pass for a clean end, or it stays connected and never makes another call.
  void cover_up() {
    const std::uint32_t way = dice.between(0, 2);
    if (way != 0) peer.raw().announce(word_of(kControl, way == 1 ? kShutdown : kDisconnect));
    trial.reach_if(true, way == 0 ? "silence afterwards" : "a clean end afterwards");
  }

  Trial& trial;
  bool poses_as_weir;
  Dice& dice = trial.dice;
  Arena arena{trial};
  Arena::WeirHost& victim_host = arena.add_weir_host();
  Arena::WeirHost& bystander_host = arena.add_weir_host();
  Arena::Host peer_host = arena.add_foreign_host();
  sockets::Settings settings{.options = arena.draw_options(), .iomap_slots = dice.pick({0U, 2U})};
  Rsocket::Shape shape = Rsocket::Shape::draw(arena, poses_as_weir);
  Flow to_peer{0};
  Flow from_peer{1};
  Flow to_bystander{2};
  Flow from_bystander{3};
  WeirProgram victim{arena, victim_host, to_peer, from_peer};
  WeirProgram beside{arena, victim_host, to_bystander, from_bystander};
  WeirProgram bystander{arena, bystander_host, from_bystander, to_bystander};
  Rsocket peer{arena, peer_host, shape, from_peer, to_peer};
  std::vector<std::uint32_t> peer_sends;
  std::size_t honest_bytes = 0;
};

template <typename Named>
std::vector<std::string_view> names_of(std::span<const Named> all,
                                       std::vector<std::string_view> names) {
  for (const Named& one : all) names.push_back(one.name);
  return names;
}

TEST(HostilePeer, AnOffenceEndsOnlyItsConnectionAndWithAnError) {
  const auto must_reach = names_of(offences(), {"iWARP", "Weir accepts", "Weir connects",
                                                "silence afterwards", "a clean end afterwards"});
  check_trials(600, must_reach, [](Trial& trial) {
    const Offence& offence = offences()[trial.dice.bits() % offences().size()];
    trial.tell(fmt::format("offence: {}", offence.name));
    Siege siege(trial);
    siege.victim.plan.ending = WeirProgram::Ending::kCloseAfterInput;
    siege.plan_prelude();
    siege.play([&] {
      siege.play_prelude();
      siege.commit(offence);
    });
    siege.judge(offence);
  });
}

TEST(HostilePeer, AFalseAnswerToARecallEndsItsConnectionWithAnError) {
  check_trials(150, names_of(recall_offences(), {"iWARP"}), [](Trial& trial) {
    const Offence& offence = recall_offences()[trial.dice.bits() % recall_offences().size()];
    trial.tell(fmt::format("offence: {}", offence.name));
    Siege siege(trial, true);
    siege.settings.options.receive_buffer_bytes = Options::kAutomatic;
    siege.victim.plan.ending = WeirProgram::Ending::kCloseAfterInput;
    bool was_recalled = false;
    siege.play([&] {
      siege.connect();
      was_recalled = siege.peer.provoke_recall();
      was_recalled ? siege.commit(offence) : siege.peer.close(false);
    });
    if (was_recalled) siege.judge(offence);
  });
}

TEST(HostilePeer, BadPrivateDataMakesNoConnection) {
  check_trials(100, names_of(bad_hellos(), {"Weir accepts", "Weir connects"}), [](Trial& trial) {
    const BadHello& bad = bad_hellos()[trial.dice.bits() % bad_hellos().size()];
    trial.tell(fmt::format("private data with {}", bad.name));
    Siege siege(trial);
    siege.play([&] {
      const bool was_accepted = siege.peer.connect(
          siege.victim_host.address, [&](Hello& hello) { bad.tamper(hello, trial.dice); });
      require(!was_accepted || !siege.shape.is_connector, "Weir accepted bad private data");
      siege.victim.stop_listening();
    });
    require(!*siege.victim.set_up, "Weir's program got a connection with bad private data");
    trial.reach_if(true, bad.name);
  });
}

TEST(HostilePeer, MemoryThatIsNotThereFailsTheSender) {
  constexpr std::array<std::string_view, 2> kLies{"a false buffer", "a false table"};
  check_trials(50, kLies, [&](Trial& trial) {
    const std::uint32_t lie = trial.dice.between(0, 1);
    Siege siege(trial);
    siege.victim.plan.steps.push_back({Step::Kind::kSend, 1});
    siege.play([&] {
      siege.peer.connect(siege.victim_host.address, [&](Hello& hello) {
        (lie == 0 ? hello.first_buffer : hello.table).address = 4096;
      });
      siege.arena.simulation().sleep_for(std::chrono::seconds(1));
      siege.peer.raw().poll();  // For the receives that Weir may be waiting for.
    });
    require(!*siege.victim.output_end || !*siege.victim.drained,
            "a write into nothing counted as delivered");
    require(!*siege.victim.input_end, "a broken connection ended in a clean end of file");
    trial.reach_if(true, kLies.at(lie));
  });
}

// What the victim receives is then the peer's to decide. It only has to survive.
TEST(HostilePeer, NoiseHarmsNothingElse) {
  constexpr std::array<std::string_view, 2> kOutcomes{"noise that is refused", "noise that passes"};
  check_trials(200, kOutcomes, [&](Trial& trial) {
    Siege siege(trial);
    siege.from_peer.accept_any_bytes();
    siege.victim.plan = {{{Step::Kind::kSend, 50}, {Step::Kind::kWriteMapped, 50}},
                         WeirProgram::Ending::kCloseAfterInput};
    siege.play([&] {
      siege.connect();
      for (const std::uint64_t seed : trial.script) {
        Dice dice(seed);
        make_noise({siege.peer, siege.peer.raw(), siege.settings.options, dice});
        siege.peer.raw().wait_until_idle();
      }
      siege.peer.raw().disconnect();
    });
    const std::errc code = siege.victim.input_end.value_or(Status{}).error().code();
    trial.reach_if(code == std::errc::protocol_error, kOutcomes[0]);
    trial.reach_if(siege.from_peer.received() != 0, kOutcomes[1]);
  });
}

}  // namespace
}  // namespace weir::props::peers
