#pragma once

namespace weir::preload {

// If `fd` is 0, 1 or 2 and only Weir has all of its bytes, gives stdio a stream that reaches them
// in place of the standard one. Returns `fd`.
int follow_standard_stream(int fd);

}  // namespace weir::preload
