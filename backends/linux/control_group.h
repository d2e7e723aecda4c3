#pragma once

#include <cstddef>
#include <string>

namespace weir::os {

// The lowest limit on memory of this process's control group and its ancestors, in either version
// of cgroups. SIZE_MAX if there is none. /proc and the mounts are looked for under `root`.
std::size_t control_group_memory_limit(const std::string& root = "");

}  // namespace weir::os
