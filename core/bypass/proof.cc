#include "core/bypass/proof.h"

#include <arpa/inet.h>
#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/crypto_verify_16.h>
#include <sodium/utils.h>

#include <cstring>
#include <string_view>

// None of these calls needs sodium_init(), which would read the random device and take a lock.
namespace weir::bypass {
namespace {

constexpr std::string_view kPurpose = "Weir bypass";

// An IPv4 address takes its mapped form.
std::array<std::uint8_t, 18> place_of(const Address& address) {
  std::array<std::uint8_t, 18> place{};
  if (address.is_ipv6()) {
    std::memcpy(place.data(),
                &reinterpret_cast<const sockaddr_in6*>(address.as_sockaddr())->sin6_addr, 16);
  } else {
    place[10] = place[11] = 0xff;
    std::memcpy(&place[12], &reinterpret_cast<const sockaddr_in*>(address.as_sockaddr())->sin_addr,
                4);
  }
  const std::uint16_t port = htons(address.port());
  std::memcpy(&place[16], &port, sizeof port);
  return place;
}

const unsigned char* raw(const void* bytes) { return static_cast<const unsigned char*>(bytes); }

}  // namespace

bool is_same_place(const Address& one, const Address& other) {
  return place_of(one) == place_of(other);
}

Key::Key(std::span<const std::byte> secret) {
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, raw(secret.data()), secret.size());
  crypto_auth_hmacsha256_update(&state, raw(kPurpose.data()), kPurpose.size());
  crypto_auth_hmacsha256_final(&state, derived_.data());
}

Key::~Key() { sodium_memzero(derived_.data(), derived_.size()); }

wire::Tag Key::sign(Step step, const Transcript& transcript, const wire::Hello& hello) const {
  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, derived_.data(), derived_.size());
  const auto add = [&state](const auto& field) {
    crypto_auth_hmacsha256_update(&state, raw(&field), sizeof field);
  };
  add(wire::kVersion);
  add(step);
  for (const Transcript::End* end : {&transcript.dialler, &transcript.listener}) {
    add(place_of(end->tcp));
    add(end->gid);
    add(htonl(end->queue_pair));
    add(end->nonce);
  }
  add(transcript.link);
  wire::Hello body = hello;
  body.tag = {};
  add(body.encode());

  std::array<unsigned char, crypto_auth_hmacsha256_BYTES> whole{};
  crypto_auth_hmacsha256_final(&state, whole.data());
  wire::Tag tag;
  std::memcpy(tag.data(), whole.data(), tag.size());
  return tag;
}

bool Key::verify(const wire::Tag& tag, Step step, const Transcript& transcript,
                 const wire::Hello& hello) const {
  return crypto_verify_16(raw(tag.data()), raw(sign(step, transcript, hello).data())) == 0;
}

}  // namespace weir::bypass
