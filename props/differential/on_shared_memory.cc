// With the preload's calls, this makes a library that treats loopback as libweir-rsocket does. So
// the cases, which call libc's names, can judge the layers that those two have in common.
#include "core/posix/direct.h"

namespace {

// Before the preload's own.
[[gnu::constructor(101)]] void start() { weir::posix::use_shared_memory(); }

}  // namespace
