// Mappings of a memfd that takes memory only where it has been touched. These fail by errno.
#pragma once

#include <cstddef>
#include <span>

#include "backends/linux/pages.h"

namespace weir::os {

std::size_t page_bytes();

// A forked child inherits it.
Pages map_sparse(int descriptor, std::size_t bytes);

// Finds memory for the pages. Touching one that has none is fatal if the host has none left.
[[nodiscard]] bool back_pages(std::span<std::byte> bytes);

// Frees the pages that lie wholly inside. They read as zeros again.
void discard_pages(std::span<std::byte> bytes);

}  // namespace weir::os
