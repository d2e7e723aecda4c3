#pragma once

#include <string>
#include <string_view>

namespace weir::plot {

// What XML cannot hold, such as a control character or a byte that is not UTF-8, becomes U+FFFD.
std::string printable(std::string_view text);

// The printable text, as character data of HTML or XML.
std::string escape(std::string_view text);

}  // namespace weir::plot
