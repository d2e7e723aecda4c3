#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backends/sim/device.h"
#include "backends/sim/pages.h"
#include "backends/sim/scheduler.h"
#include "core/transport/batch.h"
#include "core/transport/queue_pair.h"
#include "sim/adapter.h"

namespace weir::sim {

// The user-space half of an mlx5 driver, for one queue pair and its completion queue. Its data path
// reaches the adapter only through rings, doorbell records and two registers.
class Driver final : public transport::WorkQueues {
 public:
  // The sizes that a queue pair would get, or nothing if the device refuses these.
  static std::optional<transport::QueueSizes> grant(transport::QueueSizes wanted,
                                                    const Device& device);

  Driver(Environment& environment, Scheduler& scheduler, HostId host, Adapter& adapter,
         transport::QueueSizes granted, std::uint32_t domain);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver() override;

  [[nodiscard]] std::uint32_t qpn() const { return qpn_; }
  [[nodiscard]] std::uint32_t cqn() const { return cqn_; }

  Status post(const transport::Batch& batch) override;
  Status post_receives(std::span<const transport::Receive> receives) override;
  Result<std::size_t> poll(std::span<transport::Completion> completions) override;
  Status arm() override;

  void on_event_taken() { ++arm_sequence_; }

 private:
  // What a CQE does not carry, kept by the WQE's first block.
  struct Posted {
    transport::RequestId id;
    std::uint32_t count;  // Of requests posted, this one included.
  };

  template <typename Verb>
  mlx5::ControlSegment write_wqe(const Verb& verb, const transport::Payload& payload);
  std::uint32_t write_payload(std::uint32_t offset, const transport::Payload& payload);
  void ring_doorbell(const mlx5::ControlSegment& last, bool is_alone);
  transport::Completion read_cqe(const mlx5::Cqe& cqe);
  Error overflow(const char* what);

  Environment& environment_;
  Scheduler& scheduler_;
  HostId host_;
  Adapter& adapter_;
  transport::QueueSizes sizes_;

  Pages send_memory_;
  Pages receive_memory_;
  Pages completion_memory_;
  mlx5::Ring send_ring_{send_memory_.bytes()};
  mlx5::Ring receive_ring_{receive_memory_.bytes()};
  mlx5::Ring completion_ring_{completion_memory_.bytes()};
  mlx5::QueuePairRecord record_{};
  mlx5::CompletionQueueRecord completion_record_{};
  std::uint32_t cqn_;
  std::uint32_t qpn_;

  std::vector<Posted> requests_;
  std::vector<transport::RequestId> receives_;
  std::uint16_t blocks_posted_ = 0;
  std::uint32_t requests_posted_ = 0;
  std::uint32_t requests_freed_ = 0;
  std::uint32_t receives_posted_ = 0;
  std::uint32_t receives_freed_ = 0;
  std::uint32_t consumed_ = 0;
  std::uint32_t arm_sequence_ = 0;
};

}  // namespace weir::sim
