#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/shm/arena.h"
#include "backends/shm/completion_queue.h"
#include "backends/shm/fifo.h"
#include "backends/shm/regions.h"
#include "backends/shm/rendezvous.h"
#include "core/transport/batch.h"
#include "core/transport/queue_pair.h"

namespace weir::shm {

// What an adapter does for one queue pair, done by whoever posts or polls. A request runs as it is
// posted: it copies its bytes into the peer's arena, and fills in the peer's next receive there.
class WorkQueues final : public transport::WorkQueues {
 public:
  WorkQueues(Arena arena, Socket& socket, CompletionQueue& completions, transport::QueueSizes sizes,
             std::uint32_t number);
  WorkQueues(const WorkQueues&) = delete;
  WorkQueues& operator=(const WorkQueues&) = delete;
  ~WorkQueues() override;

  [[nodiscard]] Regions& regions() { return regions_; }
  [[nodiscard]] CompletionQueue& completions() const { return completions_; }

  // Before any request is posted.
  void connect(Arena peer);
  [[nodiscard]] const Arena& peer() const { return *peer_; }

  Status post(const transport::Batch& batch) override;
  Status post_receives(std::span<const transport::Receive> receives) override;

  // Enters the error state.
  void stop();

  // Why this end hung up, if it could not wake its peer.
  [[nodiscard]] Status doorbell_error() const;

  // These are for the completion queue, which holds its lock.
  void advance();
  void ask_for_doorbell() { arena_.control().armings = ++armings_; }

 private:
  struct Request {
    enum class Verb : std::uint8_t { kSend, kWrite, kWriteWithImm };

    transport::RequestId id = 0;
    Verb verb{};
    bool signalled = false;
    transport::RemoteAddress target{};
    std::uint32_t immediate = 0;
    transport::Payload payload{};
  };

  static Request request_of(const transport::Send& send);
  static Request request_of(const transport::Write& write);
  static Request request_of(const transport::WriteWithImm& write);

  void run_requests();
  std::optional<transport::CompletionStatus> run(const Request& request);
  [[nodiscard]] bool peer_has_receive();
  void take_arrivals();
  void enter_error_state();
  void flush();
  void complete(transport::RequestId id, transport::CompletionStatus status);
  void ring_doorbell();

  const Arena arena_;
  Regions regions_{arena_};
  Socket& socket_;
  CompletionQueue& completions_;
  const std::uint32_t number_;
  std::optional<Arena> peer_;
  bool is_stopped_ = false;
  Status doorbell_error_;

  Fifo<Request> requests_;  // Those that have yet to run.
  const std::uint32_t inline_bytes_;
  std::vector<std::byte> inline_data_;  // So many bytes for each place in requests_.
  std::uint32_t peers_receives_used_ = 0;
  std::uint32_t peers_armings_answered_ = 0;

  Fifo<transport::Receive> receives_;
  std::uint32_t receives_used_ = 0;
  std::uint32_t armings_ = 0;
};

}  // namespace weir::shm
