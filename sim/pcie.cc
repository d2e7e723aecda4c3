#include "sim/pcie.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace weir::sim {
namespace {

// Of each transaction-layer packet, with 64-bit addresses.
constexpr std::uint32_t kWriteHeaderBytes = 24;
constexpr std::uint32_t kReadCompletionHeaderBytes = 20;

// By generation, after line coding.
constexpr std::array<std::uint64_t, 5> kLaneMegabits{2000, 4000, 7877, 15754, 31508};

// Enough to keep the bus busy. Beyond that the link's flow control holds packets back.
constexpr std::uint32_t kBufferedPackets = 4;

Rate rate_of(const Profile::Pcie& pcie) {
  return Rate(pcie.lanes * kLaneMegabits.at(pcie.generation - 1), pcie.overhead_millipercent);
}

}  // namespace

Pcie::Pcie(const sc_core::sc_module_name& name, Environment& environment, Contexts& contexts)
    : Stage(name, environment),
      contexts_(contexts),
      rate_(rate_of(environment.profile().pcie)),
      backlog_(transfer_time(kBufferedPackets * environment.profile().link.mtu_bytes,
                             kWriteHeaderBytes)) {}

Picoseconds Pcie::transfer_time(std::uint32_t bytes, std::uint32_t header_bytes) const {
  const std::uint32_t most = environment_.profile().pcie.max_payload_bytes;
  return rate_.time_for(bytes + (bytes + most - 1) / most * header_bytes);
}

Picoseconds Pcie::read(Picoseconds start, std::uint32_t bytes, Content content,
                       RequestTag request) {
  const Picoseconds first_byte = start + environment_.profile().pcie.read_latency;
  const Picoseconds begin = std::max(to_adapter_free_at_, first_byte);
  to_adapter_free_at_ = begin + transfer_time(bytes, kReadCompletionHeaderBytes);

  const bool is_wqe = content == Content::kWqe;
  environment_.in_flight(contexts_.host, Track::kPcieToAdapter,
                         is_wqe ? "WQE read" : "payload read", start, first_byte, request);
  environment_.busy(contexts_.host, Track::kPcieToAdapter,
                    is_wqe ? "WQE transfer" : "payload transfer", begin, to_adapter_free_at_,
                    request, bytes);
  return to_adapter_free_at_;
}

Picoseconds Pcie::write_register(std::uint32_t bytes, RequestTag request) const {
  const Picoseconds arrival =
      now() + environment_.profile().pcie.mmio_latency + transfer_time(bytes, kWriteHeaderBytes);
  environment_.in_flight(contexts_.host, Track::kPcieToAdapter,
                         bytes > mlx5::kDoorbellBytes ? "BlueFlame write" : "doorbell write", now(),
                         arrival, request, bytes);
  return arrival;
}

Picoseconds Pcie::send_to_host(Picoseconds start, std::uint32_t bytes, const StageNames& names,
                               RequestTag request) {
  const Picoseconds begin = std::max(to_host_free_at_, start);
  to_host_free_at_ = begin + transfer_time(bytes, kWriteHeaderBytes);
  const Picoseconds landing = to_host_free_at_ + environment_.profile().pcie.write_latency;
  environment_.busy(contexts_.host, Track::kPcieToHost, names.transfer, begin, to_host_free_at_,
                    request, bytes);
  environment_.in_flight(contexts_.host, Track::kPcieToHost, names.flight, to_host_free_at_,
                         landing, request);
  return landing;
}

Pcie::Write& Pcie::enqueue(Picoseconds landing, Picoseconds gap) {
  last_landing_ = std::max(last_landing_, landing + environment_.delay()) + gap;
  Write& write = writes_.push(last_landing_);
  wake_at(writes_.next_due());
  return write;
}

void Pcie::write_payload(Picoseconds start, std::byte* destination, PacketPointer packet,
                         std::uint32_t begin, std::uint32_t end, Picoseconds gap) {
  Write& write = enqueue(
      send_to_host(start, end - begin, {"payload transfer", "payload write"}, packet->request),
      gap);
  write.destination = destination;
  write.packet = std::move(packet);
  write.begin = begin;
  write.end = end;
}

void Pcie::retire(RequestTag request) {
  const Picoseconds start = std::max(to_host_free_at_, now());
  to_host_free_at_ = start + environment_.cycles(environment_.profile().adapter.completion_cycles);
  environment_.in_flight(contexts_.host, Track::kReceiveEngine, "complete", start, to_host_free_at_,
                         request);
}

void Pcie::write_completion(std::byte* destination, const mlx5::Cqe& cqe, std::uint32_t cqn) {
  retire(cqe.request);
  Write& write =
      enqueue(send_to_host(now(), sizeof cqe, {"CQE transfer", "CQE write"}, cqe.request), 0);
  write.destination = destination;
  write.number = cqn;
  write.cqe = cqe;
}

void Pcie::run_atomic(std::byte* word, PacketPointer request, std::uint32_t slot) {
  const Profile& profile = environment_.profile();
  const Picoseconds start = std::max(last_landing_, now());
  const Picoseconds end =
      start + profile.pcie.read_latency + environment_.cycles(profile.adapter.atomic_cycles);
  environment_.in_flight(contexts_.host, Track::kPcieToHost, "atomic", start, end, request->request,
                         mlx5::kAtomicBytes);
  Write& write = enqueue(end, 0);
  write.destination = word;
  write.packet = std::move(request);
  write.number = slot;
}

Picoseconds Pcie::step() {
  land_until(now());
  return writes_.next_due();
}

void Pcie::land_until(Picoseconds time) {
  for (; writes_.next_due() <= time; writes_.pop()) {
    Write& write = writes_.front();
    const PacketPointer packet = std::move(write.packet);
    if (!packet) {
      land_completion(write);
    } else if (packet->is_atomic()) {
      land_atomic(write, *packet);
    } else {
      std::memcpy(write.destination + write.begin, &packet->payload[write.begin],
                  write.end - write.begin);
      if (announces_payloads_) contexts_.interrupts.on_memory_written();
    }
  }
}

void Pcie::land_atomic(const Write& write, const PacketHeader& request) {
  const auto original = mlx5::load<std::uint64_t>(write.destination);
  if (request.kind == Packet::Kind::kFetchAdd) {
    mlx5::store(write.destination, original + request.swap_add);
  } else if (original == request.compare) {
    mlx5::store(write.destination, request.swap_add);
  }
  if (QueuePairContext* qp = contexts_.queue_pairs.find(request.qpn)) {
    qp->responder.atomics[write.number].original = original;
  }
}

void Pcie::land_completion(const Write& write) {
  mlx5::store(write.destination, write.cqe);
  environment_.record(contexts_.host, write.number,
                      std::uint64_t{write.cqe.wqe_counter} << 8 | write.cqe.opcode_owner);
  contexts_.interrupts.on_memory_written();
  if (std::exchange(contexts_.completion_queues.find(write.number)->armed, false)) {
    ++contexts_.counters.completion_events;
    contexts_.interrupts.on_completion_event(write.number);
  }
}

}  // namespace weir::sim
