#include "sim/pcie.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weir::sim {
namespace {

// Of each transaction-layer packet, with 64-bit addresses.
constexpr std::uint32_t kWriteHeaderBytes = 24;
constexpr std::uint32_t kReadCompletionHeaderBytes = 20;

}  // namespace

Picoseconds Pcie::transfer_time(std::uint32_t bytes, std::uint32_t header_bytes) const {
  const Profile::Pcie& pcie = environment_.profile().pcie;
  const std::uint32_t packets = (bytes + pcie.max_payload_bytes - 1) / pcie.max_payload_bytes;
  const std::uint64_t megabits =
      std::uint64_t{pcie.lanes} * pcie.lane_megabits * (100 - pcie.link_layer_percent) / 100;
  return std::uint64_t{bytes + packets * header_bytes} * 8 * kMicrosecond / megabits;
}

Picoseconds Pcie::read(Picoseconds start, std::uint32_t bytes) {
  const Picoseconds first_byte = start + environment_.profile().pcie.read_latency;
  to_adapter_free_at_ =
      std::max(to_adapter_free_at_, first_byte) + transfer_time(bytes, kReadCompletionHeaderBytes);
  return to_adapter_free_at_;
}

Picoseconds Pcie::write_register(std::uint32_t bytes) const {
  return now() + environment_.profile().pcie.mmio_latency + transfer_time(bytes, kWriteHeaderBytes);
}

Pcie::Write& Pcie::post(Picoseconds start, std::uint32_t bytes, Picoseconds gap) {
  to_host_free_at_ = std::max(to_host_free_at_, start) + transfer_time(bytes, kWriteHeaderBytes);
  const Picoseconds landing =
      to_host_free_at_ + environment_.profile().pcie.write_latency + environment_.delay();
  last_landing_ = std::max(last_landing_, landing) + gap;
  Write& write = writes_.push(last_landing_);
  wake_at(writes_.next_due());
  return write;
}

void Pcie::write_payload(std::byte* destination, PacketPointer packet, std::uint32_t begin,
                         std::uint32_t end, Picoseconds gap) {
  Write& write = post(now(), end - begin, gap);
  write.destination = destination;
  write.packet = std::move(packet);
  write.begin = begin;
  write.end = end;
}

void Pcie::write_completion(std::byte* destination, const mlx5::Cqe& cqe, std::uint32_t cqn,
                            Picoseconds start) {
  Write& write = post(start, sizeof cqe, 0);
  write.destination = destination;
  write.cqn = cqn;
  write.cqe = cqe;
}

Picoseconds Pcie::step() {
  land_until(now());
  return writes_.next_due();
}

void Pcie::land_until(Picoseconds time) {
  for (; writes_.next_due() <= time; writes_.pop()) {
    Write& write = writes_.front();
    if (const PacketPointer packet = std::move(write.packet)) {
      std::memcpy(write.destination + write.begin, &packet->payload[write.begin],
                  write.end - write.begin);
    } else {
      land_completion(write);
    }
  }
}

void Pcie::land_completion(const Write& write) {
  mlx5::store(write.destination, write.cqe);
  environment_.record(contexts_.host, write.cqn,
                      std::uint64_t{write.cqe.wqe_counter} << 8 | write.cqe.opcode_owner);
  contexts_.interrupts.on_memory_written();
  if (std::exchange(contexts_.completion_queues.find(write.cqn)->armed, false)) {
    ++contexts_.counters.completion_events;
    contexts_.interrupts.on_completion_event(write.cqn);
  }
}

}  // namespace weir::sim
