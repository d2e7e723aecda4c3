#include "sim/doorbell.h"

#include <algorithm>
#include <cstring>

namespace weir::sim {
namespace {

using mlx5::kBlockBytes;

// How many blocks `end` is ahead of `count`, both modulo 2^16, or 0 if it is not.
std::uint32_t blocks_ahead(std::uint16_t end, std::uint16_t count) {
  const auto distance = static_cast<std::uint16_t>(end - count);
  return distance <= mlx5::kMaxRingEntries ? distance : 0;
}

}  // namespace

void Doorbell::write(std::span<const std::byte> bytes, RequestTag request) {
  const auto length =
      static_cast<std::uint32_t>(std::min<std::size_t>(bytes.size(), mlx5::kBlueFlameBytes));
  const Picoseconds arrival = pcie_.write_register(length, request);
  const Picoseconds due =
      arrival + environment_.cycles(environment_.profile().adapter.doorbell_cycles);
  environment_.in_flight(contexts_.host, Track::kSendEngine, "doorbell", arrival, due, request);
  RegisterWrite& write = writes_.push(due + environment_.delay());
  write.request = request;
  std::memcpy(write.bytes.data(), bytes.data(), length);
  write.length = length;
  ++contexts_.counters.doorbells;
  if (length > mlx5::kDoorbellBytes) ++contexts_.counters.blueflame_posts;
  wake_at(writes_.next_due());
}

Picoseconds Doorbell::step() {
  for (; fetches_.next_due() <= now(); fetches_.pop()) finish(fetches_.front());
  for (; writes_.next_due() <= now(); writes_.pop()) ring(writes_.front());
  return std::min(fetches_.next_due(), writes_.next_due());
}

void Doorbell::ring(RegisterWrite& write) {
  const auto control = mlx5::load<mlx5::ControlSegment>(write.bytes.data());
  QueuePairContext* qp = contexts_.queue_pairs.find(control.qpn());
  if (qp == nullptr) return;
  Requester& requester = qp->requester;

  const auto end = static_cast<std::uint16_t>(control.index() + control.blocks());
  const std::uint32_t new_blocks = blocks_ahead(end, requester.announced);
  if (new_blocks != 0) requester.announced = end;

  if (write.length > mlx5::kDoorbellBytes) {
    // The copy is of use only if every WQE before it is here already.
    if (control.index() == requester.fetched && control.bytes() <= write.length &&
        !environment_.chooses(&Adversity::ignore_blueflame)) {
      environment_.log(contexts_.host, "qp {} gets WQE {} by BlueFlame", qp->number,
                       control.index());
      return take(*qp, mlx5::Ring(write.bytes), 0);
    }
    ++contexts_.counters.blueflame_ignored;
  }
  if (new_blocks == 0) return;
  const Picoseconds fetched =
      pcie_.read(now(), new_blocks * kBlockBytes, Pcie::Content::kWqe, write.request);
  fetches_.push(fetched + environment_.delay()) = {qp->number, end};
}

void Doorbell::finish(const Fetch& fetch) {
  QueuePairContext* qp = contexts_.queue_pairs.find(fetch.qpn);
  if (qp == nullptr) return;
  Requester& requester = qp->requester;

  std::uint16_t end = fetch.end;
  const auto recorded = static_cast<std::uint16_t>(qp->layout.record->send_blocks);
  if (blocks_ahead(recorded, end) == 0 && recorded != end) {
    environment_.report_violation(contexts_.host, "qp {}: a doorbell is ahead of its record",
                                  qp->number);
    end = recorded;
  } else if (environment_.chooses(&Adversity::early_fetch)) {
    end = recorded;
  }
  while (blocks_ahead(end, requester.fetched) != 0) {
    take(*qp, qp->layout.send_ring, requester.fetched * kBlockBytes);
  }
}

void Doorbell::take(QueuePairContext& qp, const mlx5::Ring& source, std::uint32_t offset) {
  Requester& requester = qp.requester;
  Wqe wqe = decode_wqe(source, offset, qp.layout.service);
  if (wqe.index != requester.fetched) {
    environment_.report_violation(contexts_.host, "qp {}: WQE {} was overwritten before its fetch",
                                  qp.number, requester.fetched);
    wqe.index = requester.fetched;
    wqe.syndrome = mlx5::Syndrome::kLocalOperation;
  }
  if (contexts_.is_iwarp && (wqe.opcode == mlx5::Opcode::kWriteWithImm || wqe.is_atomic())) {
    wqe.syndrome = mlx5::Syndrome::kLocalOperation;
  }
  if (qp.layout.service == Service::kDatagram &&
      wqe.length > environment_.profile().link.mtu_bytes) {
    wqe.syndrome = mlx5::Syndrome::kLocalLength;
  }
  requester.fetched = static_cast<std::uint16_t>(requester.fetched + wqe.blocks);

  ++contexts_.counters.work_requests;
  if (wqe.inline_offset != 0 &&
      wqe.inline_offset + wqe.length > qp.layout.send_ring.bytes_to_end(wqe.index * kBlockBytes)) {
    ++contexts_.counters.inline_wraps;
  }
  send_engine_.accept(qp, wqe, source, offset);
}

}  // namespace weir::sim
