// The state that the stages of one adapter share, as a real one keeps it in its context memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "sim/adapter.h"
#include "sim/containers.h"
#include "sim/packet.h"
#include "sim/wqe.h"

namespace weir::sim {

struct Request {
  Wqe wqe;
  std::uint64_t first_psn;
  std::uint64_t end_psn;
};

// PSNs are kept here without wrapping: acked_psn <= next_psn <= end_psn, and
// acked_psn <= sent_psn <= end_psn.
struct Requester {
  enum class Wait : std::uint8_t { kForAck, kToResendEarly, kAfterRnrNak };

  std::uint16_t announced = 0;  // Blocks that doorbells have told of.
  std::uint16_t fetched = 0;    // Blocks decoded.

  Fifo<Request> requests;       // Decoded and not yet acknowledged.
  std::uint64_t retired = 0;    // The number of the oldest of them.
  std::uint64_t cursor = 0;     // The number of the one that holds next_psn.
  Fifo<std::uint64_t> fetches;  // The numbers of the reads and atomics among them.
  std::uint64_t acked_psn = 0;
  std::uint64_t next_psn = 0;
  std::uint64_t sent_psn = 0;
  std::uint64_t end_psn = 0;

  std::uint32_t epoch = 0;  // Going back starts a new one, and drops the old one's unsent packets.
  std::uint32_t retries = 0;
  std::uint32_t early_resends = 0;  // Like retries, since the last answer.
  bool awaits_turn = false;
  bool has_gone_back = false;  // Since the last progress.
  Wait wait = Wait::kForAck;   // Until the deadline.
  Picoseconds deadline = kNoTime;
  Picoseconds timer = kNoTime;  // When the deadline is next looked at.
  Picoseconds completions_held_until = 0;

  // Unsignalled WQEs that succeeded since the last CQE, if the flush is not exact.
  std::vector<std::uint16_t> unreported;

  [[nodiscard]] std::uint32_t silences() const { return retries + early_resends; }

  Request& numbered(std::uint64_t number) { return requests[number - retired]; }

  // Whether at least so many fetches before the cursor are still unanswered.
  [[nodiscard]] bool has_fetches_out(std::uint32_t count) {
    return fetches.size() >= count && fetches[count - 1] < cursor;
  }

  // No ACK can acknowledge this PSN, or a later one.
  [[nodiscard]] std::uint64_t first_unanswered_psn() {
    if (fetches.empty()) return std::numeric_limits<std::uint64_t>::max();
    return std::max(acked_psn, numbered(fetches.front()).first_psn);
  }
};

// What the responder still has to send for one request. The header is that of its next packet.
struct Answer {
  PacketHeader header;
  std::uint32_t slot = 0;  // Of an atomic.
  Picoseconds not_before = 0;
};

struct SavedAtomic {
  std::uint32_t psn = std::numeric_limits<std::uint32_t>::max();
  std::uint64_t original = 0;
};

struct Responder {
  std::uint32_t expected_psn = 0;
  std::uint16_t receives_used = 0;
  bool has_nakked = false;  // Later packets are dropped in silence until the expected one comes.
  bool has_lied = false;    // The expected packet has had its false RNR NAK.
  bool owes_ack = false;
  bool owes_refusal = false;   // It has failed, but still sends its answers up to the NAK.
  bool drops_message = false;  // Unreliable: until the next first packet.

  Fifo<Answer> answers;
  std::uint32_t answers_started = 0;  // Packets of them in the send pipeline.
  bool awaits_turn = false;
  std::vector<SavedAtomic> atomics;  // The latest, as many as its fetch depth.
  std::uint64_t atomics_run = 0;

  // The message in progress, and its target if it is a write.
  std::uint32_t received_bytes = 0;
  std::uint32_t message_bytes = 0;
  std::uint32_t key = 0;
  std::uint64_t address = 0;
  PacketPointer withheld{};  // Torn placement: the first packet, which is placed last.

  Picoseconds completions_held_until = 0;

  void advance(std::uint32_t packets) {
    expected_psn = (expected_psn + packets) & mlx5::kMask24;
    has_nakked = false;
  }
};

struct QueuePairContext {
  enum class State : std::uint8_t { kInitial, kReady, kError };

  std::uint32_t number = 0;
  State state = State::kInitial;
  QueuePairLayout layout{};
  Route route{};
  Requester requester;
  Responder responder;

  [[nodiscard]] bool has_receive() const {
    return static_cast<std::uint16_t>(layout.record->receives) != responder.receives_used;
  }
};

struct CompletionQueueContext {
  mlx5::Ring ring;
  const mlx5::CompletionQueueRecord* record = nullptr;
  std::uint32_t produced = 0;
  bool armed = false;
  bool overrun = false;
};

struct Contexts {
  HostId host;
  bool is_iwarp;
  Interrupts& interrupts;
  Counters counters{};
  HostMemory memory{};
  Table<CompletionQueueContext> completion_queues{};
  Table<QueuePairContext> queue_pairs{};

  // Null unless it exists and is connected.
  [[nodiscard]] QueuePairContext* find_ready(std::uint32_t qpn) const {
    QueuePairContext* qp = queue_pairs.find(qpn);
    return qp != nullptr && qp->state == QueuePairContext::State::kReady ? qp : nullptr;
  }

  [[nodiscard]] QueuePairContext* find_answering(std::uint32_t qpn) const {
    QueuePairContext* qp = queue_pairs.find(qpn);
    return qp != nullptr && qp->responder.owes_refusal ? qp : find_ready(qpn);
  }
};

}  // namespace weir::sim
