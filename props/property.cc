#include "props/property.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

#include "props/run/simulate.h"
#include "props/scenario/file.h"
#include "props/scenario/shrink.h"

namespace weir::props {

// RapidCheck finds it by its name.
void showValue(const Scenario& scenario, std::ostream& output) { output << to_text(scenario); }

namespace {

const Scenario* playing = nullptr;

std::string test_name() {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return std::string(test.test_suite_name()) + "." + test.name();
}

void save(const Scenario& scenario) {
  const char* outputs = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR");
  if (outputs == nullptr) return;
  std::ofstream(std::string(outputs) + "/" + test_name() + ".json") << to_text(scenario);
}

// A failed assertion calls abort() itself, so this interrupts nothing that it uses.
void show_what_aborted(int) {
  if (playing == nullptr) return;
  std::cerr << "It aborted in this scenario:\n" << to_text(*playing);
  save(*playing);
}

rc::Seq<Scenario> shrinks(const Scenario& scenario) {
  return rc::makeSeq<std::function<rc::Maybe<Scenario>()>>(
      [scenario, index = std::size_t{0}]() mutable -> rc::Maybe<Scenario> {
        if (std::optional<Scenario> next = simpler(scenario, index++)) return std::move(*next);
        return rc::Nothing;
      });
}

rc::Gen<Scenario> scenarios(const Property& property) {
  return [&property](const rc::Random& random, int) {
    Scenario scenario = generate(property.family, rc::Random(random).next());
    if (property.aim) property.aim(scenario);
    return rc::shrinkable::shrinkRecur(std::move(scenario), &shrinks);
  };
}

}  // namespace

void check_property(int cases, const std::function<void()>& body) {
  rc::detail::TestParams parameters;
  const char* given = std::getenv("RC_PARAMS");
  if (given != nullptr) parameters = rc::detail::configuration().testParams;
  if (given == nullptr || given == std::string("noshrink=1")) {
    const char* run = std::getenv("TEST_RANDOM_SEED");
    parameters.seed = std::hash<std::string>{}(test_name() + (run == nullptr ? "" : run));
    parameters.maxSuccess = cases;
  }

  rc::detail::TestListenerAdapter silence;
  const auto result = rc::detail::checkProperty(rc::detail::toProperty([&] { body(); }),
                                                {test_name(), test_name()}, parameters, silence);
  if (result.is<rc::detail::SuccessResult>()) return;
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  ADD_FAILURE() << message.str();
}

void expect_invariants_hold(const Property& property) {
  std::array<int, kRareStates> cases_that_reached{};
  const auto previous_handler = std::signal(SIGABRT, show_what_aborted);
  check_property(property.cases, [&] {
    const Scenario scenario = *scenarios(property);
    playing = &scenario;
    const Run run = simulate(scenario);
    playing = nullptr;
    for (std::size_t i = 0; i < kRareStates; ++i) cases_that_reached[i] += run.rare[i] != 0;
    if (!run.violation) return;
    save(scenario);  // The last to fail is the smallest.
    RC_FAIL(std::string(name_of(run.violation->invariant)) + ": " + run.violation->detail);
  });
  std::signal(SIGABRT, previous_handler);

  if (testing::Test::HasFailure()) return;
  for (const Rare state : property.must_reach) {
    const int cases = cases_that_reached[static_cast<std::size_t>(state)];
    std::cout << "  " << cases << " cases reached " << name_of(state) << "\n";
    EXPECT_GT(cases, 0) << "the generator no longer reaches " << name_of(state);
  }
}

void for_each_end(Scenario& scenario, const std::function<void(End&)>& change) {
  for (Connection& connection : scenario.connections) {
    change(connection.connector);
    change(connection.acceptor);
  }
}

}  // namespace weir::props
