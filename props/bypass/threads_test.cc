// The finder and the link on the verbs backend, under real threads. Run it with --config=tsan too.
#include <gtest/gtest.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <random>
#include <thread>

#include "backends/linux/runtime.h"
#include "backends/verbs/transport.h"
#include "core/bypass/errors.h"
#include "core/bypass/rdma_finder.h"
#include "props/bypass/alarm.h"
#include "props/pattern/pattern.h"
#include "props/stand_in/expect_carried.h"
#include "props/stand_in/quirks.h"
#include "props/stand_in/threads.h"
#include "props/stand_in/vendors.h"

namespace weir::bypass {
namespace {

using namespace std::chrono_literals;
using stand_in::quirks;

Address at(std::uint16_t port) { return stand_in::any_port().with_port(port); }

struct Host {
  explicit Host(std::uint8_t key = 1)
      : finder(transport, runtime, props::pattern(32, key), [](std::span<std::byte> bytes) {
          std::random_device device;
          for (std::byte& byte : bytes) byte = static_cast<std::byte>(device());
        }) {}

  os::Runtime runtime;
  verbs::Transport transport;
  RdmaFinder finder;
};

// One end of a link, with one endless turn in each direction.
struct End {
  End(Host& host, Role role, std::uint16_t local, std::uint16_t peer, const Options& sizes = {})
      : runtime(host.runtime),
        search(host.finder.search({role, at(local), at(peer), 0, sizes, {}, 60s}, alarm).value()) {}

  // A wake-up that is lost ends the test at its time limit.
  void until(const std::function<bool()>& is_done) const {
    for (std::uint64_t count = alarm->count(); !is_done(); count = alarm->count()) {
      alarm->wait(count, transport::kNever);
    }
  }

  Status find() {
    std::optional<Search::Outcome> outcome;
    until([&] { return (outcome = search->step(runtime.now())).has_value(); });
    if (!*outcome) return outcome->error();
    link = std::move(**outcome);
    return {};
  }

  std::vector<std::byte> exchange(std::span<const std::byte> output) const {
    SenderNotice sender{.turn = 1, .stage = SenderNotice::Stage::kOpen};
    ReaderNotice reader{.turn = 1, .limit = link->window()};
    std::vector<std::byte> input;
    std::size_t piece = 0;
    until([&] {
      link->watch(true, true);
      while (const std::size_t room =
                 std::min(link->output_news(sender).heard.limit, output.size()) - sender.sent) {
        const std::span<std::byte> run = link->writable(room);
        const std::size_t bytes = std::min({room, run.size(), stand_in::piece_length(piece++)});
        if (bytes == 0) break;
        std::memcpy(run.data(), &output[sender.sent], bytes);
        link->commit(bytes);
        sender.sent += bytes;
        if (sender.sent == output.size()) sender.stage = SenderNotice::Stage::kRetired;
        link->post(sender);
      }
      while (const std::size_t unread = link->input_news(reader).heard.sent - input.size()) {
        std::span<const std::byte> run = link->readable(input.size());
        run = run.first(std::min(run.size(), unread));
        input.insert(input.end(), run.begin(), run.end());
        reader.limit += run.size();
        link->post(reader);
      }
      return input.size() == output.size() &&
             link->output_news(sender).landed.stage == SenderNotice::Stage::kRetired;
    });
    return input;
  }

  transport::Runtime& runtime;
  std::shared_ptr<props::Alarm> alarm = std::make_shared<props::Alarm>(runtime);
  std::unique_ptr<Search> search;
  std::unique_ptr<Link> link;
};

// A dialler gives up after a moment, which a busy machine may need to start listening.
End dial(Host& host, std::uint16_t local, std::uint16_t peer, Status& status,
         const Options& sizes = {}) {
  for (;;) {
    End end(host, Role::kAcceptor, local, peer, sizes);
    status = end.find();
    if (!is(status.error(), kNoWeirAtPeer)) return end;
  }
}

void expect_carries(Host& one, Host& other, std::uint16_t service, const Options& sizes = {},
                    std::size_t bytes = 1'000'003) {
  const stand_in::ExpectCarried carried;
  Status status;
  std::array ends{End(one, Role::kConnector, 40000, service, sizes),
                  dial(other, service, 40000, status, sizes)};
  ASSERT_TRUE(status) << status.error().message();
  ASSERT_TRUE(ends[0].find());
  const std::array sent{props::pattern(bytes, 1), props::pattern(bytes, 2)};
  stand_in::in_parallel(2,
                        [&](unsigned i) { EXPECT_TRUE(ends[i].exchange(sent[i]) == sent[1 - i]); });
  ends[0].link.reset();
  ends[1].until([&] {
    ends[1].link->watch(true, true);
    ends[1].link->input_news({});
    return ends[1].link->is_lost();
  });
}

class RdmaThreads : public testing::Test {
 protected:
  ~RdmaThreads() override {
    EXPECT_EQ(stand_in::regions_with(0), 0);
    quirks = {};
  }
};

TEST_F(RdmaThreads, CarriesBothWaysAndSaysGoodbye) {
  Host one;
  Host other;
  expect_carries(one, other, 80);
  expect_carries(one, other, 81, {4099, 5003, 8, 8, 0});
}

TEST_F(RdmaThreads, BothEndsShareAFinderAndConnectionsShareAPort) {
  Host host;
  const End idle(host, Role::kConnector, 40000, 79);
  expect_carries(host, host, 80);
  EXPECT_FALSE(idle.search->step({}));
}

TEST_F(RdmaThreads, WorksAroundEachProvidersFaults) {
  for (const stand_in::Fault& fault : stand_in::kFaults) {
    SCOPED_TRACE(fault.name);
    quirks = fault.quirks;
    Host host;
    expect_carries(host, host, 80, {}, 100'003);
  }
}

TEST_F(RdmaThreads, TakesSmallerRingsIfLockedMemoryIsShort) {
  quirks.locked_memory_bytes = 640 << 10;
  Host host;
  expect_carries(host, host, 80);
}

TEST_F(RdmaThreads, BothEndsNameAWrongKeyAndNoRingIsExposed) {
  Host one(1);
  Host other(2);
  const End connector(one, Role::kConnector, 40000, 80);
  Status status;
  dial(other, 80, 40000, status);
  EXPECT_STREQ(status.error().message(), kWrongKey.message());
  connector.until([&] { return is(connector.search->obstacle(), kWrongKey); });
  EXPECT_FALSE(connector.search->step({}));
  EXPECT_EQ(stand_in::regions_with(IBV_ACCESS_REMOTE_WRITE), 0);
}

TEST_F(RdmaThreads, NeitherListensNorDialsOnIwarp) {
  quirks.link = stand_in::Link::kIwarp;
  Host host;
  for (const Role role : {Role::kConnector, Role::kAcceptor}) {
    EXPECT_STREQ(End(host, role, 40000, 80).find().error().message(), kIwarp.message());
  }
}

}  // namespace
}  // namespace weir::bypass
