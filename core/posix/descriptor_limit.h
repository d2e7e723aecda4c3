// A bypass never causes the program's EMFILE: it closes first.
#pragma once

#include <cerrno>
#include <type_traits>

#include "core/posix/table.h"

namespace weir::posix {

// Closes every bypass, and waits for that. A second call frees what their unread bytes hold. False,
// with errno kept, if it freed no descriptor.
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
  constexpr bool kIsPointer = std::is_pointer_v<decltype(result)>;
  const auto has_failed = [&] {
    if constexpr (kIsPointer) {
      return result == nullptr;
    } else {
      return result < 0;
    }
  };
  for (int round = 0; round < 2 && has_failed() && errno == EMFILE && free_descriptors(); ++round) {
    result = call();
  }
  if constexpr (!kIsPointer) note_new_descriptor(result);
  return result;
}

}  // namespace weir::posix
