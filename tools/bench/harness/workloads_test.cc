// The workloads move what they say, and notice a contender that gets it wrong.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <future>
#include <mutex>

#include "tools/bench/harness/one_thread.h"
#include "tools/bench/harness/two_ends.h"

namespace weir::bench {
namespace {

// So small that every burst has to wait for room, in the middle of a message.
struct Pipe {
  static constexpr std::size_t kCapacity = 1000;

  std::mutex mutex;
  std::deque<std::byte> bytes;
  std::uint64_t carried = 0;
  std::uint64_t flipped_byte = UINT64_MAX;
};

class PipeEnd final : public End {
 public:
  PipeEnd(Pipe& out, Pipe& in) : out_(out), in_(in) {}

  std::size_t send(ConstBytes data) override {
    const std::scoped_lock lock(out_.mutex);
    data = data.first(std::min(data.size(), Pipe::kCapacity - out_.bytes.size()));
    for (const std::byte byte : data) {
      out_.bytes.push_back(out_.carried++ == out_.flipped_byte ? ~byte : byte);
    }
    return data.size();
  }

  std::size_t receive(Bytes room) override {
    const std::scoped_lock lock(in_.mutex);
    room = room.first(std::min(room.size(), in_.bytes.size()));
    for (std::byte& byte : room) {
      byte = in_.bytes.front();
      in_.bytes.pop_front();
    }
    return room.size();
  }

 private:
  Pipe& out_;
  Pipe& in_;
};

class Workloads : public testing::Test {
 protected:
  static constexpr std::uint64_t kUntimedBytes = std::uint64_t{33} * 64 * 64;

  Figures on_two_threads(const Trial& trial) {
    Clock clock;
    auto follower = std::async(std::launch::async, [&] { follow(second_, clock, trial); });
    Figures figures = lead(first_, clock, trial);
    follower.get();
    return figures;
  }

  const Trial stream_{"rate", Trial::Kind::kStream, 64, 64, 10};
  Pipe there_;
  Pipe back_;
  PipeEnd first_{there_, back_};
  PipeEnd second_{back_, there_};
};

TEST_F(Workloads, OneThreadCarriesEveryBurst) {
  EXPECT_GT(drive_both(first_, second_, stream_).at("rate"), 0);
  EXPECT_EQ(there_.carried, kUntimedBytes + std::uint64_t{10} * 64 * 64);
  EXPECT_TRUE(there_.bytes.empty());
}

TEST_F(Workloads, TheUntimedPassSeesAnyWrongByte) {
  there_.flipped_byte = 2000;
  EXPECT_THROW(drive_both(first_, second_, {"bulk", Trial::Kind::kStream, 4096, 1, 1}),
               std::runtime_error);
}

TEST_F(Workloads, TheTimedPassSeesAnyWrongByteOfASmallMessage) {
  there_.flipped_byte = kUntimedBytes + 30;
  EXPECT_THROW(drive_both(first_, second_, stream_), std::runtime_error);
}

TEST_F(Workloads, ATailIsTimedFromTheLastSend) {
  const Figures figures = on_two_threads({"tail", Trial::Kind::kTail, 64, 10, 3});
  EXPECT_GT(figures.at("tail_p50"), 0);
  EXPECT_EQ(there_.carried, (2 + 3) * 10 * 64);
}

TEST(Bursts, NoticeARepeatAndAWrongEnd) {
  const Trial trial{"bulk", Trial::Kind::kStream, 4096, 2};
  Bursts sender(trial);
  Bursts receiver(trial);
  const ConstBytes first = sender.next();
  receiver.verify(first, Check::kEndsOfLarge);
  sender.next();
  EXPECT_THROW(receiver.verify(first, Check::kEndsOfLarge), std::runtime_error);

  const ConstBytes third = sender.next();
  std::vector<std::byte> spoilt(third.begin(), third.end());
  spoilt.back() = ~spoilt.back();
  EXPECT_THROW(receiver.verify(spoilt, Check::kEndsOfLarge), std::runtime_error);
}

TEST(Figures, PercentilesAreByNearestRank) {
  std::vector<Duration> latencies;
  for (int i = 200; i > 0; --i) latencies.emplace_back(i);
  EXPECT_EQ(latency_figures("trip", Times(latencies)),
            (Figures{{"trip", 100.5}, {"trip_p50", 100}, {"trip_p99", 198}}));
}

TEST(Figures, SurviveAsText) {
  const Figures figures{{"rate", 1.25e7}, {"trip_p50", 231}};
  EXPECT_EQ(parse_figures(text_of(figures)), figures);
  EXPECT_THROW(parse_figures("Segmentation fault"), std::runtime_error);
}

}  // namespace
}  // namespace weir::bench
