#include "core/bypass/handshake.h"

#include <utility>

#include "core/bypass/errors.h"

namespace weir::bypass {

using Kind = wire::Greeting::Kind;
using Step = Key::Step;

Handshake::Handshake(std::unique_ptr<transport::QueuePair> pair, const Key& key, const Terms& terms,
                     const wire::Tag& link, const wire::Nonce& nonce)
    : queues_(std::make_unique<RdmaQueues>(std::move(pair))),
      path_(dynamic_cast<const transport::Path*>(&queues_->pair())),
      key_(key),
      terms_(terms),
      nonce_(nonce) {
  own().tcp = terms.local;
  peer().tcp = terms.peer;
  transcript_.link = link;
}

Status Handshake::check_device() const {
  if (path_ == nullptr) return kNoDevice;
  return queues_->pair().info().device->limits().is_iwarp ? kIwarp : Status{};
}

Status Handshake::dial() {
  learn_gids();
  own().queue_pair = queues_->pair().info().number;
  own().nonce = nonce_;
  const wire::Greeting dial{.kind = transcript_.link == wire::Tag{} ? Kind::kDial : Kind::kRedial,
                            .port = terms_.local.port(),
                            .nonce = nonce_,
                            .tag = key_.sign(Step::kDial, transcript_)};
  return queues_->pair().connect(dial.encode());
}

Status Handshake::on_answer(std::span<const std::byte> private_data) {
  const std::optional<wire::Greeting> answer = wire::Greeting::decode(private_data);
  if (!answer) return kPortTakenAtPeer;
  if (const Status status = learn_peer(*answer); !status) return status;
  if (!key_.verify(answer->tag, Step::kAnswer, transcript_)) return kWrongKey;
  answer_tag_ = answer->tag;
  return {};
}

Status Handshake::check_dial(const wire::Greeting& dial) {
  if (const Status status = check_device(); !status) return status;
  learn_gids();
  if (const Status status = learn_peer(dial); !status) return status;
  return key_.verify(dial.tag, Step::kDial, transcript_) ? Status{} : kWrongKey;
}

Status Handshake::answer() {
  own().queue_pair = queues_->pair().info().number;
  own().nonce = nonce_;
  answer_tag_ = key_.sign(Step::kAnswer, transcript_);
  const wire::Greeting answer{.kind = Kind::kAnswer, .nonce = nonce_, .tag = answer_tag_};
  return queues_->pair().accept(answer.encode());
}

Status Handshake::send_hello(std::uint64_t received) {
  wire::Hello hello = queues_->hello();
  hello.received = received;
  hello.tag =
      key_.sign(is_dialler() ? Step::kDiallersHello : Step::kListenersHello, transcript_, hello);
  return queues_->send(hello);
}

Result<std::optional<wire::Hello>> Handshake::receive_hello() {
  const Result<std::optional<wire::Hello>> result = queues_->receive_hello();
  if (!result || !*result) return result;
  const wire::Hello& hello = **result;
  const Step step = is_dialler() ? Step::kListenersHello : Step::kDiallersHello;
  if (!key_.verify(hello.tag, step, transcript_, hello)) return kWrongKey;
  if (hello.ring_bytes == 0) return kNoLockedMemoryAtPeer;
  return result;
}

void Handshake::learn_gids() {
  own().gid = path_->local_gid();
  peer().gid = path_->peer_gid();
}

Status Handshake::learn_peer(const wire::Greeting& greeting) {
  if (greeting.version != wire::kVersion) return kOtherVersion;
  const Result<std::uint32_t> number = path_->peer_number();
  if (!number) return kBadHandshake;
  peer().queue_pair = *number;
  peer().nonce = greeting.nonce;
  return {};
}

Error error_of_refusal(std::span<const std::byte> private_data) {
  const std::optional<wire::Greeting> refusal = wire::Greeting::decode(private_data);
  if (!refusal) return kNoWeirAtPeer;
  switch (refusal->version == wire::kVersion ? refusal->kind : Kind::kOtherVersion) {
    case Kind::kOtherVersion:
      return kOtherVersion;
    case Kind::kWrongKey:
      return kWrongKey;
    case Kind::kNoLockedMemory:
      return kNoLockedMemoryAtPeer;
    case Kind::kDeviceFailed:
      return kPeerDeviceFailed;
    default:
      return kNoWeirAtPeer;
  }
}

void refuse(transport::QueuePair& pair, Kind reason) {
  pair.refuse(wire::Greeting{.kind = reason}.encode());
}

}  // namespace weir::bypass
