// A bypass never causes the program's EMFILE: it closes first.
#pragma once

#include <cerrno>
#include <type_traits>

#include "core/posix/table.h"

namespace weir::posix {

// Closes every bypass, and waits for that. False, with errno kept, if it freed no descriptor.
bool free_descriptors();

// Starts closing them if the program's new descriptor shows that few are left.
void note_new_descriptor(int fd);

// Makes a call of libc's that takes descriptors, and that fails with -1 or null.
template <typename Call>
auto with_free_descriptor(Call call) {
  auto result = call();
  if (table::own_count() == 0) [[likely]] {
    return result;
  }
  if constexpr (std::is_pointer_v<decltype(result)>) {
    if (result == nullptr && errno == EMFILE && free_descriptors()) result = call();
  } else {
    if (result < 0 && errno == EMFILE && free_descriptors()) result = call();
    note_new_descriptor(result);
  }
  return result;
}

}  // namespace weir::posix
