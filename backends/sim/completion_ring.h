#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "backends/sim/pages.h"
#include "backends/sim/scheduler.h"
#include "core/transport/requests.h"
#include "sim/adapter.h"

namespace weir::sim {

class Driver;

// The user-space half of an mlx5 completion queue. No task gives way while it reads or moves CQEs,
// which stands for the provider's lock.
class CompletionRing {
 public:
  static constexpr std::uint32_t kMaxCapacity = (1U << 22) - 1;

  CompletionRing(Environment& environment, Scheduler& scheduler, Adapter& adapter,
                 std::uint32_t capacity, bool purges);
  CompletionRing(const CompletionRing&) = delete;
  CompletionRing& operator=(const CompletionRing&) = delete;
  ~CompletionRing();

  [[nodiscard]] std::uint32_t cqn() const { return cqn_; }
  [[nodiscard]] std::size_t ring_bytes() const { return ring_.size(); }
  [[nodiscard]] const std::map<std::uint32_t, Driver*>& drivers() const { return drivers_; }

  void attach(Driver& driver);

  // Once the adapter has let go of the queue pair. If the ring purges, its CQEs vanish.
  void detach(Driver& driver);

  // As transport::Completions.
  std::size_t poll(std::span<transport::Completion> completions);
  void arm();

  void on_event_taken() { ++arm_sequence_; }

 private:
  [[nodiscard]] std::uint32_t entries() const {
    return static_cast<std::uint32_t>(ring_.size() / sizeof(mlx5::Cqe));
  }
  [[nodiscard]] std::byte* slot(std::uint32_t count) const;
  [[nodiscard]] bool is_written(std::uint32_t count) const;
  void purge(std::uint32_t qpn, std::uint32_t end);
  transport::Completion translate(const mlx5::Cqe& cqe);

  Environment& environment_;
  Scheduler& scheduler_;
  Adapter& adapter_;
  bool purges_;

  Pages memory_;
  mlx5::Ring ring_{memory_.bytes()};
  mlx5::CompletionQueueRecord record_{};
  std::uint32_t cqn_;

  std::map<std::uint32_t, Driver*> drivers_;                // By queue-pair number.
  std::map<std::uint32_t, transport::Completion> orphans_;  // By their count in the ring.
  std::uint32_t consumed_ = 0;
  std::uint32_t arm_sequence_ = 0;
};

}  // namespace weir::sim
