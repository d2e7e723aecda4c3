#include "backends/shm/queue_pair.h"

#include <sys/epoll.h>

#include <algorithm>
#include <utility>

#include "core/transport/errors.h"
#include "core/transport/loopback.h"

namespace weir::shm {

using transport::Event;
using transport::EventKind;

QueuePair::QueuePair(Device& device, Socket socket, const Address& local, const Address& peer,
                     std::optional<Arena> connectors)
    : device_(device),
      socket_(std::move(socket)),
      info_{device.next_id(), &device, local, peer},
      connectors_(std::move(connectors)) {
  info_.number = static_cast<std::uint32_t>(info_.id);
}

QueuePair::~QueuePair() { stop_watching(); }

Result<transport::QueueSizes> QueuePair::create(transport::QueueSizes wanted,
                                                transport::CompletionQueue& completions) {
  WEIR_ASSERT(!queues_);
  Result<Descriptor> file = Arena::make_file(device_.descriptors);
  if (!file) return file.error();
  Result<Arena> arena = Arena::map(device_.descriptors, *file);
  if (!arena) return arena.error();

  const transport::QueueSizes granted{
      std::min(wanted.send_depth, ControlPage::kMostReceives),
      std::min(wanted.receive_depth, ControlPage::kMostReceives),
      std::min(wanted.inline_bytes, transport::Batch::kMaxInlineBytes)};
  file_ = std::move(*file);
  queues_.emplace(std::move(*arena), socket_, static_cast<CompletionQueue&>(completions), granted,
                  info_.number);
  return granted;
}

Result<std::unique_ptr<transport::Region>> QueuePair::allocate(std::size_t bytes,
                                                               transport::Access access,
                                                               transport::Ordering /*ordering*/) {
  return queues_->regions().allocate(bytes, access);
}

Result<std::span<std::byte>> QueuePair::map(transport::RemoteAddress start, std::size_t bytes) {
  const Arena& peer = queues_->peer();
  auto mapped = peer.at(start, bytes);
  // A quick peer has closed and freed its regions already. What it sent must still be read.
  if (!mapped && peer.control().is_stopped != 0) mapped = peer.at(start.address, bytes);
  if (mapped) return *mapped;
  return kBadPeer;
}

Status QueuePair::connect(std::span<const std::byte> private_data) {
  const Descriptor file = std::move(file_);
  Status status = socket_.connect(info_.peer.port());
  if (status) {
    status = socket_.send({Hello::Kind::kRequest, private_data, transport::unmapped(info_.local),
                           transport::unmapped(info_.peer)},
                          file);
  }
  if (status.error().code() == kConnectorLeft.code()) status = transport::kRefused;

  const auto lock = device_.connection_events.lock();
  stage_ = Stage::kAwaitingReply;
  if (status) status = device_.connection_events.watch(socket_.number(), EPOLLIN, *this);
  if (!status) {
    device_.connection_events.post(
        {.kind = EventKind::kFailed, .endpoint = info_.id, .error = status});
  }
  return {};
}

// Nothing can fail behind the reply, or the connector would take that for a death.
Status QueuePair::accept(std::span<const std::byte> private_data) {
  const Descriptor file = std::move(file_);
  const auto lock = device_.connection_events.lock();
  Status status = establish(*std::exchange(connectors_, std::nullopt));
  if (status) status = socket_.send({Hello::Kind::kAccept, private_data}, file);
  if (status) {
    device_.connection_events.post({EventKind::kEstablished, info_.id});
  } else {
    stop_watching();
  }
  return status;
}

void QueuePair::refuse(std::span<const std::byte> private_data) {
  static_cast<void>(socket_.send({Hello::Kind::kRefuse, private_data}));
}

void QueuePair::disconnect() {
  stop_watching();
  if (queues_) queues_->stop();
  socket_.hang_up();
}

Status QueuePair::establish(Arena peer) {
  queues_->connect(std::move(peer));
  stage_ = Stage::kEstablished;
  const Status status = device_.connection_events.watch(socket_.number(), EPOLLRDHUP, *this);
  return status ? device_.completion_events.watch(socket_.number(), EPOLLIN, doorbell_) : status;
}

void QueuePair::stop_watching() {
  device_.connection_events.forget(socket_.number());
  device_.completion_events.forget(socket_.number());
}

void QueuePair::on_ready(std::vector<Event>& events) {
  if (stage_ == Stage::kEstablished) {
    device_.connection_events.forget(socket_.number());
    const Status status = queues_->doorbell_error();
    events.push_back({.kind = status ? EventKind::kDisconnected : EventKind::kFailed,
                      .endpoint = info_.id,
                      .error = status});
  } else if (std::optional<Event> outcome = read_reply()) {
    if (!outcome->error) stop_watching();
    events.push_back(std::move(*outcome));
  }
}

std::optional<Event> QueuePair::read_reply() {
  const Socket::Received received = socket_.receive();
  if (std::holds_alternative<Socket::Nothing>(received)) return std::nullopt;

  Event event{.kind = EventKind::kFailed, .endpoint = info_.id, .error = transport::kRefused};
  if (const auto* error = std::get_if<Error>(&received)) event.error = *error;
  const auto* const reply = std::get_if<Socket::Message>(&received);
  if (reply == nullptr) return event;
  event.private_data = reply->hello.private_data;
  if (reply->hello.kind != Hello::Kind::kAccept) return event;

  Result<Arena> peer = Arena::map(device_.descriptors, reply->arena);
  event.error = peer ? establish(std::move(*peer)) : peer.error();
  if (event.error) event.kind = EventKind::kEstablished;
  return event;
}

// One ring at a time, so that a peer which never stops starves no other. Any message is a ring.
void QueuePair::Doorbell::on_ready(std::vector<Event>& events) {
  const Socket::Received received = pair_.socket_.receive();
  if (std::holds_alternative<Socket::End>(received)) {
    pair_.device_.completion_events.forget(pair_.socket_.number());
  } else if (!std::holds_alternative<Socket::Nothing>(received)) {
    pair_.queues_->completions().on_doorbell(events);
  }
}

}  // namespace weir::shm
