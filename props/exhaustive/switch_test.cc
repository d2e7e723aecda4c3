// Each world spends its states on some of the things that can befall a bypass.
#include <gtest/gtest.h>

#include "props/exhaustive/switch_search.h"

namespace weir::props::exhaustive {
namespace {

TEST(Switch, InSharedMemoryWithKillsForksAndExecs) {
  expect_sound_switches({.is_rdma = false,
                         .ring_bytes = 2,
                         .sender_may_be_killed = true,
                         .sender_has_forked = true,
                         .reader_may_leave = true,
                         .reader_has_forked = true});
}

TEST(Switch, OnRdmaWithAFailedQueuePair) { expect_sound_switches({.link_may_fail = true}); }

TEST(Switch, OnRdmaWithASenderThatIsKilled) {
  expect_sound_switches({.sender_may_be_killed = true, .sender_has_forked = true});
}

TEST(Switch, OnRdmaWithAReaderThatLeaves) {
  expect_sound_switches({.bytes = 2, .reader_may_leave = true, .reader_has_forked = true});
}

}  // namespace
}  // namespace weir::props::exhaustive
