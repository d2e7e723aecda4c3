// The requester's half of the reliable service: acknowledgements, time-outs and going back N.
#include <algorithm>
#include <utility>

#include "sim/send_engine.h"

namespace weir::sim {
namespace {

using mlx5::Syndrome;
using Kind = Packet::Kind;
using Wait = Requester::Wait;

// Enough that the adversary has to let one through.
constexpr std::uint32_t kEarlyResends = 3;

// Code 1 is 10 us. From code 2, which is 20 us, every second one doubles. Code 0 stands for 32.
Picoseconds rnr_delay_of(std::uint8_t code) {
  if (code == 1) return 10 * kMicrosecond;
  const std::uint32_t steps = code == 0 ? 32 : code;
  return (steps % 2 == 0 ? 10 : 15) * kMicrosecond << (steps / 2);
}

Picoseconds ack_timeout_of(const RetryAttributes& asked, const Profile::Retry& fixed) {
  if (fixed.ack_timeout != 0) return fixed.ack_timeout;
  return asked.timeout == 0 ? kNoTime : 4096 * kNanosecond << asked.timeout;
}

}  // namespace

void SendEngine::on_acknowledgement(QueuePairContext& qp, const PacketHeader& packet) {
  const bool is_ack = packet.kind == Kind::kAck;
  if (acknowledge_before(qp, packet.psn + (is_ack ? 1 : 0), !is_ack) && !is_ack) {
    if (packet.kind == Kind::kFatalNak) return fail(qp, packet.syndrome);
    go_back(qp);
    if (packet.kind == Kind::kRnrNak) {
      const Picoseconds fixed = environment_.profile().retry.rnr_delay;
      qp.requester.retries = qp.requester.early_resends = 0;
      qp.requester.wait = Wait::kAfterRnrNak;
      set_deadline(qp, now() + (fixed != 0 ? fixed : rnr_delay_of(packet.rnr_timer)));
    }
  }
  offer_turn(qp);
  fill_pipeline();
}

std::byte* SendEngine::locate_fetched(QueuePairContext& qp, const PacketHeader& packet) {
  Requester& requester = qp.requester;
  if (!acknowledge_before(qp, packet.psn, true) ||
      requester.acked_psn != requester.first_unanswered_psn()) {
    offer_turn(qp);
    fill_pipeline();
    return nullptr;
  }
  if (packet.payload_bytes == 0) {
    finish_fetched(qp);
    return nullptr;
  }
  const Request& request = requester.requests.front();
  const Wqe::Entry& entry = request.wqe.entries[0];
  std::byte* buffer = contexts_.memory.translate(entry.key, entry.address, entry.length,
                                                 qp.layout.domain, HostMemory::Use::kLocal);
  if (buffer == nullptr) {
    ++contexts_.counters.protection_errors;
    fail(qp, Syndrome::kLocalProtection);
    return nullptr;
  }
  return buffer + (requester.acked_psn - request.first_psn) * environment_.profile().link.mtu_bytes;
}

void SendEngine::finish_fetched(QueuePairContext& qp) {
  acknowledge(qp, qp.requester.acked_psn + 1);
  offer_turn(qp);
  fill_pipeline();
}

// Any answer acknowledges what precedes it, and this says whether all of that now is. But only its
// own answers complete a fetch: one that is passed over has lost them.
bool SendEngine::acknowledge_before(QueuePairContext& qp, std::uint32_t psn, bool names_a_packet) {
  Requester& requester = qp.requester;
  const std::int32_t progress = psn_distance(psn, requester.acked_psn);
  if (progress < 0) return false;  // A later answer has overtaken it.
  const std::uint64_t claimed = requester.acked_psn + static_cast<std::uint32_t>(progress);
  if (claimed + (names_a_packet ? 1 : 0) > requester.sent_psn) return false;

  const std::uint64_t end_psn = std::min(claimed, requester.first_unanswered_psn());
  if (end_psn > requester.acked_psn) acknowledge(qp, end_psn);
  if (end_psn != claimed && !requester.has_gone_back) go_back(qp);
  return end_psn == claimed;
}

void SendEngine::acknowledge(QueuePairContext& qp, std::uint64_t end_psn) {
  Requester& requester = qp.requester;
  requester.acked_psn = end_psn;
  while (!requester.requests.empty() && requester.requests.front().end_psn <= end_psn) {
    completions_.complete_request(qp, Syndrome::kNone);
  }
  if (requester.next_psn < end_psn) {
    requester.next_psn = end_psn;
    requester.cursor = requester.retired;
  }
  requester.retries = requester.early_resends = 0;
  requester.wait = Wait::kForAck;
  requester.has_gone_back = false;
  requester.deadline = kNoTime;
  if (end_psn < requester.sent_psn) await_ack(qp);
}

void SendEngine::go_back(QueuePairContext& qp) {
  Requester& requester = qp.requester;
  ++requester.epoch;
  requester.has_gone_back = true;
  requester.next_psn = requester.acked_psn;
  requester.cursor = requester.retired;
  environment_.log(contexts_.host, "qp {} goes back to packet {}", qp.number,
                   requester.next_psn & mlx5::kMask24);
}

void SendEngine::fail(QueuePairContext& qp, Syndrome syndrome) {
  completions_.complete_request(qp, syndrome);
  completions_.fail(qp);
}

// A requester may always send again, and the adversary has it do so early, at no cost in retries.
// It loses so many packets that a whole time-out for each would stretch a run over minutes.
void SendEngine::await_ack(QueuePairContext& qp) {
  Requester& requester = qp.requester;
  const Profile::Retry& retry = environment_.profile().retry;
  const Picoseconds timeout = ack_timeout_of(qp.route.retry, retry);
  const Picoseconds early = retry.early_resend << (2 * requester.early_resends);
  const bool is_early =
      environment_.has_adversary() && requester.early_resends < kEarlyResends && early < timeout;
  requester.wait = is_early ? Wait::kToResendEarly : Wait::kForAck;
  if (is_early || timeout != kNoTime) set_deadline(qp, now() + (is_early ? early : timeout));
}

// Nearly every ACK moves the deadline later. The timer is left as it is, and looks again when due.
void SendEngine::set_deadline(QueuePairContext& qp, Picoseconds deadline) {
  qp.requester.deadline = deadline;
  if (deadline >= qp.requester.timer) return;
  qp.requester.timer = deadline;
  timers_.push(deadline, qp.number);
  wake_at(deadline);
}

void SendEngine::on_timer(std::uint32_t qpn) {
  QueuePairContext* qp = contexts_.find_ready(qpn);
  if (qp == nullptr || qp->requester.timer > now()) return;
  Requester& requester = qp->requester;
  requester.timer = kNoTime;
  if (requester.deadline > now()) return set_deadline(*qp, requester.deadline);

  requester.deadline = kNoTime;
  if (const Wait wait = std::exchange(requester.wait, Wait::kForAck); wait != Wait::kAfterRnrNak) {
    ++contexts_.counters.ack_timeouts;
    environment_.log(contexts_.host, "qp {} gets no ACK in time", qpn);
    const std::uint32_t fixed_tries = environment_.profile().retry.tries;
    if (wait == Wait::kToResendEarly) {
      ++requester.early_resends;
    } else if (++requester.retries ==
               (fixed_tries != 0 ? fixed_tries : qp->route.retry.retry_count + 1U)) {
      return fail(*qp, Syndrome::kRetriesExceeded);
    }
    go_back(*qp);
  }
  offer_turn(*qp);
}

}  // namespace weir::sim
