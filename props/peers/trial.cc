#include "props/peers/trial.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <iostream>
#include <map>

#include "props/property.h"

namespace weir::props::peers {

void check_trials(int cases, std::span<const std::string_view> must_reach,
                  const std::function<void(Trial&)>& play) {
  const rc::Gen<std::uint64_t> seeds = [](const rc::Random& random, int) {
    return rc::shrinkable::just(rc::Random(random).next());
  };
  std::map<std::string_view, int> cases_that_reached;
  int played = 0;
  int first_failure = 0;

  check_property(cases, [&] {
    Trial trial{Dice(*seeds), *rc::gen::container<std::vector<std::uint64_t>>(seeds)};
    ++played;
    try {
      play(trial);
    } catch (const std::runtime_error& error) {
      if (first_failure == 0) first_failure = played;
      RC_FAIL("in case " + std::to_string(first_failure) + ": " + error.what() + "\n" +
              trial.story);
    }
    for (const std::string_view name : trial.reached) ++cases_that_reached[name];
  });

  if (testing::Test::HasFailure()) return;
  for (const std::string_view name : must_reach) {
    std::cout << "  " << cases_that_reached[name] << " cases reached " << name << "\n";
    EXPECT_GT(cases_that_reached[name], 0) << "no case reaches " << name;
  }
}

}  // namespace weir::props::peers
