#include "tools/model/plot/markup.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace weir::plot {

std::string printable(std::string_view text) {
  using nlohmann::json;
  const std::string replacement = "\uFFFD";
  // The JSON library is the one at hand that mends UTF-8.
  std::string mended = json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
  for (const char* no_character : {"\uFFFE", "\uFFFF"}) {
    for (std::size_t at = 0; (at = mended.find(no_character, at)) != std::string::npos;) {
      mended.replace(at, replacement.size(), replacement);
    }
  }
  std::string shown;
  for (const char byte : mended) {
    shown += static_cast<unsigned char>(byte) < ' ' ? replacement : std::string(1, byte);
  }
  return shown;
}

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char byte : printable(text)) {
    if (std::string_view("<>&\"'").find(byte) == std::string_view::npos) {
      escaped += byte;
    } else {
      escaped += fmt::format("&#{};", int{byte});
    }
  }
  return escaped;
}

}  // namespace weir::plot
