#include "backends/sim/rig.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "backends/sim/endpoint.h"
#include "backends/sim/host.h"

namespace weir::sim {
namespace {

using transport::Completion;
using transport::EventKind;

Driver& driver_of(transport::QueuePair& queue_pair) {
  return static_cast<Endpoint&>(queue_pair).driver();
}

Host& host_of(Simulation& simulation, HostId host) {
  return static_cast<Host&>(simulation.transport(host));
}

transport::Payload payload_of(transport::LocalBuffer buffer) {
  return {buffer.data, buffer.length, buffer.key, false};
}

}  // namespace

Rig::Rig(RigSettings settings) : simulation_(std::exchange(settings.simulation, {})) {
  client_.simulation_ = server_.simulation_ = &simulation_;
  client_.peer_ = &server_;
  server_.peer_ = &client_;
  client_.host_ = simulation_.add_host("192.0.2.2");
  server_.host_ = simulation_.add_host("192.0.2.1");

  const Address address = Address::parse("192.0.2.1:7471").value();
  const auto acceptor = simulation_.transport(server_.host_).listen(address).value();
  client_.queue_pair_ = simulation_.transport(client_.host_).resolve(address, {}).value();
  expect(client_, EventKind::kRouteResolved);
  equip(client_, settings);
  End::check(client_.queue_pair_->connect({}));
  server_.queue_pair_ = expect(server_, EventKind::kConnectRequest).queue_pair;
  equip(server_, settings);
  End::check(server_.queue_pair_->accept({}));
  expect(client_, EventKind::kEstablished);
  expect(server_, EventKind::kEstablished);
}

Rig::~Rig() { simulation_.unwind(); }

transport::Event Rig::expect(const End& end, EventKind kind) {
  transport::EventReader reader(simulation_.runtime(end.host_).make_selector().value(),
                                {&simulation_.transport(end.host_).connection_events()});
  std::optional<transport::Event> event = reader.wait(transport::kNever);
  if (!event || event->kind != kind) {
    throw std::runtime_error("the two simulated hosts could not connect");
  }
  return std::move(*event);
}

void Rig::equip(End& end, const RigSettings& settings) {
  transport::QueueSizes sizes = settings.sizes;
  sizes.fetch_depth = std::max(sizes.fetch_depth, 1U);  // Or it would take no ReliableBatch.
  transport::Device& device = *end.queue_pair_->info().device;
  const std::uint32_t deepest = device.limits().max_queue_depth;
  const std::uint32_t capacity =
      std::min(sizes.send_depth, deepest) + std::min(sizes.receive_depth, deepest);
  end.queue_ = device.create_completion_queue(capacity).value();
  end.granted_ = end.queue_pair_->create(sizes, *end.queue_).value();
  end.region_ =
      end.queue_pair_->allocate(settings.memory_bytes, transport::Access::kRemoteAll).value();
}

void Rig::run(const Role& client, const Role& server) {
  const auto serving = [this, server] { server(server_); };
  simulation_.spawn(server_.host_, "server", serving);
  simulation_.spawn(client_.host_, "client", [this, client] {
    client(client_);
    simulation_.kill(server_.host_);
  });
  const Outcome outcome = simulation_.run(std::chrono::minutes(1));
  if (!outcome.finished()) throw std::runtime_error(outcome.report);
  if (!simulation_.violations().empty()) throw std::runtime_error(simulation_.violations().front());
}

void Rig::End::check(const Status& status) {
  if (!status) throw std::runtime_error(std::string(status.error().message()));
}

transport::LocalBuffer Rig::End::local(std::size_t offset, std::uint32_t length) const {
  return {memory().data() + offset, length, region_->local_key()};
}

transport::RemoteAddress Rig::End::remote(std::size_t offset) const {
  return {reinterpret_cast<std::uintptr_t>(peer_->memory().data()) + offset,
          peer_->region_->remote_key()};
}

void Rig::End::post_gathered(const transport::WriteWithImm& verb, transport::LocalBuffer first,
                             transport::LocalBuffer second) {
  check(driver_of(*queue_pair_).post_gathered(verb, payload_of(first), payload_of(second)));
}

void Rig::End::post_receives(std::uint32_t count, transport::LocalBuffer buffer) {
  check(queue_pair_->post_receives(std::vector<transport::Receive>(count, {0, buffer})));
}

std::span<const Completion> Rig::End::poll() {
  const auto found = std::span(completions_).first(queue_->poll(completions_).value());
  for (const Completion& completion : found) {
    if (completion.status != transport::CompletionStatus::kSuccess) {
      throw std::runtime_error(
          completion.status == transport::CompletionStatus::kRetriesExceeded
              ? "a request ran out of retries; raise retry.ack_timeout_ns in the profile"
              : "a request failed on the simulated adapter");
    }
  }
  return found;
}

std::span<const Completion> Rig::End::spin() {
  for (;; simulation_->runtime(host_).pause()) {
    if (const auto found = poll(); !found.empty()) return found;
  }
}

void Rig::End::spin_on(std::size_t offset, std::byte value) {
  Host& host = host_of(*simulation_, host_);
  host.adapter().announce_payloads();
  while (memory()[offset] != value) host.runtime().pause();
}

Picoseconds Rig::End::now() const { return host_of(*simulation_, host_).runtime().task_time(); }

}  // namespace weir::sim
