// What a fuzz target is written with. It states its properties with WEIR_ASSERT.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "core/transport/assert.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace weir::fuzzing {

// The fuzzer's bytes, taken from the front. Past the end there are zeros.
class Input {
 public:
  Input(const std::uint8_t* data, std::size_t size)
      : rest_(reinterpret_cast<const char*>(data), size) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  template <typename Unsigned>
  Unsigned take() {
    std::uint64_t value = 0;
    for (std::size_t i = 0; i < sizeof(Unsigned) && !rest_.empty(); ++i, rest_.remove_prefix(1)) {
      value |= std::uint64_t{static_cast<std::uint8_t>(rest_.front())} << (8 * i);
    }
    return static_cast<Unsigned>(value);
  }

  std::uint32_t below(std::uint32_t limit) { return take<std::uint8_t>() % limit; }  // Up to 256.
  bool flag() { return below(2) != 0; }

 private:
  std::string_view rest_;
};

// What `parse` returns, or nothing if it refuses. A refusal must name the cause and then the cure.
template <typename Parse>
auto unless_refused(Parse parse) -> std::optional<decltype(parse())> {
  try {
    return parse();
  } catch (const std::invalid_argument& refusal) {
    WEIR_ASSERT(std::string_view(refusal.what()).find("; ") != std::string_view::npos);
    return std::nullopt;
  }
}

}  // namespace weir::fuzzing
