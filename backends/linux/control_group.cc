#include "backends/linux/control_group.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>

namespace weir::os {
namespace {

// One line of /proc/self/mountinfo.
struct Mount {
  std::string group;  // Which part of the hierarchy is mounted. A container has only its own.
  std::string folder;
  std::string type;
  std::string options;
};

// The kernel writes a space or a backslash in a path as a backslash and three octal digits.
std::string unescape(std::string path) {
  for (auto at = path.find('\\'); at != std::string::npos; at = path.find('\\', at + 1)) {
    const long code = std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

Mount parse_mount(const std::string& line) {
  std::istringstream fields(line);
  Mount mount;
  std::string skipped;
  fields >> skipped >> skipped >> skipped >> mount.group >> mount.folder;
  while (fields >> skipped && skipped != "-") {
  }
  fields >> mount.type >> skipped >> mount.options;
  mount.group = mount.group == "/" ? "" : unescape(mount.group);
  mount.folder = unescape(mount.folder);
  return mount;
}

bool names_memory(const std::string& list) {
  return ("," + list + ",").find(",memory,") != std::string::npos;
}

// Lines are NUMBER:CONTROLLERS:GROUP, and that of version 2 names no controller.
std::optional<std::string> own_group(const std::string& root, bool is_version_2) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (getline(file, number, ':') && getline(file, controllers, ':') && getline(file, group)) {
    if (is_version_2 ? controllers.empty() : names_memory(controllers)) return group;
  }
  return std::nullopt;
}

std::size_t read_limit(const std::string& path) {
  std::size_t bytes = 0;
  return std::ifstream(path) >> bytes ? bytes : SIZE_MAX;  // It may be missing, or say "max".
}

// `below` is empty or begins with a slash.
std::size_t lowest_limit(const std::string& top, std::string below) {
  std::size_t lowest = SIZE_MAX;
  for (;; below.erase(below.rfind('/'))) {
    // Past memory.high a process lives on, but at a crawl.
    for (const char* name : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
      lowest = std::min(lowest, read_limit(top + below + name));
    }
    if (below.empty()) return lowest;
  }
}

}  // namespace

std::size_t control_group_memory_limit(const std::string& root) {
  std::size_t lowest = SIZE_MAX;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; getline(mounts, line);) {
    const Mount mount = parse_mount(line);
    const bool is_version_2 = mount.type == "cgroup2";
    if (!is_version_2 && (mount.type != "cgroup" || !names_memory(mount.options))) continue;
    const std::optional<std::string> group = own_group(root, is_version_2);
    if (!group || !(*group + "/").starts_with(mount.group + "/")) continue;
    lowest = std::min(lowest, lowest_limit(root + mount.folder, group->substr(mount.group.size())));
  }
  return lowest;
}

}  // namespace weir::os
