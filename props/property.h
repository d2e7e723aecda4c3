// RapidCheck properties over scenarios, for GoogleTest. RapidCheck is compiled once, behind this.
#pragma once

#include <functional>
#include <initializer_list>

#include "props/run/run.h"
#include "props/scenario/generate.h"
#include "props/scenario/scenario.h"

namespace weir::props {

struct Property {
  Family family;
  int cases;

  // Narrows each generated scenario to the property's subject.
  std::function<void(Scenario&)> aim{};

  // The test fails if no case reaches one of these.
  std::initializer_list<Rare> must_reach;
};

// Fails the current test unless every invariant holds in every case. A failure is shrunk, printed,
// and saved among the test's outputs for `weir replay`.
void expect_invariants_hold(const Property& property);

// Calls `change` for both ends of every connection.
void for_each_end(Scenario& scenario, const std::function<void(End&)>& change);

// Fails the current test unless `body`, which may use RapidCheck's generators and assertions,
// passes that many cases. Seeds are fixed, but for each run of Bazel's --runs_per_test and for
// RapidCheck's own RC_PARAMS, which then sets the number of cases too, unless it is only
// noshrink=1.
void check_property(int cases, const std::function<void()>& body);

}  // namespace weir::props
