#include "props/contract/fixture.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>

namespace weir::contract {

INSTANTIATE_TEST_SUITE_P(, Contract, testing::ValuesIn(backends()),
                         testing::PrintToStringParamName());

// A reader may return for no reason, so only the clock tells that there is no event.
bool Host::read_event(Time deadline) {
  do {
    if (std::optional<Event> event = reader_.wait(deadline)) {
      unclaimed_.push_back(std::move(*event));
      return true;
    }
  } while (runtime.now() < deadline);
  return false;
}

std::optional<Event> Host::find(EndpointId endpoint, EventKind kind, Duration limit) {
  const Time deadline = runtime.now() + limit;
  for (;;) {
    const auto found = std::ranges::find_if(unclaimed_, [&](const Event& event) {
      return event.endpoint == endpoint && event.kind == kind;
    });
    if (found != unclaimed_.end()) {
      Event event = std::move(*found);
      unclaimed_.erase(found);
      return event;
    }
    if (!read_event(deadline)) return std::nullopt;
  }
}

Event Host::await(EndpointId endpoint, EventKind kind) {
  if (std::optional<Event> event = find(endpoint, kind, kPatience)) return std::move(*event);
  if (const auto failure = find(endpoint, EventKind::kFailed, {})) failure->error.value();
  throw std::runtime_error("no event of kind " + std::to_string(static_cast<int>(kind)) + " came");
}

void Host::sleep_for(Duration duration) {
  const Time deadline = runtime.now() + duration;
  while (read_event(deadline)) {
  }
}

void End::create(QueueSizes wanted, Service service, Access access) {
  const std::uint32_t deepest = limits().max_queue_depth;
  const std::uint32_t capacity =
      std::min(wanted.send_depth, deepest) + std::min(wanted.receive_depth, deepest);
  if (!queue) queue = device().create_completion_queue(capacity).value();
  sizes = (service == Service::kReliable ? pair->create(wanted, *queue)
                                         : verbs().create(wanted, *queue, service))
              .value();
  region = pair->allocate(kRegionBytes, access).value();
}

void End::destroy() {
  if (region) pair->disconnect();
  region.reset();
  pair.reset();
  queue.reset();
}

LocalBuffer End::local(std::size_t offset, std::uint32_t length) const {
  return {region->bytes().data() + offset, length, region->local_key()};
}

RemoteAddress End::remote(std::size_t offset) const {
  return {region->remote_address() + offset, region->remote_key()};
}

LocalBuffer End::put(std::size_t offset, const Data& data) const {
  std::ranges::copy(data, region->bytes().subspan(offset).begin());
  return local(offset, static_cast<std::uint32_t>(data.size()));
}

Data End::get(std::size_t offset, std::size_t length) const {
  const auto bytes = region->bytes().subspan(offset, length);
  return {bytes.begin(), bytes.end()};
}

void End::post_receive(RequestId id, LocalBuffer buffer) const {
  const Receive receive{id, buffer};
  pair->post_receives({&receive, 1}).value();
}

std::vector<Completion> End::poll(std::size_t at_most) const {
  std::vector<Completion> completions(at_most);
  completions.resize(queue->poll(completions).value());
  return completions;
}

std::vector<Completion> End::await_completions(std::size_t count) {
  std::vector<Completion> taken;
  for (;;) {
    queue->arm().value();
    std::ranges::copy(poll(count - taken.size()), std::back_inserter(taken));
    if (taken.size() == count) return taken;
    if (!host.find(queue->id(), EventKind::kCompletion, kPatience)) {
      throw std::runtime_error("woken for only " + std::to_string(taken.size()) + " of " +
                               std::to_string(count) + " completions");
    }
  }
}

bool End::stays_quiet() {
  host.sleep_for(kQuiet);
  return poll().empty();
}

std::vector<RequestId> ids_of(const std::vector<Completion>& completions) {
  std::vector<RequestId> ids(completions.size());
  std::ranges::transform(completions, ids.begin(), &Completion::id);
  return ids;
}

std::vector<RequestId> ids_from(RequestId first, std::size_t count) {
  std::vector<RequestId> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

bool all_are(CompletionStatus status, std::span<const Completion> completions) {
  return std::ranges::all_of(completions, [&](const auto& each) { return each.status == status; });
}

Contract::~Contract() {
  client.destroy();
  server.destroy();
}

void Contract::listen() {
  if (!acceptor) acceptor = server_host.transport.listen(server_host.address).value();
}

void Contract::resolve(End& connector) {
  if (connector.pair) return;
  listen();
  const Address target = server_host.address.with_port(acceptor->local_address().port());
  connector.pair = client_host.transport.resolve(target, client_host.address).value();
  client_host.await(connector.id(), EventKind::kRouteResolved);
}

Event Contract::request(End& connector, const Data& private_data) {
  resolve(connector);
  if (!connector.region) connector.create();
  connector.pair->connect(private_data).value();
  return server_host.await(acceptor->id(), EventKind::kConnectRequest);
}

Event Contract::establish(End& connector, End& accepted, const Data& reply) {
  if (!accepted.pair) accepted.pair = request(connector).queue_pair;
  if (!accepted.region) accepted.create(connector.sizes);
  accepted.pair->accept(reply).value();
  Event established = client_host.await(connector.id(), EventKind::kEstablished);
  server_host.await(accepted.id(), EventKind::kEstablished);
  return established;
}

void Contract::connect_as(Service service, End& connector, End& accepted,
                          std::uint32_t connector_fetches, std::uint32_t accepted_fetches) {
  QueueSizes wanted = kSizes;
  resolve(connector);
  wanted.fetch_depth = connector_fetches;
  connector.create(wanted, service, Access::kRemoteAll);
  accepted.pair = request(connector).queue_pair;
  wanted.fetch_depth = accepted_fetches;
  accepted.create(wanted, service, Access::kRemoteAll);
  establish(connector, accepted);
}

bool Contract::carries_a_message(End& from, End& to) {
  const Data data = pattern(100, 9);
  to.post_receive(1, to.local(0, 100));
  from.post(Send{.id = 2, .signalled = true}, from.put(0, data));
  return to.await_completion().status == CompletionStatus::kSuccess &&
         from.await_completion().status == CompletionStatus::kSuccess && to.get(0, 100) == data;
}

}  // namespace weir::contract
