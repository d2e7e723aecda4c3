#include "sim/kernel.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "sim/stage.h"

// The library wants this symbol, but only its own main() would call it.
extern "C" [[gnu::weak]] int sc_main(int /*argc*/, char* /*argv*/[]) { return EXIT_FAILURE; }

namespace weir::sim {
namespace {

std::atomic_flag kernel_exists;

sc_core::sc_time duration(Picoseconds time) { return sc_core::sc_time::from_value(time); }

}  // namespace

// The two globals belong to Accellera's implementation. Its default resolution is a picosecond.
Kernel::Kernel(Environment& environment) : environment_(environment) {
  if (kernel_exists.test_and_set()) {
    throw std::logic_error("a process can hold one simulation at a time; destroy the other first");
  }
  context_ = std::make_unique<sc_core::sc_simcontext>();
  sc_core::sc_curr_simcontext = sc_core::sc_default_global_context = context_.get();
  sc_core::sc_report_handler::set_actions(sc_core::SC_ID_NO_SC_START_ACTIVITY_,
                                          sc_core::SC_DO_NOTHING);
}

Kernel::~Kernel() {
  // The modules have cancelled their events. Looking for the next one frees the cancelled entries,
  // which the context's destructor would leak.
  sc_core::sc_pending_activity_at_future_time(context_.get());
  context_.reset();
  sc_core::sc_curr_simcontext = sc_core::sc_default_global_context = nullptr;
  kernel_exists.clear();
}

Kernel::End Kernel::run(Picoseconds until) {
  const auto advance = [&](sc_core::sc_starvation_policy policy) {
    sc_core::sc_start(duration(until - context_->time_stamp().value()), policy);
    environment_.advance_to(context_->time_stamp().value());
  };
  started_ = true;
  stopped_ = false;
  environment_.set_horizon(until);
  advance(sc_core::SC_EXIT_ON_STARVATION);
  if (stopped_) return End::kStopped;
  if (!sc_core::sc_pending_activity(context_.get())) return End::kNothingLeft;
  if (environment_.now() < until) advance(sc_core::SC_RUN_TO_TIME);
  return End::kTimeUp;
}

void Kernel::stop() {
  stopped_ = true;
  environment_.set_horizon(0);
  sc_core::sc_pause();
}

Stage::Stage(const sc_core::sc_module_name& name, Environment& environment)
    : sc_module(name), environment_(environment) {
  SC_METHOD(activate);
  sensitive << soon_ << late_;
  dont_initialize();
}

void Stage::activate() {
  const Picoseconds time = simcontext()->time_stamp().value();
  environment_.advance_to(time);
  if (late_at_ <= time) late_at_ = kNoTime;
  const Picoseconds still_pending = soon_at_ > time ? soon_at_ : kNoTime;

  soon_at_ = 0;  // Whatever is added meanwhile, step() accounts for.
  Picoseconds next = step();
  for (; is_first(next); next = step()) environment_.advance_to(next);
  soon_at_ = still_pending;
  wake_at(next);
}

// If nothing else happens before then, a round through the kernel would change only its clock.
bool Stage::is_first(Picoseconds time) {
  if (time >= environment_.horizon() || simcontext()->pending_activity_at_current_time())
    return false;
  sc_core::sc_time other;
  return !simcontext()->next_time(other) || time < other.value();
}

void Stage::schedule(Picoseconds time) {
  constexpr Picoseconds kSoon = 200 * kMicrosecond;
  constexpr Picoseconds kLatest = kSecond;  // Bounds the life of an overridden notification.

  const Picoseconds delay = std::min(time - std::min(time, now()), kLatest);
  const Picoseconds lead = now() - simcontext()->time_stamp().value();
  if (delay <= kSoon) {
    soon_at_ = now() + delay;
    soon_.notify(duration(lead + delay));
  } else if (now() + delay < late_at_) {
    late_at_ = now() + delay;
    late_.notify(duration(lead + delay));
  }
}

class Alarm::Process final : public Stage {
 public:
  Process(const sc_core::sc_module_name& name, Environment& environment,
          std::function<Picoseconds()> step)
      : Stage(name, environment), step_(std::move(step)) {}

 private:
  Picoseconds step() override { return step_(); }

  std::function<Picoseconds()> step_;
};

Alarm::Alarm(const char* name, Environment& environment, std::function<Picoseconds()> step)
    : process_(std::make_unique<Process>(name, environment, std::move(step))) {}

Alarm::~Alarm() = default;

void Alarm::wake_at(Picoseconds time) { process_->wake_at(time); }

}  // namespace weir::sim
