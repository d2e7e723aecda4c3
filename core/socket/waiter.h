// The one way in which a call waits: it tries, spins for a moment, then arms and sleeps.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/socket/deadline.h"
#include "core/socket/endpoint.h"
#include "core/socket/errors.h"
#include "core/socket/spin.h"
#include "core/transport/runtime.h"
#include "weir/result.h"

namespace weir::sockets {

// One task's sleep until any of several endpoints changes.
class Sleeper final : public Watcher {
 public:
  explicit Sleeper(transport::Runtime& runtime)
      : mutex_(runtime.make_mutex()), woken_(runtime.make_condition()) {}

  void wake() override;

  // Returns at once if wake() was called since the last time.
  transport::Wake sleep(transport::Time deadline, const char* reason);

 private:
  std::unique_ptr<transport::Mutex> mutex_;  // Taken last of all.
  std::unique_ptr<transport::Condition> woken_;
  bool was_woken_ = false;
};

// What one try of a call came to.
enum class Attempt : std::uint8_t {
  kDone,
  kAdvanced,  // It moved some bytes, so more may soon follow.
  kBlocked,
};

struct Wait {
  Duration timeout;
  const char* reason;  // As for Condition::wait().
  bool spins = true;   // Only completions come soon enough for that to pay.
};

// Any task may call it.
class Waiter {
 public:
  Waiter(transport::Runtime& runtime, Duration spin)
      : runtime_(runtime), spin_(spin), mutex_(runtime.make_mutex()) {}

  // For a call whose first try was not its last. Calls attempt(will_sleep) until that is kDone, or
  // fails with kWouldBlock or kInterrupted. With `will_sleep`, the attempt must first make sure
  // that the endpoints wake their watchers for whatever comes next. `endpoints` is like an array of
  // pointers, some of which may be null.
  template <typename Endpoints, typename Try>
  Status wait(const Endpoints& endpoints, const Wait& wait, Try attempt);

 private:
  // Has a sleeper watch the endpoints, from when it is first asked for.
  template <typename Endpoints>
  class Watch {
   public:
    Watch(Waiter& waiter, const Endpoints& endpoints) : waiter_(waiter), endpoints_(endpoints) {}
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    ~Watch() {
      if (!sleeper_) return;
      for_each(&Endpoint::remove_watcher);
      waiter_.give_back(std::move(sleeper_));
    }

    Sleeper& sleeper() {
      if (sleeper_) return *sleeper_;
      sleeper_ = waiter_.borrow();
      for_each(&Endpoint::add_watcher);
      return *sleeper_;
    }

   private:
    void for_each(void (Endpoint::*call)(Watcher&)) {
      for (std::size_t i = 0; i < endpoints_.size(); ++i) {
        if (Endpoint* const endpoint = endpoints_[i]) (endpoint->*call)(*sleeper_);
      }
    }

    Waiter& waiter_;
    const Endpoints& endpoints_;
    std::unique_ptr<Sleeper> sleeper_;
  };

  std::unique_ptr<Sleeper> borrow();
  void give_back(std::unique_ptr<Sleeper> sleeper);

  transport::Runtime& runtime_;
  const Duration spin_;
  const std::unique_ptr<transport::Mutex> mutex_;
  std::vector<std::unique_ptr<Sleeper>> spare_;  // So that sleeping does not allocate.
};

template <typename Endpoints, typename Try>
Status Waiter::wait(const Endpoints& endpoints, const Wait& wait, Try attempt) {
  if (wait.timeout <= Duration::zero()) {
    runtime_.pause();
    return kWouldBlock;
  }
  transport::Time now = runtime_.now();
  Spin spin(runtime_, wait.spins ? spin_ : Duration::zero(), now);
  for (std::size_t i = 0; wait.spins && i < endpoints.size(); ++i) {
    if (Endpoint* const endpoint = endpoints[i]) spin.consult(endpoint->begin_wait());
  }
  const transport::Time deadline = deadline_after(now, wait.timeout);

  Watch<Endpoints> watch(*this, endpoints);
  while (now < deadline) {
    auto wake = transport::Wake::kNotified;
    Attempt outcome = Attempt::kBlocked;
    if (!spin.turn(now)) {
      Sleeper& sleeper = watch.sleeper();
      outcome = attempt(true);
      if (outcome == Attempt::kBlocked) wake = sleeper.sleep(deadline, wait.reason);
    }
    if (outcome == Attempt::kBlocked) outcome = attempt(false);
    if (outcome == Attempt::kDone) {
      spin.succeeded(spin.yields() ? runtime_.now() : now);
      return {};
    }
    if (wake == transport::Wake::kInterrupted) return kInterrupted;
    now = runtime_.now();
    if (outcome == Attempt::kAdvanced) spin.succeeded(now);
  }
  return kWouldBlock;
}

}  // namespace weir::sockets
