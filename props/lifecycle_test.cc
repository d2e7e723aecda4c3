// Set-up, the ways of ending, and fatal faults. In each case every invariant holds: above all, no
// call waits for ever, no lost byte hides behind a clean end, and nothing leaks.
#include <gtest/gtest.h>

#include <filesystem>

#include "props/property.h"
#include "props/run/simulate.h"
#include "props/scenario/file.h"

namespace weir::props {
namespace {

using enum Rare;

auto strike_with(Blow blow) {
  return [blow](Scenario& scenario) {
    scenario.fatal = {blow, scenario.seed % 2 == 0, 1 + scenario.seed % 500};
  };
}

TEST(Lifecycle, ConnectionsMayBeginAndEndInAnyWay) {
  expect_invariants_hold({
      .family = Family::kLifecycle,
      .cases = 600,
      .must_reach = {kSelfConnect, kConnectRefused, kConnectAbandoned, kHalfClose,
                     kCloseWithHeldBytes, kExitWithHeldBytes, kReset, kLateEvent,
                     kTimeOutUnderTraffic, kSharedQueue},
  });
}

TEST(Lifecycle, BothEndsMayCloseAtOnce) {
  expect_invariants_hold({
      .family = Family::kLifecycle,
      .cases = 200,
      .aim =
          [](Scenario& scenario) {
            // Ends that do the same are done at about the same time.
            for (Connection& connection : scenario.connections) {
              connection.connector.ending = Ending::kClose;
              connection.acceptor = connection.connector;
            }
          },
      .must_reach = {kSimultaneousClose},
  });
}

TEST(Faults, AKilledPeerWakesEveryCall) {
  expect_invariants_hold({
      .family = Family::kFaults,
      .cases = 150,
      .aim = strike_with(Blow::kKill),
      .must_reach = {kPeerKilled},
  });
}

TEST(Faults, ADeadDeviceFailsItsSockets) {
  expect_invariants_hold({
      .family = Family::kFaults,
      .cases = 150,
      .aim = strike_with(Blow::kDeviceFatal),
      .must_reach = {kDeviceFatal, kLateEvent},
  });
}

TEST(Faults, ADeadLinkFailsRequestsAndHidesNoData) {
  expect_invariants_hold({
      .family = Family::kFaults,
      .cases = 200,
      .aim =
          [](Scenario& scenario) {
            strike_with(Blow::kLinkDown)(scenario);
            for_each_end(scenario, [](End& end) {
              for (Task& task : end.tasks) {
                for (Step& step : task.steps) {
                  if (step.action != Action::kReceiveToEnd) continue;
                  step = {.action = Action::kReceiveAll, .bytes = step.bytes, .times = 10'000};
                }
              }
            });
          },
      .must_reach = {kLinkDown, kFailedCompletion, kErrorCutsWaitAll, kInexactFlush},
  });
}

TEST(Faults, DevicesMayGiveLessThanWasAsked) {
  expect_invariants_hold({
      .family = Family::kFaults,
      .cases = 200,
      .aim =
          [](Scenario& scenario) {
            scenario.fatal = {.kind = Blow::kRefuseRegistration,
                              .registrations = scenario.seed % 16};
          },
      .must_reach = {kRegistrationRefused, kInlineReduced, kQueueClamped},
  });
}

TEST(Regressions, ScenariosThatOnceFailedPass) {
  int files = 0;
  for (const auto& file : std::filesystem::directory_iterator("props/regressions")) {
    const props::Run run = simulate(load(file.path()));
    EXPECT_FALSE(run.violation) << file.path() << ": " << run.violation->detail;
    ++files;
  }
  EXPECT_GT(files, 0);
}

}  // namespace
}  // namespace weir::props
