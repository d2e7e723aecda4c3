#pragma once

#include <gtest/gtest.h>

#include "props/stand_in/device_address.h"

namespace weir::stand_in {

// Fails the test unless the stand-in carries bytes while this lives. Shared memory or TCP would
// pass most tests too.
class ExpectCarried {
 public:
  ExpectCarried() { carried_bytes(); }
  ExpectCarried(const ExpectCarried&) = delete;
  ExpectCarried& operator=(const ExpectCarried&) = delete;
  ~ExpectCarried() { EXPECT_TRUE(carried_bytes()) << "no byte went through the stand-in"; }
};

}  // namespace weir::stand_in
