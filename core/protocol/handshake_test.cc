#include "core/protocol/handshake.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/transport/errors.h"

namespace weir::protocol {
namespace {

using transport::EventKind;

constexpr Greeting kGreeting{
    .credit = 8, .table = {0x1000, 1, 2}, .first_buffer = {0x2000, 2, 64}, .answers_recalls = true};

transport::Event event(EventKind kind, std::span<const std::byte> private_data = {}) {
  transport::Event event{.kind = kind};
  if (kind == EventKind::kFailed) event.error = transport::kRefused;
  std::ranges::copy(private_data, event.private_data.begin());
  return event;
}

Handshake connecting() {
  Handshake handshake = Handshake::connector();
  EXPECT_TRUE(std::holds_alternative<Handshake::Connect>(
      handshake.on_event(event(EventKind::kRouteResolved))));
  return handshake;
}

std::errc error_of(const Handshake::Step& step) {
  return std::get<Handshake::Fail>(step).error.code();
}

TEST(Handshake, AConnectorOpensWithTheGreetingInTheReply) {
  const Handshake::Step step =
      connecting().on_event(event(EventKind::kEstablished, kGreeting.encode()));
  EXPECT_EQ(std::get<Handshake::Open>(step).peer, kGreeting);
}

TEST(Handshake, AConnectorFailsOnAnyOtherAnswer) {
  EXPECT_EQ(error_of(connecting().on_event(event(EventKind::kEstablished))),
            std::errc::not_supported);
  EXPECT_EQ(error_of(connecting().on_event(event(EventKind::kDisconnected))),
            std::errc::connection_reset);
  EXPECT_EQ(error_of(connecting().on_event(event(EventKind::kFailed))),
            std::errc::connection_refused);
}

TEST(Handshake, AnAcceptorOpensEvenIfThePeerHasAlreadyLeft) {
  for (const EventKind kind : {EventKind::kEstablished, EventKind::kDisconnected}) {
    const auto open =
        std::get<Handshake::Open>(Handshake::acceptor(kGreeting).on_event(event(kind)));
    EXPECT_EQ(open.peer, kGreeting);
    EXPECT_EQ(open.is_disconnected, kind == EventKind::kDisconnected);
  }
}

}  // namespace
}  // namespace weir::protocol
