#include "sim/completion_writer.h"

#include <algorithm>
#include <utility>

namespace weir::sim {

using mlx5::CqeOpcode;
using mlx5::Syndrome;

void CompletionWriter::complete_request(QueuePairContext& qp, Syndrome syndrome) {
  Requester& requester = qp.requester;
  const Wqe& wqe = requester.requests.front().wqe;
  if (checksum(qp.layout.send_ring, wqe.index * mlx5::kBlockBytes, wqe.bytes) != wqe.checksum) {
    environment_.report_violation(contexts_.host, "qp {}: WQE {} was overwritten while live",
                                  qp.number, wqe.index);
  }
  if (syndrome != Syndrome::kNone) {
    flush_unreported(qp);
  } else if (wqe.signalled) {
    requester.unreported.clear();
  } else if (!qp.layout.flushes_exactly) {
    requester.unreported.push_back(wqe.index);
  }
  if (wqe.signalled || syndrome != Syndrome::kNone) {
    const CqeOpcode opcode =
        syndrome == Syndrome::kNone ? CqeOpcode::kRequest : CqeOpcode::kRequestError;
    const std::uint32_t fetched_bytes = wqe.is_fetch() ? wqe.length : 0;
    enqueue({qp.number, fetched_bytes, 0, wqe.index, opcode, wqe.opcode, syndrome,
             tag_of(contexts_.host, qp.number, requester.retired)},
            requester.completions_held_until);
  } else if (wqe.is_fetch()) {
    pcie_.retire(tag_of(contexts_.host, qp.number, requester.retired));
  }
  if (wqe.is_fetch()) requester.fetches.pop();
  requester.requests.pop();
  ++requester.retired;
}

// A provider that flushes in software knows only what CQEs have told it.
void CompletionWriter::flush_unreported(QueuePairContext& qp) {
  for (const std::uint16_t index : std::exchange(qp.requester.unreported, {})) {
    enqueue({qp.number, 0, 0, index, CqeOpcode::kRequestError, {}, Syndrome::kFlushed},
            qp.requester.completions_held_until);
  }
}

void CompletionWriter::complete_receive(QueuePairContext& qp, CqeOpcode opcode, std::uint32_t bytes,
                                        std::uint32_t immediate, RequestTag request) {
  enqueue({qp.number,
           bytes,
           immediate,
           qp.responder.receives_used++,
           opcode,
           {},
           Syndrome::kNone,
           request},
          qp.responder.completions_held_until);
}

void CompletionWriter::fail_receive(QueuePairContext& qp, Syndrome syndrome) {
  enqueue({qp.number, 0, 0, qp.responder.receives_used++, CqeOpcode::kReceiveError, {}, syndrome},
          qp.responder.completions_held_until);
}

void CompletionWriter::fail(QueuePairContext& qp) {
  if (qp.state != QueuePairContext::State::kError) {
    environment_.log(contexts_.host, "qp {} enters the error state", qp.number);
  }
  qp.state = QueuePairContext::State::kError;
  flush_unreported(qp);
  while (!qp.requester.requests.empty()) complete_request(qp, Syndrome::kFlushed);
  while (qp.has_receive()) fail_receive(qp, Syndrome::kFlushed);
}

// Arming acts at once, and on later CQEs only, which is the least that verbs promise.
void CompletionWriter::arm(const mlx5::ArmDoorbell& doorbell) {
  CompletionQueueContext* cq = contexts_.completion_queues.find(doorbell.cqn);
  if (cq == nullptr) return;
  cq->armed = !environment_.chooses(&Adversity::early_event);
  if (!cq->armed) {
    ++contexts_.counters.completion_events;
    contexts_.interrupts.on_completion_event(doorbell.cqn);
  }
}

void CompletionWriter::write_all() {
  while (!held_.empty()) write(held_.pop());
}

void CompletionWriter::enqueue(const Completion& completion, Picoseconds& held_until) {
  const Picoseconds hold = environment_.delay(&Adversity::hold_completion);
  if (hold == 0 && held_until < now()) return write(completion);
  held_until = std::max(held_until, now() + hold);
  held_.push(held_until, completion);
  wake_at(held_until);
}

Picoseconds CompletionWriter::step() {
  while (held_.next_due() <= now()) write(held_.pop());
  return held_.next_due();
}

void CompletionWriter::write(const Completion& completion) {
  const QueuePairContext* qp = contexts_.queue_pairs.find(completion.qpn);
  if (qp == nullptr) return;
  CompletionQueueContext& cq = *contexts_.completion_queues.find(qp->layout.cqn);
  if (cq.overrun) return;

  constexpr std::uint32_t kCqeBytes = sizeof(mlx5::Cqe);
  const std::uint32_t entries = cq.ring.size() / kCqeBytes;
  if (((cq.produced - cq.record->consumed) & mlx5::kMask24) >= entries) {
    cq.overrun = true;
    ++contexts_.counters.cq_overruns;
    environment_.report_violation(contexts_.host, "qp {}: the completion queue overran",
                                  qp->number);
    contexts_.interrupts.on_completion_queue_error(qp->layout.cqn);
    return;
  }

  mlx5::Cqe cqe{};
  cqe.request = completion.request;
  cqe.immediate = completion.immediate;
  cqe.byte_count = completion.bytes;
  cqe.syndrome = completion.syndrome;
  cqe.opcode_qpn = static_cast<std::uint32_t>(completion.wqe_opcode) << 24 | completion.qpn;
  cqe.wqe_counter = completion.wqe_counter;
  cqe.opcode_owner = mlx5::Cqe::last_byte(completion.opcode, cq.produced, entries);
  pcie_.write_completion(cq.ring.at(cq.produced++ * kCqeBytes), cqe, qp->layout.cqn);
  ++contexts_.counters.completions;
  if (environment_.is_logging()) log(completion);
}

void CompletionWriter::log(const Completion& completion) const {
  // A flush is one line for each posted receive, and says nothing that the error state did not.
  if (completion.opcode == CqeOpcode::kReceiveError && completion.syndrome == Syndrome::kFlushed) {
    return;
  }
  const bool is_request =
      completion.opcode == CqeOpcode::kRequest || completion.opcode == CqeOpcode::kRequestError;
  environment_.log(contexts_.host, "qp {} completes {} {}: {}", completion.qpn,
                   is_request ? "WQE" : "receive", completion.wqe_counter,
                   mlx5::name_of(completion.syndrome));
}

}  // namespace weir::sim
