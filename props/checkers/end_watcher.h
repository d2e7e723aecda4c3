#pragma once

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
#include "props/checkers/burst_checker.h"
#include "props/checkers/credit_checker.h"
#include "props/checkers/drain_checker.h"
#include "props/checkers/findings.h"
#include "props/checkers/intake_checker.h"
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
//
// Any task may poll a shared completion queue. So a completion that was polled is one that the
// stream may have seen, and that it must see when it next looks.
class EndWatcher {
 public:
  EndWatcher(Findings& findings, std::string name, const Clock& clock, const IntakeChecker& intake,
             std::uint16_t first_sequence);
  EndWatcher(const EndWatcher&) = delete;
  EndWatcher& operator=(const EndWatcher&) = delete;

  // Set-up.
  void created(transport::QueueSizes wanted, transport::QueueSizes granted,
               const transport::DeviceLimits& device);
  void registered(const Registration& region);
  void refused(Error error);
  void deregistered(const Registration& region);
  void said_hello(const wire::Hello& hello);
  void heard_hello(const wire::Hello& hello) { credits_.learn_initial_credit(hello.credit); }
  static void join(EndWatcher& a, EndWatcher& b);  // Once both have said hello.

  // The data path.
  void posting(const transport::Batch& batch);
  void posting(std::span<const transport::Receive> receives);
  void polled(const transport::Completion& completion);
  void completion_event_taken();
  void event_taken(transport::EventKind kind);

  // Its program's sends. The ledger has the bytes that are offered, and then those accepted.
  void send_began(bool is_vector, std::size_t ring_bytes);
  void send_returned();

  // Teardown.
  void closing();  // By its program.
  void disconnected();
  void destroyed();

  // No task of its host is looking after it.
  void left_alone();

  // Nothing is left to happen.
  void check_at_rest();

  // Whether it has more to do than to take in what comes.
  [[nodiscard]] bool is_busy() const;

  [[nodiscard]] Judge& judge() { return judge_; }
  [[nodiscard]] Ledger& ledger() { return ledger_; }
  [[nodiscard]] WakeChecker& wake() { return wake_; }
  [[nodiscard]] bool has_posted() const { return has_posted_; }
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
  void offer(const wire::Buffer& buffer);
  void hear(wire::Message message);
  void stop_delivering();
  void check_intake_at_rest();
  void check_size_at_rest();
  [[nodiscard]] Unread unread() const;
  [[nodiscard]] std::size_t registered_bytes() const;

  Judge judge_;
  const Clock& clock_;
  const IntakeChecker& intake_;
  Ledger ledger_;
  QueueChecker queues_{judge_};
  MemoryChecker memory_{judge_};
  CreditChecker credits_;
  WakeChecker wake_{judge_};
  DrainChecker drain_{judge_};
  BurstChecker burst_{judge_};
  SendShapes shapes_{judge_};
  std::optional<PlacementChecker> outgoing_;  // Set with peer_.

  EndWatcher* peer_ = nullptr;
  wire::Hello hello_;
  transport::DeviceLimits device_;
  std::size_t first_registered_bytes_ = 0;
  std::uint64_t written_ = 0;  // Ahead of ledger_.posted until a DATA message counts the bytes.
  std::uint64_t work_requests_ = 0;
  std::uint64_t completions_ = 0;
  std::uint64_t arrived_at_close_ = 0;
  std::uint64_t completions_before_send_ = 0;
  bool has_posted_ = false;
  bool ended_output_ = false;  // It has posted SHUTDOWN or DISCONNECT.
  bool is_stalled_ = false;    // It holds bytes for lack of credit or a buffer.
  bool was_reset_ = false;     // The peer's stream ends there, whatever follows for rsockets' sake.
  bool is_over_ = false;       // It knows that no more of its bytes will be delivered.
  bool is_stopped_ = false;    // The queue pair is in the error state.
  bool is_destroyed_ = false;
};

}  // namespace weir::props
