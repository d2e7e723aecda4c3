// A finder and its links, faced with peers that are written straight on the transport.
#include <gtest/gtest.h>

#include <chrono>
#include <cstring>
#include <deque>
#include <functional>

#include "backends/sim/simulation.h"
#include "core/bypass/errors.h"
#include "core/bypass/proof.h"
#include "core/bypass/rdma_finder.h"
#include "core/transport/batch.h"
#include "props/bypass/alarm.h"
#include "props/pattern/pattern.h"

namespace weir::bypass {
namespace {

using namespace std::chrono_literals;
using transport::Event;
using transport::EventKind;
using Kind = wire::Greeting::Kind;
using Step = Key::Step;

const Address kClient = Address::parse("192.0.2.1:20000").value();
const Address kServer = Address::parse("192.0.2.2:80").value();
const Terms kConnector{.role = Role::kConnector, .local = kClient, .peer = kServer, .timeout = 1s};
const Terms kAcceptor{.role = Role::kAcceptor, .local = kServer, .peer = kClient, .timeout = 1s};
constexpr sim::HostId kA = 0;
constexpr sim::HostId kB = 1;

std::span<const std::byte> secret() { return props::pattern_at(1, 0, 32); }

// Another user's program. Its host runs no finder meanwhile.
class Raw {
 public:
  Raw(sim::Simulation& simulation, sim::HostId host)
      : transport_(simulation.transport(host)),
        events_(simulation.runtime(host).make_selector().value(),
                {&transport_.connection_events()}) {}

  Event next() {
    for (;;) {
      std::optional<Event> event = events_.wait(transport::kNever);
      if (event && (event->queue_pair || (pair && event->endpoint == pair->info().id))) {
        return std::move(*event);
      }
    }
  }

  void create(std::unique_ptr<transport::QueuePair> from) {
    pair = std::move(from);
    completions_ = pair->info().device->create_completion_queue(128).value();
    pair->create({64, 8, 64}, *completions_).value();
    region_ = pair->allocate(4096, transport::Access::kRemoteWrite).value();
    for (std::size_t i = 0; i < 8; ++i) {
      const transport::Receive receive{i, {&region_->bytes()[64 * i], 64, region_->local_key()}};
      pair->post_receives({&receive, 1}).value();
    }
  }

  void resolve() {
    pair = transport_.resolve(kClient, {}).value();
    next();
    create(std::move(pair));
  }

  Event dial(std::span<const std::byte> private_data) {
    if (!pair) resolve();
    pair->connect(private_data).value();
    return next();
  }

  template <typename Verb>
  void post(const Verb& verb, std::span<const std::byte> bytes) {
    transport::Batch batch(*pair, 1, 64);
    batch.add(verb, transport::Inline{bytes});
    batch.commit().value();
  }

  // The first message, if one has come.
  std::optional<wire::Hello> hello() const {
    return wire::Hello::decode(region_->bytes().first<wire::kMessageBytes>());
  }

 private:
  transport::Transport& transport_;
  transport::EventReader events_;
  std::unique_ptr<transport::CompletionQueue> completions_;

 public:
  std::unique_ptr<transport::QueuePair> pair;

 private:
  std::unique_ptr<transport::Region> region_;
};

// A program with the key.
struct Weir {
  Weir(sim::Simulation& simulation, sim::HostId host, const Terms& terms,
       SilentHosts* silent = nullptr)
      : finder(
            simulation.transport(host), simulation.runtime(host), secret(),
            [this](std::span<std::byte> bytes) {
              std::memcpy(bytes.data(), props::pattern_at(++nonces, 0, 16).data(), bytes.size());
            },
            silent),
        search(finder.search(terms, std::make_shared<props::Alarm>(simulation.runtime(host)))) {}

  // What `weir stat` would say.
  std::string state(transport::Time now = {}) {
    if (!search) return search.error().message();
    std::optional<Search::Outcome> outcome = (*search)->step(now);
    if (outcome && *outcome) link = std::move(**outcome);
    if (outcome && !*outcome) return outcome->error().message();
    return link ? "open" : std::string("searching: ") + (*search)->obstacle().message();
  }

