#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "core/transport/batch.h"
#include "core/transport/queue_pair.h"
#include "core/transport/runtime.h"
#include "core/transport/transport.h"
#include "props/checkers/credit_checker.h"
#include "props/checkers/findings.h"
#include "props/checkers/ledger.h"
#include "props/checkers/memory_checker.h"
#include "props/checkers/placement_checker.h"
#include "props/checkers/queue_checker.h"
#include "props/checkers/send_shapes.h"
#include "props/checkers/wake_checker.h"
#include "props/checkers/wire.h"

namespace weir::props {

// Reads the time without letting any pass.
using Clock = std::function<transport::Time()>;

// Hears all that one queue pair is asked and answers, reads the protocol out of it, and hands each
// fact to the checker that it concerns. It outlives the queue pair.
class EndWatcher {
 public:
  // A closed socket may stop draining once it has waited this long for its peer.
  static constexpr transport::Duration kLeastPatience = std::chrono::seconds(1);

  EndWatcher(Findings& findings, std::string name, const Clock& clock,
             std::uint16_t first_sequence);
  EndWatcher(const EndWatcher&) = delete;
  EndWatcher& operator=(const EndWatcher&) = delete;

  // Set-up.
  void created(transport::QueueSizes wanted, transport::QueueSizes granted, bool is_iwarp);
  void registered(const Registration& region);
  void refused(Error error);
  void deregistered(const Registration& region);
  void said_hello(const wire::Hello& hello);
  void heard_hello(const wire::Hello& hello) { credits_.learn_initial_credit(hello.credit); }
  static void join(EndWatcher& a, EndWatcher& b);  // Once both have said hello.

  // The data path.
  void posting(const transport::Batch& batch);
  void posting(std::span<const transport::Receive> receives);
  void polled(std::span<const transport::Completion> completions, bool found_no_more);
  void arming();
  void event_taken(transport::EventKind kind);

  // Teardown.
  void closing();  // By its program.
  void disconnected();
  void destroyed();

  // No task of its host is looking after it.
  void left_alone();

  [[nodiscard]] Judge& judge() { return judge_; }
  [[nodiscard]] Ledger& ledger() { return ledger_; }
  [[nodiscard]] SendShapes& shapes() { return shapes_; }
  [[nodiscard]] Ends ends() const;
  [[nodiscard]] EndWatcher* peer() const { return peer_; }
  [[nodiscard]] const wire::Hello& hello() const { return hello_; }
  [[nodiscard]] std::uint64_t work_requests() const { return work_requests_; }
  [[nodiscard]] std::uint64_t completions() const { return completions_; }

 private:
  void post(Flight flight, const transport::Payload& payload,
            std::optional<transport::RemoteAddress> target, std::optional<wire::Message> message);
  void write(Flight& flight, const transport::Payload& payload, transport::RemoteAddress target,
             const Registration* region);
  void announce(wire::Message message);
  void complete(const transport::Completion& completion);
  void hear(wire::Message message);
  void stop_delivering();

  Judge judge_;
  const Clock& clock_;
  Ledger ledger_;
  QueueChecker queues_{judge_};
  MemoryChecker memory_{judge_};
  CreditChecker credits_;
  WakeChecker wake_{judge_};
  SendShapes shapes_{judge_};
  std::optional<PlacementChecker> outgoing_;  // Set with peer_.

  EndWatcher* peer_ = nullptr;
  wire::Hello hello_;
  std::size_t send_ring_bytes_ = 0;
  std::uint64_t written_ = 0;  // Ahead of ledger_.posted until a DATA message counts the bytes.
  std::uint64_t work_requests_ = 0;
  std::uint64_t completions_ = 0;
  transport::Time closed_at_ = transport::kNever;
  bool is_iwarp_ = false;
  bool ended_output_ = false;  // It has posted SHUTDOWN or DISCONNECT.
  bool is_stalled_ = false;    // It holds bytes for lack of credit or a buffer.
  bool was_reset_ = false;     // The peer's stream ends there, whatever follows for rsockets' sake.
  bool is_over_ = false;       // It knows that no more of its bytes will be delivered.
  bool is_stopped_ = false;    // The queue pair is in the error state.
  bool is_destroyed_ = false;
};

}  // namespace weir::props
