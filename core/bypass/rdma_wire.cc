#include "core/bypass/rdma_wire.h"

#include <algorithm>

namespace weir::bypass::wire {
namespace {

// rsockets reads the first byte as a version, and refuses this one.
constexpr std::uint32_t kMagic = 0x57'65'69'72;  // "Weir"
constexpr std::uint8_t kHello = 1;
constexpr std::uint8_t kNotice = 2;

// These two walk a list of fields, which lie end to end, most significant byte first.
struct Writer {
  std::span<std::byte> rest;

  template <typename Field>
  void operator()(const Field& field) {
    auto value = static_cast<std::uint64_t>(field);
    for (std::size_t i = sizeof field; i-- != 0; value >>= 8)
      rest[i] = static_cast<std::byte>(value);
    rest = rest.subspan(sizeof field);
  }
  void operator()(const Tag& field) {
    for (const std::byte byte : field) (*this)(byte);
  }
};

struct Reader {
  std::span<const std::byte> rest;

  template <typename Field>
  void operator()(Field& field) {
    std::uint64_t value = 0;
    for (const std::byte byte : rest.first(sizeof field)) {
      value = value << 8 | std::to_integer<std::uint64_t>(byte);
    }
    field = static_cast<Field>(value);
    rest = rest.subspan(sizeof field);
  }
  void operator()(Tag& field) {
    for (std::byte& byte : field) (*this)(byte);
  }
};

void walk(auto visit, auto&... fields) { (visit(fields), ...); }

void walk_greeting(auto visit, auto& magic, auto& self) {
  walk(visit, magic, self.version, self.kind, self.port, self.nonce, self.tag);
}

void walk_hello(auto visit, auto& type, auto& self) {
  walk(visit, type, self.credits, self.ring_address, self.ring_key, self.ring_bytes, self.received,
       self.tag);
}

void walk_notice(auto visit, auto& type, auto& self) {
  walk(visit, type, self.credits, self.is_goodbye, self.sender.stage, self.reader.stage,
       self.sender.turn, self.sender.tcp_end, self.sender.sent, self.reader.turn, self.reader.limit,
       self.reader.taken, self.received);
}

}  // namespace

std::optional<Greeting> Greeting::decode(std::span<const std::byte> bytes) {
  if (bytes.size() < kBytes) return std::nullopt;
  std::uint32_t magic = 0;
  Greeting greeting;
  walk_greeting(Reader{bytes}, magic, greeting);
  if (magic != kMagic) return std::nullopt;
  if (greeting.version == kVersion && greeting.kind > Kind::kDeviceFailed) return std::nullopt;
  return greeting;
}

std::array<std::byte, Greeting::kBytes> Greeting::encode() const {
  std::array<std::byte, kBytes> bytes{};
  walk_greeting(Writer{bytes}, kMagic, *this);
  return bytes;
}

std::optional<Hello> Hello::decode(MessageView bytes) {
  std::uint8_t type = 0;
  Hello hello;
  walk_hello(Reader{bytes}, type, hello);
  const bool is_usable = hello.ring_bytes <= kMaxRingBytes &&
                         hello.ring_address + hello.ring_bytes >= hello.ring_address &&
                         hello.credits >= kMinCredits && hello.credits <= kMaxCredits;
  return type == kHello && is_usable ? std::optional(hello) : std::nullopt;
}

Message Hello::encode() const {
  Message bytes{};
  walk_hello(Writer{bytes}, kHello, *this);
  return bytes;
}

std::optional<Notice> Notice::decode(MessageView bytes) {
  std::uint8_t type = 0;
  Notice notice;
  walk_notice(Reader{bytes}, type, notice);
  const bool has_stages = notice.sender.stage <= protocol::SenderNotice::Stage::kRetired &&
                          notice.reader.stage <= protocol::ReaderNotice::Stage::kLeft;
  return type == kNotice && has_stages ? std::optional(notice) : std::nullopt;
}

Message Notice::encode() const {
  Message bytes{};
  walk_notice(Writer{bytes}, kNotice, *this);
  return bytes;
}

}  // namespace weir::bypass::wire
