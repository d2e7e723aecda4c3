#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backends/sim/completion_ring.h"
#include "backends/sim/device.h"
#include "backends/sim/pages.h"
#include "backends/sim/scheduler.h"
#include "core/transport/batch.h"
#include "core/transport/verbs_queue_pair.h"
#include "sim/adapter.h"

namespace weir::sim {

// The user-space half of an mlx5 driver, for one queue pair. Its data path
// reaches the adapter only through rings, doorbell records and two registers.
class Driver {
 public:
  // Of every datagram queue pair, as under librdmacm.
  static constexpr std::uint32_t kQueueKey = 0x0123'4567;

  struct AddressHandle {
    std::uint16_t lid = 0;
  };

  // The sizes that a queue pair would get, or nothing if the device refuses these.
  static std::optional<transport::QueueSizes> grant(transport::QueueSizes wanted,
                                                    transport::Service service,
                                                    const Device& device);

  Driver(Environment& environment, Scheduler& scheduler, HostId host, Adapter& adapter,
         CompletionRing& completions, transport::QueueSizes granted, transport::Service service,
         std::uint32_t domain, bool flushes_exactly);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  [[nodiscard]] std::uint32_t qpn() const { return qpn_; }

  // What its completions are labelled with. The host may reuse these, as the adapter does not.
  [[nodiscard]] std::uint32_t number() const { return number_; }
  void set_number(std::uint32_t number) { number_ = number; }

  [[nodiscard]] std::size_t ring_bytes() const {
    return std::size_t{send_ring_.size()} + receive_ring_.size();
  }

  // As WorkQueues, for each kind of batch.
  template <typename Batch>
  Status post(const Batch& batch);
  Status post_gathered(const transport::WriteWithImm& verb, const transport::Payload& first,
                       const transport::Payload& second);
  Status post_receives(std::span<const transport::Receive> receives);

  // What one of its CQEs says. That frees the slots that it covers.
  transport::Completion complete(const mlx5::Cqe& cqe);

 private:
  // What a CQE does not carry, kept by the WQE's first block.
  struct Posted {
    transport::RequestId id;
    std::uint32_t count;  // Of requests posted, this one included.
  };

  // The WQE that was written last.
  struct Written {
    mlx5::ControlSegment control;
    bool is_inline;
    bool is_empty;
  };

  template <typename Verb>
  Written write_wqe(const Verb& verb, std::span<const transport::Payload> payloads);
  template <typename Verb>
  std::uint32_t write_target(std::uint32_t offset, const Verb& verb);
  std::uint32_t write_payload(std::uint32_t offset, const transport::Payload& payload);
  [[nodiscard]] bool has_slots(std::uint32_t count) const;
  [[nodiscard]] bool suits_blueflame(const Written& wqe) const;
  void ring_doorbell(const Written& last, bool is_alone);
  void report_fill() const;
  Error overflow(const char* what);

  Environment& environment_;
  Scheduler& scheduler_;
  HostId host_;
  Adapter& adapter_;
  CompletionRing& completions_;
  transport::QueueSizes sizes_;

  Pages send_memory_;
  Pages receive_memory_;
  mlx5::Ring send_ring_{send_memory_.bytes()};
  mlx5::Ring receive_ring_{receive_memory_.bytes()};
  mlx5::QueuePairRecord record_{};
  std::uint32_t qpn_;
  std::uint32_t number_ = qpn_;

  std::vector<Posted> requests_;
  std::vector<transport::RequestId> receives_;
  std::uint16_t blocks_posted_ = 0;
  std::uint32_t requests_posted_ = 0;
  std::uint32_t requests_freed_ = 0;
  std::uint32_t receives_posted_ = 0;
  std::uint32_t receives_freed_ = 0;
};

}  // namespace weir::sim
