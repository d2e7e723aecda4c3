#include "weir/address.h"

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <cstring>
#include <string>

namespace weir {
namespace {

using namespace std::string_literals;

Address parse(std::string_view text) { return Address::parse(text).value(); }

template <typename Raw>
Result<Address> from(const Raw& raw, socklen_t length = sizeof(Raw)) {
  return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&raw), length);
}

TEST(Address, IsAnyAddressAndAnyPortByDefault) {
  EXPECT_EQ(Address{}, parse("0.0.0.0:0"));
  EXPECT_TRUE(Address{}.is_wildcard());
}

TEST(Address, PrintsWhatItParses) {
  for (const char* text : {"192.0.2.1:7471", "0.0.0.0:65535", "[2001:db8::1]:1", "[::]:0",
                           "[::ffff:192.0.2.1]:80", "[fe80::1%lo]:7471"}) {
    EXPECT_EQ(parse(text).to_string(), text);
  }
  EXPECT_EQ(parse("[2001:DB8:0::01]:007").to_string(), "[2001:db8::1]:7");
}

TEST(Address, KnowsItsParts) {
  const Address v4 = parse("192.0.2.1:258");
  const Address v6 = parse("[2001:db8::1]:258");
  EXPECT_FALSE(v4.is_ipv6());
  EXPECT_TRUE(v6.is_ipv6());
  EXPECT_FALSE(v4.is_wildcard() || v6.is_wildcard());
  EXPECT_TRUE(parse("[::]:5").is_wildcard());
  EXPECT_EQ(v4.port(), 258);
  EXPECT_EQ(v6.port(), 258);
  EXPECT_EQ(v4.with_port(9), parse("192.0.2.1:9"));
  EXPECT_EQ(v6.with_port(9), parse("[2001:db8::1]:9"));
  EXPECT_EQ(v4.sockaddr_length(), sizeof(sockaddr_in));
  EXPECT_EQ(v6.sockaddr_length(), sizeof(sockaddr_in6));
}

TEST(Address, DiffersByFamilyHostPortAndScope) {
  EXPECT_NE(parse("0.0.0.0:1"), parse("[::]:1"));
  EXPECT_NE(parse("192.0.2.1:1"), parse("192.0.2.2:1"));
  EXPECT_NE(parse("192.0.2.1:1"), parse("192.0.2.1:2"));
  EXPECT_NE(parse("[fe80::1%1]:1"), parse("[fe80::1%2]:1"));
}

TEST(Address, RefusesAMalformedHostAndShowsTheRightForm) {
  for (const std::string& text :
       {""s, "192.0.2.1"s, ":1"s, "1.2:1"s, "256.0.0.1:1"s, "localhost:1"s, "2001:db8::1:1"s,
        "[]:1"s, "[:1"s, "[::1:1"s, "[192.0.2.1]:1"s, "[localhost]:1"s, "192.0.2.1\0x:1"s}) {
    const Error error = Address::parse(text).error();
    EXPECT_EQ(error.code(), std::errc::invalid_argument) << text;
    EXPECT_NE(std::strstr(error.message(), "192.0.2.1:7471"), nullptr) << text;
  }
}

TEST(Address, RefusesABadPortAndNamesTheRange) {
  for (const char* port : {"", "65536", "-1", "1x", "http", "99999999999999999999"}) {
    EXPECT_NE(std::strstr(Address::parse("192.0.2.1:"s + port).error().message(), "65535"), nullptr)
        << port;
  }
}

TEST(Address, IgnoresPaddingAndFlowLabels) {
  sockaddr_in v4{AF_INET, htons(7), {htonl(0xc0000201)}, {1, 2, 3, 4, 5, 6, 7, 8}};
  EXPECT_EQ(from(v4).value(), parse("192.0.2.1:7"));
  sockaddr_in6 v6{AF_INET6, htons(7), 12345, in6addr_loopback, 0};
  EXPECT_EQ(from(v6).value(), parse("[::1]:7"));
}

TEST(Address, RefusesAShortOrForeignSockaddr) {
  sockaddr_in6 raw{};
  raw.sin6_family = AF_INET6;
  EXPECT_EQ(from(raw, sizeof raw - 1).error().code(), std::errc::invalid_argument);
  raw.sin6_family = AF_INET;
  EXPECT_EQ(from(raw, sizeof(sockaddr_in) - 1).error().code(), std::errc::invalid_argument);
  raw.sin6_family = AF_UNIX;
  EXPECT_EQ(from(raw).error().code(), std::errc::address_family_not_supported);
  EXPECT_EQ(Address::from_sockaddr(nullptr, sizeof raw).error().code(),
            std::errc::invalid_argument);
}

}  // namespace
}  // namespace weir
