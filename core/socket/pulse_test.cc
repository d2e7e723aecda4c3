#include "core/socket/pulse.h"

#include <gtest/gtest.h>

#include <functional>

namespace weir::sockets {
namespace {

// Each pause is a microsecond, in which the sender may act.
class Watch final : public transport::Runtime {
 public:
  transport::Time now() override { return now_; }
  void pause() override {
    now_ += std::chrono::microseconds(1);
    meanwhile();
  }
  std::unique_ptr<transport::Mutex> make_mutex() override { return nullptr; }
  std::unique_ptr<transport::Condition> make_condition() override { return nullptr; }
  std::unique_ptr<transport::Task> spawn(const char*, std::function<void()>) override {
    return nullptr;
  }
  Result<std::unique_ptr<transport::Selector>> make_selector() override { return {nullptr}; }
  std::unique_ptr<transport::Memory> allocate(std::size_t) override { return nullptr; }
  std::size_t memory_limit() override { return 0; }
  void charge(std::size_t) override {}

  std::function<void()> meanwhile = [] {};

 private:
  transport::Time now_{};
};

class PulseTest : public testing::Test {
 protected:
  void keep_gathering(std::uint32_t posted) {
    pulse_.beat(++sent_, posted);
    watch_.meanwhile = [this, posted] { pulse_.beat(++sent_, posted); };
  }

  Pulse pulse_;
  Watch watch_;
  std::uint32_t sent_ = 1000;
};

TEST_F(PulseTest, RacesWhileTheSenderPostsAndGathers) {
  keep_gathering(500);
  EXPECT_TRUE(pulse_.is_racing(watch_));
}

TEST_F(PulseTest, ASenderThatHasStoppedNeedsHelp) {
  pulse_.beat(1000, 500);
  EXPECT_FALSE(pulse_.is_racing(watch_));
}

TEST_F(PulseTest, SoDoesOneThatOnlyGathers) {
  keep_gathering(500);
  ASSERT_TRUE(pulse_.is_racing(watch_));
  EXPECT_FALSE(pulse_.is_racing(watch_));
}

TEST_F(PulseTest, ALooksOwnPostIsNotTheSenders) {
  pulse_.rest_at(500);
  keep_gathering(500);
  EXPECT_FALSE(pulse_.is_racing(watch_));
}

}  // namespace
}  // namespace weir::sockets