  static inline std::uint64_t nonces = 0;
  RdmaFinder finder;
  Result<std::unique_ptr<Search>> search;
  std::unique_ptr<Link> link;
};

std::string searching(Error obstacle) { return std::string("searching: ") + obstacle.message(); }

class Hostile : public testing::Test {
 protected:
  Hostile() {
    simulation_.add_host("192.0.2.1");
    // This one gives a freed queue pair's number to the next.
    simulation_.add_host("192.0.2.2", {.purges_completions = false});
  }

  void pass(Duration time = 500ms) { simulation_.sleep_for(time); }

  void expect_true_peer_gets_through(Weir& connector) {
    Weir acceptor(simulation_, kB, kAcceptor);
    pass();
    EXPECT_EQ(acceptor.state(), "open");
    EXPECT_EQ(connector.state(), "open");
  }

  // What the true acceptor says to whoever has the port.
  decltype(Event::private_data) overhear_dial() {
    Raw squatter(simulation_, kA);
    const auto port = simulation_.transport(kA).listen(kClient).value();
    const Weir acceptor(simulation_, kB, kAcceptor);
    return squatter.next().private_data;
  }

  // A peer that has the key. It returns the victim's hello.
  wire::Hello prove(Raw& raw, const std::function<void(Transcript&)>& alter = {}) {
    raw.resolve();
    const auto& path = dynamic_cast<const transport::Path&>(*raw.pair);
    const Key key(secret());
    Transcript transcript{{kServer, path.local_gid(), raw.pair->info().number},
                          {kClient, path.peer_gid()}};
    const Event reply =
        raw.dial(wire::Greeting{.port = 80, .tag = key.sign(Step::kDial, transcript)}.encode());
    transcript.listener.queue_pair = path.peer_number().value();
    transcript.listener.nonce = wire::Greeting::decode(reply.private_data).value().nonce;
    if (alter) alter(transcript);
    wire::Hello hello{.ring_bytes = 64};
    hello.tag = key.sign(Step::kDiallersHello, transcript, hello);
    raw.post(transport::Send{}, hello.encode());
    pass();
    return raw.hello().value_or(wire::Hello{});
  }

