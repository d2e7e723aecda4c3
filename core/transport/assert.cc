#include "core/transport/assert.h"

#include <cstdio>
#include <cstdlib>

namespace weir {

void assertion_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "weir: %s:%d: assertion failed: %s\n", file, line, condition);
  std::abort();
}

}  // namespace weir
