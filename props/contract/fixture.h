// What the contract's tests are written with. One thread drives both ends. A step that a test only
// relies on throws if it fails, which fails the test.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/transport/batch.h"
#include "core/transport/transport.h"
#include "core/transport/verbs_queue_pair.h"
#include "props/contract/testbed.h"
#include "props/pattern/pattern.h"

namespace weir::contract {

using namespace transport;  // The subject of every test.
using props::pattern;
using Data = std::vector<std::byte>;

inline constexpr QueueSizes kSizes{.send_depth = 32, .receive_depth = 32, .inline_bytes = 64};
inline constexpr std::uint32_t kRegionBytes = 256 * 1024;

// How long to wait for what must come, and for what must not.
inline constexpr Duration kPatience = std::chrono::seconds(30);
inline constexpr Duration kQuiet = std::chrono::milliseconds(30);

// A side of the testbed. It keeps the events that arrive while a test waits for another.
class Host {
 public:
  Host(Testbed& testbed, Side side)
      : transport(testbed.transport(side)),
        runtime(testbed.runtime(side)),
        address(testbed.address(side)),
        reader_(runtime.make_selector().value(),
                {&transport.connection_events(), &transport.completion_events()}) {}

  std::optional<Event> find(EndpointId endpoint, EventKind kind, Duration limit);
  Event await(EndpointId endpoint, EventKind kind);
  void sleep_for(Duration duration);

  Transport& transport;
  Runtime& runtime;
  const Address address;

 private:
  bool read_event(Time deadline);

  EventReader reader_;
  std::deque<Event> unclaimed_;
};

// A queue pair with one region that its peer may write, and its own completion queue unless it is
// given one before create().
struct End {
  explicit End(Host& on) : host(on) {}

  void create(QueueSizes wanted = kSizes, Service service = Service::kReliable,
              Access access = Access::kRemoteWrite);
  void destroy();

  [[nodiscard]] EndpointId id() const { return pair->info().id; }
  [[nodiscard]] std::uint32_t number() const { return pair->info().number; }
  [[nodiscard]] Device& device() const { return *pair->info().device; }
  [[nodiscard]] DeviceLimits limits() const { return device().limits(); }
  [[nodiscard]] VerbsQueuePair& verbs() const { return VerbsQueuePair::of(*pair); }

  [[nodiscard]] LocalBuffer local(std::size_t offset, std::uint32_t length) const;
  [[nodiscard]] RemoteAddress remote(std::size_t offset) const;
  LocalBuffer put(std::size_t offset, const Data& data) const;
  [[nodiscard]] Data get(std::size_t offset, std::size_t length) const;

  [[nodiscard]] Batch batch() const { return {*pair, sizes.send_depth, sizes.inline_bytes}; }

  template <typename Verb, typename... Source>
  void post(const Verb& verb, Source... source) const {
    Batch one = batch();
    one.add(verb, source...);
    one.commit().value();
  }
  void post_receive(RequestId id, LocalBuffer buffer = {}) const;

  [[nodiscard]] std::vector<Completion> poll(std::size_t at_most = 256) const;
  std::vector<Completion> await_completions(std::size_t count);
  Completion await_completion() { return await_completions(1).front(); }
  [[nodiscard]] bool stays_quiet();

  Host& host;
  std::shared_ptr<CompletionQueue> queue;
  std::unique_ptr<QueuePair> pair;
  std::unique_ptr<Region> region;
  QueueSizes sizes;
};

std::vector<RequestId> ids_of(const std::vector<Completion>& completions);
std::vector<RequestId> ids_from(RequestId first, std::size_t count);
bool all_are(CompletionStatus status, std::span<const Completion> completions);

class Contract : public testing::TestWithParam<Backend> {
 protected:
  ~Contract() override;

  // The steps of set-up, in order. Each does those before it that the test has not done.
  void listen();
  void resolve(End& connector);
  Event request(End& connector, const Data& private_data = {});
  Event establish(End& connector, End& accepted, const Data& reply = {});

  void connect() { establish(client, server); }

  // With regions that allow everything, so that only the queue pairs can refuse.
  void connect_as(Service service, End& connector, End& accepted,
                  std::uint32_t connector_fetches = 0, std::uint32_t accepted_fetches = 0);

  [[nodiscard]] bool is_iwarp() const { return client.limits().is_iwarp; }

  // Proves that the connection works.
  static bool carries_a_message(End& from, End& to);

  std::unique_ptr<Testbed> testbed = GetParam().make();
  Host client_host{*testbed, Side::kClient};
  Host server_host{*testbed, Side::kServer};
  std::unique_ptr<Acceptor> acceptor;
  End client{client_host};
  End server{server_host};
};

}  // namespace weir::contract
