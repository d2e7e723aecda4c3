#pragma once

// States what Weir's own logic guarantees, in every build. Never use it on what a peer or a caller
// supplies: those get an error.
#define WEIR_ASSERT(condition)                       \
  (__builtin_expect(static_cast<bool>(condition), 1) \
       ? static_cast<void>(0)                        \
       : ::weir::assertion_failed(#condition, __FILE__, __LINE__))

namespace weir {

// Prints the condition and aborts.
[[noreturn, gnu::cold]] void assertion_failed(const char* condition, const char* file, int line);

}  // namespace weir
