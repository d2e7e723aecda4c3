// `weir key`: makes the secret that hosts share.
#pragma once

#include <string>

namespace weir::cli {

struct KeyCommand {
  std::string path;  // Empty for the file that a program would read first.
  bool replaces = false;
};

// Returns what to print. The file appears whole or not at all, and no other user can ever read it.
std::string make_key(const KeyCommand& command);

}  // namespace weir::cli
