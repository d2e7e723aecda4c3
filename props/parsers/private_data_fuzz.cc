// The private data of a connection request or a reply.
#include <algorithm>

#include "core/protocol/wire.h"
#include "props/parsers/fuzz.h"

namespace weir::protocol {
namespace {

using Bytes = std::span<const std::byte>;

std::uint64_t big_endian(Bytes bytes, std::size_t offset, std::size_t length) {
  std::uint64_t value = 0;
  for (const std::byte byte : bytes.subspan(offset, length)) {
    value = value << 8 | std::to_integer<std::uint64_t>(byte);
  }
  return value;
}

// The layout of docs/protocol.md, read a second way.
bool can_carry_a_stream(Bytes bytes) {
  if (bytes.size() < 40 || big_endian(bytes, 0, 1) != 1) return false;
  const std::uint64_t buffer_bytes = big_endian(bytes, 36, 4);
  return big_endian(bytes, 2, 2) != 0 && big_endian(bytes, 20, 4) >= 2 && buffer_bytes != 0 &&
         big_endian(bytes, 24, 8) <= UINT64_MAX - buffer_bytes;
}

void check_greeting(Bytes bytes) {
  const Result<Greeting> greeting = Greeting::decode(bytes);
  WEIR_ASSERT(static_cast<bool>(greeting) == can_carry_a_stream(bytes));
  if (!greeting) return;
  WEIR_ASSERT(greeting->credit == big_endian(bytes, 2, 2));
  WEIR_ASSERT(greeting->answers_recalls == (big_endian(bytes, 1, 1) >= 0x80));
  WEIR_ASSERT(greeting->table.address == big_endian(bytes, 8, 8));
  WEIR_ASSERT(greeting->first_buffer.key == big_endian(bytes, 32, 4));
  WEIR_ASSERT(expressible_iomap_slots(greeting->iomap_slots) == greeting->iomap_slots);

  const auto encoded = greeting->encode();
  WEIR_ASSERT(Greeting::decode(encoded).value() == *greeting);
  WEIR_ASSERT(std::ranges::equal(Bytes(encoded).subspan(8), bytes.subspan(8, 32)));
}

}  // namespace
}  // namespace weir::protocol

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weir::protocol;
  const Bytes bytes = std::as_bytes(std::span(data, size));
  check_greeting(bytes);
  return 0;
}
