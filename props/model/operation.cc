#include "props/model/operation.h"

#include <fmt/core.h>

#include <iterator>

namespace weir::props {

std::string describe(const Operation& operation) {
  constexpr const char* kForms[] = {"connect",
                                    "accept",
                                    "close the listener",
                                    "poll everything",
                                    "end {} sends {}",
                                    "end {} receives {}",
                                    "end {} peeks at {}",
                                    "end {} drains",
                                    "end {} shuts output",
                                    "end {} shuts input",
                                    "end {} closes",
                                    "end {} aborts",
                                    "end {} starts a reader",
                                    "end {} starts a poller",
                                    "end {} starts a flood",
                                    "end {} drinks the flood"};
  static_assert(std::size(kForms) == static_cast<std::size_t>(Verb::kCount));
  return fmt::format(fmt::runtime(kForms[static_cast<std::size_t>(operation.verb)]), operation.end,
                     operation.bytes);
}

std::string line(std::size_t end, const std::string& text) {
  return fmt::format("end {}: {}", end, text);
}

std::string letters(std::size_t end, std::size_t offset, std::size_t count) {
  std::string text;
  for (std::size_t i = offset; i < offset + count; ++i) {
    text += static_cast<char>('a' + (7 * end + i + i / 26) % 26);
  }
  return text;
}

}  // namespace weir::props
