#include "props/local/pair.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/shm/errors.h"
#include "core/transport/assert.h"

namespace weir::props::local {

using protocol::Cursors;
using transport::Event;

std::vector<Event> events_of(transport::EventSource& source) {
  std::vector<transport::Channel> channels;
  source.list_channels(channels);
  std::vector<Event> events;
  for (const transport::Channel channel : channels) source.read(channel, events);
  return events;
}

Status End::send(protocol::Source& source) {
  Status status;
  if (source.pieces().size() == 1 && stream->try_to_write_through(source.pieces()[0])) {
    source.skip(source.remaining());
  } else {
    status = stream->send(source);
  }
  settle();
  return status;
}

std::size_t End::receive(std::span<std::byte> room) {
  protocol::Sink sink({&room, 1});
  if (sink.skip(stream->try_to_read_through(room)) == 0) stream->receive(sink);
  settle();
  return sink.done();
}

std::size_t End::peek(std::span<std::byte> room) {
  protocol::Sink sink({&room, 1});
  stream->peek(sink);
  settle();
  return sink.done();
}

void End::shrink() {
  if (rings_->writer.refresh()) rings_->writer.shrink();
}

void End::settle() {
  stream->settle();
  if (stream->wants_disconnect()) disconnect();
}

bool End::listen() {
  bool is_woken = false;
  // A read takes one ring of the doorbell, and stale ones may lie ahead of the one that counts.
  for (int i = 0; i < 4; ++i) {
    if (events_of(transport_.completion_events()).empty()) continue;
    stream->on_wakeup();
    settle();
    is_woken = true;
  }
  if (events_of(transport_.connection_events()).empty() && !std::exchange(has_dead_peer, false)) {
    return is_woken;
  }
  disconnect();
  return true;
}

void End::release() {
  if (queue_pair_) queue_pair_->disconnect();
  stream.reset();
  rings_.reset();
  region_.reset();
  queue_pair_.reset();
}

std::array<std::byte, protocol::Greeting::kBytes> End::open() {
  completions_ = queue_pair_->info().device->create_completion_queue(40).value();
  queue_pair_->create({32, 8, protocol::Framing::kScratchBytes}, *completions_).value();
  region_ = queue_pair_->allocate(Cursors::kRegionBytes, transport::Access::kRemoteWrite).value();
  stream.emplace(
      protocol::Setup{.queues = queue_pair_.get(),
                      .completions = completions_.get(),
                      .counters = &counters_,
                      .framing = {false, protocol::Framing::kScratchBytes, {}},
                      .send_depth = 32,
                      .grant = 1,
                      .receive_words = {},
                      .table = {table_},
                      .shared_region = {region_->remote_address(), region_->remote_key(), 1}});
  return stream->open().value().encode();
}

void End::meet(std::span<const std::byte> greeting, std::size_t capacity,
               protocol::RingBudget budget) {
  const protocol::Greeting peer = protocol::Greeting::decode(greeting).value();
  const protocol::Entry& ring = peer.first_buffer;
  rings_.emplace(region_->bytes(), map({ring.address, ring.key}, Cursors::kRegionBytes).value(),
                 capacity, static_cast<transport::SharedMemory&>(*this), budget);
  stream->meet(peer, &*rings_);
  stream->start();
}

void End::disconnect() {
  queue_pair_->disconnect();
  stream->on_disconnected();
}

Result<std::span<std::byte>> End::map(transport::RemoteAddress start, std::size_t bytes) {
  return queue_pair_->shared_memory()->map(start, bytes);
}

Status End::back(std::span<std::byte> bytes) {
  return refuses_memory ? shm::kNoMemory : queue_pair_->shared_memory()->back(bytes);
}

// It clears the ends too, so that a range which is too long shows in rings smaller than a page.
void End::discard(std::span<std::byte> bytes) {
  const std::size_t edge = std::min<std::size_t>(bytes.size(), 64);
  std::ranges::fill(bytes.first(edge), std::byte{});
  std::ranges::fill(bytes.last(edge), std::byte{});
  queue_pair_->shared_memory()->discard(bytes);
}

Pair::Pair(std::array<std::size_t, 2> capacities, std::size_t budget) {
  End& client = ends[0];
  End& server = ends[1];
  const auto next_event = [](End& end) {
    std::vector<Event> events = events_of(end.transport_.connection_events());
    WEIR_ASSERT(events.size() == 1 && events[0].error);
    return std::move(events[0]);
  };
  const auto port = server.transport_.listen(Address::parse("127.0.0.1:0").value()).value();
  client.queue_pair_ = client.transport_.resolve(port->local_address(), {}).value();
  next_event(client);
  client.queue_pair_->connect(client.open()).value();

  Event request = next_event(server);
  server.queue_pair_ = std::move(request.queue_pair);
  server.queue_pair_->accept(server.open()).value();
  next_event(server);
  client.meet(next_event(client).private_data, capacities[0], {budget_used, budget});
  server.meet(request.private_data, capacities[1], {budget_used, budget});
}

}  // namespace weir::props::local
