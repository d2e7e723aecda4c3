// A connection's handshake, in both roles.
#include <algorithm>
#include <array>
#include <utility>

#include "core/protocol/errors.h"
#include "core/protocol/referral.h"
#include "core/socket/connection.h"
#include "core/socket/listening_port.h"

namespace weir::sockets {

using transport::Event;
using transport::EventKind;

Result<std::shared_ptr<Connection>> Connection::connect(Progress& progress, const Address& peer,
                                                        const Settings& settings,
                                                        const Address& local) {
  const Result<Settings> resolved = resolve(settings);
  if (!resolved) return resolved.error();
  return progress.keep([&]() -> Result<std::shared_ptr<Connection>> {
    auto queue_pair = progress.transport().resolve(peer, local);
    if (!queue_pair) return queue_pair.error();
    return std::make_shared<Connection>(progress, std::move(*queue_pair), peer, *resolved);
  });
}

Status Connection::accept(Progress& progress, std::unique_ptr<transport::QueuePair> request,
                          const protocol::Greeting& peer, const Settings& settings,
                          std::shared_ptr<ListeningPort> port) {
  // This is the progress task, so nobody else can reach the connection until it is kept.
  const Address peer_address = request->peer_address();
  auto connection =
      std::make_shared<Connection>(progress, std::move(request), peer_address, settings);
  const Result<protocol::Greeting> greeting = connection->open_stream();
  if (!greeting) return greeting.error();
  connection->stream_->meet(peer);
  connection->state_ = State::kAccepting;
  connection->port_ = std::move(port);

  Status status = connection->queue_pair_->accept(greeting->encode());
  if (status) status = progress.keep([&] { return Result(connection); }).error();
  if (!status) connection->queue_pair_->disconnect();
  return status;
}

Result<protocol::Greeting> Connection::open_stream() {
  local_address_ = queue_pair_->local_address();
  Result<protocol::Setup> setup = memory_.provide(progress_, *queue_pair_, settings_);
  if (!setup) return setup.error();
  setup->counters = &counters_;
  if (runtime_.charges()) setup->meter = this;
  return stream_.emplace(*setup).open();
}

Status Connection::advance_set_up(const Event& event) {
  using protocol::Referral;
  if (event.kind == EventKind::kFailed) {
    const std::optional<Referral> referral = Referral::decode(event.private_data);
    if (referral && settings_.follows_referrals) referral_ = referral->port;
    return event.error;
  }

  if (state_ == State::kResolving) {
    const Result<protocol::Greeting> greeting = open_stream();
    if (!greeting) return greeting.error();
    state_ = State::kConnecting;
    if (!settings_.follows_referrals) return queue_pair_->connect(greeting->encode());
    std::array<std::byte, protocol::Greeting::kBytes + Referral::kBytes> request;
    std::ranges::copy(Referral{}.encode(),
                      std::ranges::copy(greeting->encode(), request.begin()).out);
    return queue_pair_->connect(request);
  }

  if (state_ == State::kConnecting) {
    if (event.kind != EventKind::kEstablished) return protocol::kReset;
    const Result<protocol::Greeting> peer = protocol::Greeting::decode(event.private_data);
    if (!peer) return peer.error();
    stream_->meet(*peer);
  }

  // A quick peer may have connected, sent and left before the acceptor hears of any of it.
  state_ = State::kOpen;
  if (Directory* const directory = progress_.directory()) {
    line_ = directory->list_connection(local_address_, peer_address_);
    gauges_ = line_->gauges();
  }
  if (event.kind == EventKind::kDisconnected) {
    disconnect();
  } else {
    stream_->start();
  }
  return {};
}

}  // namespace weir::sockets
