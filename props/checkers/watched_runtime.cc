#include "props/checkers/watched_runtime.h"

#include <utility>

namespace weir::props {
namespace {

class WatchedSelector final : public transport::Selector {
 public:
  WatchedSelector(std::unique_ptr<Selector> inner, Monitor::Host& host)
      : inner_(std::move(inner)), host_(host) {}

  void wait(std::vector<transport::Channel>& channels, transport::Time deadline) override {
    is_for_completions_ = std::exchange(host_.has_listed_completions, false);
    if (!is_for_completions_) return inner_->wait(channels, deadline);

    host_.judge.tell("its progress task sleeps until {} ns", deadline.count());

    // A task that is back this soon may be about to look at a burst.
    if (!is_interrupted_ && deadline > host_.monitor.now() + WakeChecker::kLongestHold) {
      host_.falls_asleep();
    }
    inner_->wait(channels, deadline);
    if (channels.empty()) is_interrupted_ = false;
    host_.wakes();
  }

  void interrupt() override {
    if (is_for_completions_) host_.is_asleep = false;
    is_interrupted_ = true;
    inner_->interrupt();
  }

 private:
  std::unique_ptr<Selector> inner_;
  Monitor::Host& host_;
  bool is_for_completions_ = false;
  bool is_interrupted_ = false;
};

class WatchedMemory final : public transport::Memory {
 public:
  WatchedMemory(std::unique_ptr<Memory> inner, IntakeChecker& intake)
      : inner_(std::move(inner)), intake_(intake) {
    intake_.allocated(inner_->bytes().size());
  }
  ~WatchedMemory() override { intake_.freed(inner_->bytes().size()); }

  std::span<std::byte> bytes() const override { return inner_->bytes(); }

 private:
  std::unique_ptr<Memory> inner_;
  IntakeChecker& intake_;
};

class WatchedRuntime final : public transport::Runtime {
 public:
  WatchedRuntime(Runtime& inner, Monitor::Host& host) : inner_(inner), host_(host) {}

  Result<std::unique_ptr<transport::Selector>> make_selector() override {
    auto selector = inner_.make_selector();
    if (!selector) return selector;
    return {std::make_unique<WatchedSelector>(std::move(*selector), host_)};
  }

  std::unique_ptr<transport::Memory> allocate(std::size_t bytes) override {
    auto memory = inner_.allocate(bytes);
    if (!memory) return nullptr;
    return std::make_unique<WatchedMemory>(std::move(memory), host_.intake);
  }

  transport::Time now() override { return inner_.now(); }
  std::unique_ptr<transport::Mutex> make_mutex() override { return inner_.make_mutex(); }
  std::unique_ptr<transport::Condition> make_condition() override {
    return inner_.make_condition();
  }
  std::size_t memory_limit() override { return inner_.memory_limit(); }
  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override {
    return inner_.spawn(name, std::move(body));
  }
  void watch(transport::Mutex& mutex, std::uint64_t connection, const Look& look) override {
    inner_.watch(mutex, connection, look);
  }
  void pause() override { inner_.pause(); }
  bool charges() const override { return inner_.charges(); }
  void charge(std::size_t copied_bytes) override { inner_.charge(copied_bytes); }

 private:
  Runtime& inner_;
  Monitor::Host& host_;
};

}  // namespace

std::unique_ptr<transport::Runtime> watch(transport::Runtime& inner, Monitor::Host& host) {
  return std::make_unique<WatchedRuntime>(inner, host);
}

}  // namespace weir::props