  sim::Simulation simulation_{{}};
};

TEST_F(Hostile, ARelayedDialIsRefusedAndTheSearchGoesOn) {
  const auto dial = overhear_dial();
  Weir connector(simulation_, kA, kConnector);
  pass();
  {
    Raw true_number(simulation_, kB);
    true_number.resolve();
    Raw relay(simulation_, kB);
    EXPECT_EQ(relay.dial(dial).kind, EventKind::kFailed);
  }
  EXPECT_EQ(connector.state(), searching(kWrongKey));
  expect_true_peer_gets_through(connector);
}

TEST_F(Hostile, AReplayFromTheSameQueuePairNumberLearnsOfNoRing) {
  const auto dial = overhear_dial();
  Weir connector(simulation_, kA, kConnector);
  pass();
  {
    Raw replay(simulation_, kB);
    const Event answer = replay.dial(dial);
    ASSERT_EQ(answer.kind, EventKind::kEstablished);
    pass();
    EXPECT_EQ(simulation_.resources(kA).memory_bytes, 0U);
    const wire::Tag tag = wire::Greeting::decode(answer.private_data).value().tag;
    replay.post(transport::Send{}, wire::Hello{.ring_bytes = 64, .tag = tag}.encode());
    pass();
    EXPECT_FALSE(replay.hello());
    EXPECT_EQ(simulation_.resources(kA).queue_pairs, 0U);
  }
  expect_true_peer_gets_through(connector);
}

TEST_F(Hostile, AHelloForAnyOtherPathOrConnectionOpensNothing) {
  const std::function<void(Transcript&)> changes[] = {
      [](Transcript& each) { each.dialler.tcp = kServer.with_port(81); },
      [](Transcript& each) { each.listener.tcp = kServer.with_port(kClient.port()); },
      [](Transcript& each) { each.dialler.gid[15] ^= std::byte{1}; },
      [](Transcript& each) { each.listener.gid = each.dialler.gid; },
      [](Transcript& each) { ++each.listener.queue_pair; },
      [](Transcript& each) { each.listener.nonce[0] ^= std::byte{1}; },
      [](Transcript& each) { each.link[0] = std::byte{1}; }};
  Weir connector(simulation_, kA, kConnector);
  pass();
  for (const auto& change : changes) {
    Raw raw(simulation_, kB);
    EXPECT_EQ(prove(raw, change).ring_bytes, 0U);
    EXPECT_EQ(connector.state(), searching(kWrongKey));
  }
  Raw raw(simulation_, kB);
  EXPECT_NE(prove(raw).ring_bytes, 0U);
}

TEST_F(Hostile, ASquatterThatAnswersIsToldNothing) {
  Raw squatter(simulation_, kA);
  const auto port = simulation_.transport(kA).listen(kClient).value();
  Weir acceptor(simulation_, kB, kAcceptor);
  Event request = squatter.next();
  squatter.create(std::move(request.queue_pair));
  wire::Greeting echo = wire::Greeting::decode(request.private_data).value();
  echo.kind = Kind::kAnswer;
  squatter.pair->accept(echo.encode()).value();
  pass();
  EXPECT_EQ(acceptor.state(), kWrongKey.message());
  EXPECT_FALSE(squatter.hello());
  EXPECT_EQ(simulation_.resources(kB), sim::Resources{});
}

TEST_F(Hostile, StrangersDialsCostNothingAndLeaveALinkAlone) {
  Weir connector(simulation_, kA, kConnector);
  pass();
  const auto flood = [&] {
    const sim::Resources before = simulation_.resources(kA);
    for (std::uint8_t i = 0; i < 32; ++i) {
      const wire::Greeting dial{static_cast<std::uint8_t>(1 + i / 16), static_cast<Kind>(i % 16),
                                80};
      EXPECT_EQ(Raw(simulation_, kB).dial(dial.encode()).kind, EventKind::kFailed);
    }
    EXPECT_EQ(simulation_.resources(kA), before);
  };
  flood();
  EXPECT_EQ(connector.state(), searching(kOtherVersion));
  Raw peer(simulation_, kB);
  prove(peer);
  ASSERT_EQ(connector.state(), "open");
  flood();
  EXPECT_FALSE(connector.link->writable(1).empty());
}

TEST_F(Hostile, APeerWithTheKeyThatBreaksARuleLosesTheLink) {
  const wire::Notice open{.sender = {.turn = 1, .stage = SenderNotice::Stage::kOpen}};
  const auto write = [](Raw& raw, const wire::Hello& ring, std::size_t bytes,
                        std::uint32_t credits = 0) {
    raw.post(transport::WriteWithImm{.target = {ring.ring_address, ring.ring_key},
                                     .immediate = wire::Returns{credits, 0}.encode()},
             props::pattern_at(0, 0, bytes));
  };
  const auto say = [](Raw& raw, const wire::Notice& notice) {
    raw.post(transport::Send{}, notice.encode());
  };
  using Act = std::function<void(Raw&, const wire::Hello&)>;
  const std::pair<const char*, Act> acts[] = {
      {"nothing wrong", [](Raw&, auto&) {}},
      {"more than the room",
       [&](Raw& raw, auto& ring) { write(raw, ring, 20), write(raw, ring, 1); }},
      {"across the ring's end", [&](Raw& raw, auto& ring) { write(raw, ring, 21); }},
      {"no bytes", [&](Raw& raw, auto& ring) { write(raw, ring, 0); }},
      {"credits never spent", [&](Raw& raw, auto& ring) { write(raw, ring, 1, 1); }},
      {"bytes outside a turn",
       [&](Raw& raw, auto& ring) {
         say(raw, {.sender = {1, 0, 10}}), write(raw, ring, 1);
       }},
      {"a wrong count",
       [&](Raw& raw, auto&) {
         say(raw, {.sender = {1, 0, 11}});
       }},
      {"bytes never sent",
       [&](Raw& raw, auto&) {
         say(raw, {{1, 0, 10}, {}, 1});
       }},
      {"a short send", [](Raw& raw, auto&) { raw.post(transport::Send{}, secret()); }},
      {"a second hello", [](Raw& raw, auto& ring) { raw.post(transport::Send{}, ring.encode()); }}};

  Terms terms = kConnector;
  terms.sizes.receive_buffer_bytes = 30;
  for (const auto& [name, act] : acts) {
    SCOPED_TRACE(name);
    Weir victim(simulation_, kA, terms);
    pass();
    Raw raw(simulation_, kB);
    const wire::Hello ring = prove(raw);
    ASSERT_EQ(victim.state(), "open");
    say(raw, open);
    write(raw, ring, 10);
    act(raw, ring);
    pass();
    EXPECT_LE(victim.link->input_news({}).heard.sent, 30U);
    pass();
    EXPECT_EQ(victim.link->is_lost(), name != acts[0].first);
  }
}

using Honest = Hostile;

TEST_F(Honest, ASmallRoundTripIsOnePostEachWay) {
  Weir connector(simulation_, kA, kConnector);
  Weir acceptor(simulation_, kB, kAcceptor);
  pass();
  ASSERT_EQ(connector.state(), "open");
  ASSERT_EQ(acceptor.state(), "open");
  const auto send = [&](Link& from, Link& to, std::uint64_t sent) {
    ASSERT_GE(from.writable(64).size(), 64U);
    from.commit(64);
    from.post(SenderNotice{1, 0, sent, SenderNotice::Stage::kOpen});
    pass(20us);
    ASSERT_EQ(to.input_news({}).heard.sent, sent);
    to.post(ReaderNotice{.limit = to.window() + sent});
  };
  std::uint64_t before = 0;
  for (std::uint64_t trip = 1; trip <= 5001; ++trip) {
    send(*connector.link, *acceptor.link, 64 * trip);
    send(*acceptor.link, *connector.link, 64 * trip);
    if (trip == 1) before = simulation_.counters().work_requests;
  }
  EXPECT_EQ(simulation_.counters().work_requests - before, 2 * 5000U);
}

TEST_F(Honest, EachEndSaysWhoLacksLockedMemory) {
  for (const std::size_t limit : {0, 12 << 10}) {
    for (const sim::HostId poor : {kA, kB}) {
      simulation_.set_locked_memory_limit(poor, limit);
      simulation_.set_locked_memory_limit(1 - poor, SIZE_MAX);
      Weir connector(simulation_, kA, kConnector);
      Weir acceptor(simulation_, kB, kAcceptor);
      pass();
      EXPECT_EQ(acceptor.state(), (poor == kB ? kNoLockedMemory : kNoLockedMemoryAtPeer).message());
      if (poor == kB && limit == 0) continue;  // It cannot even dial.
      EXPECT_EQ(connector.state(), searching(poor == kA ? kNoLockedMemory : kNoLockedMemoryAtPeer));
    }
  }
}

TEST_F(Honest, AFailedSearchNamesItsCause) {
  const auto outcome = [&](const char* local, const char* peer) {
    Weir weir(simulation_, kB,
              {Role::kAcceptor, Address::parse(local).value(), Address::parse(peer).value()});
    pass();
    return weir.state();
  };
  EXPECT_EQ(outcome("192.0.2.2:80", "192.0.2.1:9"), kNoWeirAtPeer.message());
  EXPECT_EQ(outcome("192.0.2.2:80", "192.0.2.9:9"), kNoRoute.message());
  EXPECT_EQ(outcome("192.0.2.9:80", "192.0.2.1:9"), kNoDevice.message());
  EXPECT_EQ(outcome("127.0.0.1:80", "127.0.0.1:9"), kLoopback.message());
}

TEST_F(Honest, ASilentHostIsRememberedByTheNextFinderForAWhile) {
  SilentHosts silent;
  simulation_.set_link_up(kA, false);
  for (const bool is_remembered : {false, true, false}) {
    Weir acceptor(simulation_, kB, kAcceptor, &silent);
    EXPECT_EQ(!acceptor.search, is_remembered);
    pass(2s);
    EXPECT_EQ(acceptor.state(simulation_.now()), kSilentHost.message());
    pass(SilentHosts::kMemory / 2);
  }
}

}  // namespace
}  // namespace weir::bypass
