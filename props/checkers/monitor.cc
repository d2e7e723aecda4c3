#include "props/checkers/monitor.h"

#include <algorithm>
#include <utility>

namespace weir::props {

CompletionQueueWatcher& Monitor::Host::add_queue(transport::EndpointId id, std::uint32_t capacity) {
  const std::string subject = fmt::format("{} completion queue {}", name, queues.size() + 1);
  return queues.try_emplace(id, monitor.findings_, subject, capacity).first->second;
}

void Monitor::Host::falls_asleep() {
  is_asleep = true;
  for (End* end : ends) end->watcher.left_alone();
}

void Monitor::Host::wakes() {
  is_asleep = false;
  judge.tell("its progress task wakes");
  if (std::ranges::any_of(ends, [](const End* end) { return end->watcher.is_busy(); })) {
    idle.busy(monitor.now());
  }
  if (fate == Fate::kHealthy) idle.woke(monitor.now(), holdings.queue_pairs);
}

Monitor::Host& Monitor::add_host(const std::string& name, IntakeLimits limits) {
  return hosts_.emplace_back(*this, name, limits);
}

Monitor::End& Monitor::add_end(Host& host, transport::EndpointId id, const char* role) {
  End& end = ends_.emplace_back(
      host, fmt::format("{} {} {}", host.name, role, host.ends.size() + 1), first_sequence_);
  end.id = id;
  end.watcher.ledger().stream = static_cast<std::uint32_t>(ends_.size());
  apply_fate(end);
  host.ends.push_back(&end);
  return end;
}

void Monitor::join(End& acceptor) {
  // Memory and keys may be used again, so look from the newest.
  const auto connector = std::find_if(ends_.rbegin(), ends_.rend(), [&](const End& end) {
    return !end.request && end.watcher.peer() == nullptr && end.watcher.hello() == acceptor.request;
  });
  if (connector != ends_.rend()) EndWatcher::join(connector->watcher, acceptor.watcher);
}

Monitor::End* Monitor::claim(Host& host, const Address& local, const Address& peer) {
  const auto end = std::find_if(host.ends.rbegin(), host.ends.rend(), [&](const End* each) {
    return !each->is_claimed && each->local_address == local && each->peer_address == peer;
  });
  if (end == host.ends.rend()) return nullptr;
  (*end)->is_claimed = true;
  return *end;
}

void Monitor::abandon(Host& host, const Address& peer) {
  for (End* end : host.ends) {
    if (end->is_claimed || end->peer_address != peer) continue;
    end->watcher.ledger().aborted = true;
    end->watcher.closing();
  }
}

void Monitor::befall(Host& host, Fate fate) {
  host.fate = fate;
  for (End* end : host.ends) apply_fate(*end);
}

void Monitor::exit(Host& host) {
  host.has_exited = true;
  for (End* end : host.ends) apply_fate(*end);
}

void Monitor::exited(Host& host, std::uint64_t given_up) {
  std::uint64_t least = 0;
  std::uint64_t most = 0;
  for (End* end : host.ends) {
    const Ledger& ledger = end->watcher.ledger();
    const std::uint64_t accepted = ledger.offered;  // A send may have been under way.
    if (end->was_open_at_exit && ledger.gave_up)
      least += ledger.accepted - std::min(ledger.accepted, ledger.posted);
    most += accepted - std::min(accepted, ledger.acknowledged);
  }
  host.judge.require(given_up >= least && given_up <= most, Invariant::kPatientDrain,
                     "its exit reports {} bytes as lost, and from {} to {} are", given_up, least,
                     most);
}

void Monitor::apply_fate(End& end) const {
  Ledger& ledger = end.watcher.ledger();
  ledger.fate = end.host.fate;
  if (!end.host.has_exited || ledger.exited) return;
  // Exit closes the program's sockets, and may reset the connections that it never had.
  ledger.exited = true;
  end.was_open_at_exit = !ledger.gave_up;
  ledger.output_shut |= !ledger.aborted;
  ledger.aborted |= !end.is_claimed;
  end.watcher.closing();
}

void Monitor::message_not_ready(std::optional<std::uint32_t> immediate,
                                std::span<const std::byte> payload) {
  if (!immediate && payload.size() != sizeof(wire::Message)) return;
  const auto message =
      immediate ? wire::Message{*immediate} : wire::host_order<wire::Message>(payload.data());
  Judge(findings_, "the network")
      .require(!message.takes_credit(), Invariant::kDataFindsReceive,
               "message {:#010x} had credit, and found no receive posted", message.bits);
}

void Monitor::check_at_rest() {
  for (End& end : ends_) end.watcher.check_at_rest();
}

void Monitor::check_nothing_held() {
  for (Host& host : hosts_) {
    if (host.fate == Fate::kKilled || host.has_exited) continue;
    host.holdings.ordinary_bytes = host.intake.allocated_bytes();
    props::check_nothing_held(host.judge, host.holdings);
  }
}

std::uint64_t Monitor::work_requests() const {
  std::uint64_t total = 0;
  for (const End& end : ends_) total += end.watcher.work_requests();
  return total;
}

}  // namespace weir::props
