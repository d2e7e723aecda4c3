#include "props/bypass/process.h"

#include <chrono>
#include <utility>

#include "props/bypass/socket.h"
#include "props/pattern/pattern.h"

namespace weir::props {

BypassProcess::BypassProcess(sim::Simulation& simulation, std::string name, const std::string& ip,
                             const sim::Device& device, std::uint64_t key)
    : simulation(simulation),
      name(std::move(name)),
      id(simulation.add_host(ip, device)),
      address(Address::parse(ip + ":0").value()),
      runtime(simulation, id),
      alarm(std::make_shared<Alarm>(runtime)),
      key_(key),
      dice_(id) {}

void BypassProcess::start() {
  simulation.spawn(id, "bypass", [this] { tend(); });
}

bypass::Finder& BypassProcess::finder() {
  if (!finder_) {
    finder_.emplace(
        simulation.transport(id), runtime, pattern_at(key_, 0, 32),
        [this](std::span<std::byte> bytes) {
          for (std::byte& byte : bytes) byte = static_cast<std::byte>(dice_.bits());
        },
        &silent_hosts_);
  }
  return *finder_;
}

void BypassProcess::tend() {
  constexpr Duration kInterval = std::chrono::milliseconds(25);
  for (;;) {
    runtime.halt_if_stopped();
    const std::uint64_t count = alarm->count();
    bool is_needed = false;
    for (BypassSocket* socket : sockets_) is_needed |= socket->tend();
    is_needed |= finder_ && finder_->is_closing_links();
    if (!is_needed) finder_.reset();
    alarm->wait(count, is_needed ? runtime.now() + kInterval : transport::kNever);
  }
}

void BypassProcess::release_everything() {
  for (BypassSocket* socket : sockets_) socket->forget_bypass();
  finder_.reset();
}

}  // namespace weir::props
