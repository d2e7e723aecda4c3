// `weir stat`: the sockets of running programs.
#pragma once

#include <string>
#include <vector>

#include "backends/linux/status/listing.h"

namespace weir::cli {

std::string as_text(const std::vector<status::Line>& sockets);
std::string as_json(const std::vector<status::Line>& sockets);

}  // namespace weir::cli
