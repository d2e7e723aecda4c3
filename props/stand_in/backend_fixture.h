#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "backends/linux/runtime.h"
#include "backends/verbs/transport.h"
#include "props/stand_in/device_address.h"
#include "props/stand_in/quirks.h"

namespace weir::stand_in {

using namespace std::chrono_literals;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using transport::Access;
using transport::Completion;
using transport::CompletionStatus;
using transport::EndpointId;
using transport::Event;
using transport::EventKind;
using transport::QueueSizes;
using Pair = std::unique_ptr<transport::QueuePair>;

inline constexpr QueueSizes kSizes{.send_depth = 5, .receive_depth = 6, .inline_bytes = 128};
inline constexpr std::array kGreeting{std::byte{42}};
inline const Address kAnyPort = any_port();

// Both ends of connections on one verbs::Transport. The device opens at the first resolve().
class Backend : public testing::Test {
 protected:
  ~Backend() override {
    client_.reset();
    server_.reset();
    quirks = {};
  }

  transport::EventReader reader_of(transport::EventSource& source) {
    return {runtime_.make_selector().value(), {&source}};
  }

  Event next_event(transport::EventReader& reader) {
    const transport::Time deadline = runtime_.now() + 10s;
    std::optional<Event> event;
    while (!event && runtime_.now() < deadline) event = reader.wait(deadline);
    return std::move(event).value();
  }

  Event expect(EventKind kind) {
    Event event = next_event(events_);
    EXPECT_EQ(event.kind, kind) << event.error.error().message();
    return event;
  }

  // Takes all events, each of which must be a failure with that code.
  std::vector<EndpointId> failures(std::errc code) {
    std::vector<EndpointId> endpoints;
    // A wait whose deadline has passed looks once, and a look may find only a stale count.
    for (int look = 0; look < 20; ++look) {
      const std::optional<Event> event = events_.wait({});
      if (!event) continue;
      EXPECT_EQ(event->kind, EventKind::kFailed);
      EXPECT_EQ(event->error.error().code(), code);
      endpoints.push_back(event->endpoint);
    }
    return endpoints;
  }

  void expect_no_event() { EXPECT_THAT(failures({}), IsEmpty()); }

  Pair resolve(const FabricOptions& fabric = {}) {
    Pair pair = transport_.resolve(address_, {}, fabric).value();
    expect(EventKind::kRouteResolved);
    return pair;
  }

  // All queue pairs share one completion queue.
  Result<QueueSizes> create(transport::QueuePair& pair, QueueSizes wanted = kSizes) {
    if (!queue_) queue_ = pair.info().device->create_completion_queue(queue_capacity_).value();
    return pair.create(wanted, *queue_);
  }

  Pair request(const FabricOptions& fabric = {}) {
    Pair pair = resolve(fabric);
    sizes_ = create(*pair).value();
    pair->connect(kGreeting).value();
    return pair;
  }

  void accept() {
    server_ = expect(EventKind::kConnectRequest).queue_pair;
    create(*server_).value();
    server_->accept({}).value();
    expect(EventKind::kEstablished);
    if (!quirks.loses_ready_to_use) expect(EventKind::kEstablished);
  }

  void connect(const FabricOptions& fabric = {}) {
    client_ = request(fabric);
    accept();
  }

  Status send() {
    transport::Batch batch(*client_, 1, 0);
    batch.add(transport::Send{.id = 7, .signalled = true});
    return batch.commit();
  }

  Status post_receive() { return server_->post_receives(std::array{transport::Receive{}}); }

  std::vector<Completion> completions_of(std::uint32_t number) {
    std::vector<Completion> all(64);
    all.resize(queue_->poll(all).value());
    std::erase_if(all, [&](const Completion& one) { return one.queue_pair != number; });
    return all;
  }

  Completion completion_of_send() {
    const Completion completion = completions_of(client_->info().number).at(0);
    EXPECT_EQ(completion.id, 7);
    return completion;
  }

  bool carries_a_message() {
    return post_receive() && send() && completion_of_send().status == CompletionStatus::kSuccess;
  }

  // As a stream does when it closes: a write, inline if that is granted, and an empty message.
  bool carries_a_batch(std::uint32_t bytes) {
    const auto source = client_->allocate(bytes, Access::kLocal).value();
    const auto target = server_->allocate(bytes, Access::kRemoteWrite).value();
    std::ranges::fill(source->bytes(), std::byte{'w'});
    const transport::Write write{
        .target = {reinterpret_cast<std::uintptr_t>(target->bytes().data()), target->remote_key()}};
    transport::Batch batch(*client_, 2, sizes_.inline_bytes);
    if (bytes <= sizes_.inline_bytes) {
      batch.add(write, transport::Inline{source->bytes()});
    } else {
      batch.add(write, transport::LocalBuffer{source->bytes().data(), bytes, source->local_key()});
    }
    batch.add(transport::Send{.id = 7, .signalled = true});
    return post_receive() && batch.commit() &&
           completions_of(client_->info().number).at(0).status == CompletionStatus::kSuccess &&
           std::ranges::equal(source->bytes(), target->bytes());
  }

  static PathSettings settings_of(const Pair& pair) {
    return settings_of_queue_pair(pair->info().number);
  }

  explicit Backend(verbs::PostPath path = verbs::PostPath::kBest) : transport_(path) {}

  os::Runtime runtime_;
  verbs::Transport transport_;
  transport::EventReader events_ = reader_of(transport_.connection_events());
  std::unique_ptr<transport::Acceptor> acceptor_ = transport_.listen(kAnyPort).value();
  const Address address_ = acceptor_->local_address();
  std::uint32_t queue_capacity_ = 64;
  std::unique_ptr<transport::CompletionQueue> queue_;
  QueueSizes sizes_;  // The last connector's.
  Pair client_;
  Pair server_;
};

}  // namespace weir::stand_in
