#pragma once

#include <cstddef>
#include <optional>

namespace weir::os {

// How many bytes the kernel lets this process pin, or nothing if there is no limit.
std::optional<std::size_t> locked_memory_limit();

}  // namespace weir::os
