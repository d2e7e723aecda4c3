// The hardware as a driver sees it. No SystemC shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "sim/counters.h"
#include "sim/environment.h"
#include "sim/host_memory.h"
#include "sim/mlx5.h"
#include "sim/wqe.h"

namespace weir::sim {

// What an adapter tells its host. These may run inside a command, and must not call the adapter.
class Interrupts {
 public:
  virtual ~Interrupts() = default;

  virtual void on_completion_event(std::uint32_t cqn) = 0;

  // The queue pair went to the error state for a reason that no completion tells.
  virtual void on_queue_pair_error(std::uint32_t qpn) = 0;

  // The completion queue overran, and takes nothing more.
  virtual void on_completion_queue_error(std::uint32_t cqn) = 0;

  // A completion has reached memory. No real interrupt: it spares a simulated CPU from spinning.
  virtual void on_memory_written() = 0;
};

// Host memory that the adapter reads until the queue pair is destroyed.
struct QueuePairLayout {
  mlx5::Ring send_ring;
  mlx5::Ring receive_ring;  // One data segment for each WQE.
  const mlx5::QueuePairRecord* record;
  std::uint32_t cqn;
  std::uint32_t domain;
  Service service = Service::kReliable;
  std::uint32_t fetch_depth = 0;  // How many of the peer's reads and atomics it serves at once.
  std::uint32_t queue_key = 0;    // That a datagram must bring.
  bool flushes_exactly = true;
};

// In the encodings of ibv_qp_attr. A request that finds no receive is tried for ever.
struct RetryAttributes {
  std::uint8_t timeout = 0;  // 4.096 us times two to this power, or never if 0.
  std::uint8_t retry_count = 0;
  std::uint8_t min_rnr_timer = 0;  // What its RNR NAKs ask the peer to wait.
};

struct Route {
  HostId peer;
  std::uint32_t peer_qpn;
  std::uint32_t send_psn;
  std::uint32_t receive_psn;
  std::uint32_t fetches_in_flight = 1;  // At least 1, and no more than the peer serves.
  RetryAttributes retry{};
};

class Adapter {
 public:
  virtual ~Adapter() = default;

  // Firmware commands, whose time their caller takes. Those that take memory away from the adapter
  // first let its writes in flight land.
  virtual std::uint32_t register_memory(std::span<std::byte> bytes, std::uint32_t domain,
                                        HostMemory::Use allowed) = 0;
  virtual void deregister_memory(std::uint32_t key) = 0;
  virtual std::uint32_t create_completion_queue(mlx5::Ring ring,
                                                const mlx5::CompletionQueueRecord* record) = 0;
  virtual void destroy_completion_queue(std::uint32_t cqn) = 0;  // After its queue pairs.
  virtual std::uint32_t create_queue_pair(const QueuePairLayout& layout) = 0;
  virtual void connect_queue_pair(std::uint32_t qpn, const Route& route) = 0;
  virtual void fail_queue_pair(std::uint32_t qpn) = 0;  // What succeeded is then in the CQ.
  virtual void destroy_queue_pair(std::uint32_t qpn) = 0;

  [[nodiscard]] virtual bool has_failed(std::uint32_t qpn) const = 0;

  // Whether every request that was posted has been acknowledged, or has failed.
  [[nodiscard]] virtual bool is_drained(std::uint32_t qpn) const = 0;

  // The send register takes the first 8 bytes of the last WQE posted, or all of it for BlueFlame.
  // The tag is that WQE's, and only traces look at it.
  virtual void write_send_register(std::span<const std::byte> bytes, RequestTag request) = 0;
  virtual void write_arm_register(const mlx5::ArmDoorbell& doorbell) = 0;

  // From now on payload too calls Interrupts::on_memory_written(), for a CPU that spins on it.
  virtual void announce_payloads() = 0;

  [[nodiscard]] virtual const Counters& counters() const = 0;
};

// The adapters and the link that joins them. It needs a Kernel.
class Fabric {
 public:
  explicit Fabric(Environment& environment);
  ~Fabric();

  // For the next HostId. An iWARP adapter fails a write with immediate, and an atomic.
  Adapter& add_adapter(Interrupts& interrupts, bool is_iwarp);

  void set_link_up(HostId host, bool up);
  void set_partitioned(HostId a, HostId b, bool partitioned);
  [[nodiscard]] bool connects(HostId a, HostId b) const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace weir::sim
