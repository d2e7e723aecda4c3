#include "props/checkers/monitor.h"

#include <algorithm>
#include <utility>

namespace weir::props {

Monitor::Host& Monitor::add_host(std::string name) {
  return hosts_.emplace_back(Host{*this, std::move(name)});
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

void Monitor::apply_fate(End& end) const {
  Ledger& ledger = end.watcher.ledger();
  ledger.fate = end.host.fate;
  if (!end.host.has_exited || ledger.exited) return;
  // Exit closes the program's sockets, and may reset the connections that it never had.
  ledger.exited = true;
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
      .require(message.opcode() != wire::Message::kData, Invariant::kDataFindsReceive,
               "DATA of {} bytes found no receive posted", message.value());
}

void Monitor::check_nothing_stranded() {
  for (End& end : ends_) props::check_nothing_stranded(end.watcher.judge(), end.watcher.ends());
}

void Monitor::check_nothing_held() {
  for (const Host& host : hosts_) {
    if (host.fate == Fate::kKilled || host.has_exited) continue;
    Judge judge(findings_, host.name);
    props::check_nothing_held(judge, host.holdings);
  }
}

std::uint64_t Monitor::work_requests() const {
  std::uint64_t total = 0;
  for (const End& end : ends_) total += end.watcher.work_requests();
  return total;
}

}  // namespace weir::props
