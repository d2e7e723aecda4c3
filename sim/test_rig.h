// Two connected adapters and no driver. WQEs are built, and CQEs read, with rdma-core's own
// definitions, so that the tests hold the model to the real formats.
#pragma once

#include <infiniband/mlx5dv.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "sim/adapter.h"
#include "sim/kernel.h"

namespace weir::sim {

struct TestRequest {
  std::uint8_t opcode = MLX5_OPCODE_RDMA_WRITE_IMM;
  bool signalled = true;
  std::uint32_t immediate = 0;
  std::span<std::byte> source{};
  std::uint32_t local_key = 0;  // Or 0 for inline data.
  const std::byte* target = nullptr;
  std::uint32_t remote_key = 0;
};

class TestHost final : public Interrupts {
 public:
  static constexpr std::uint32_t kDomain = 7;
  static constexpr std::uint32_t kSendBlocks = 8;
  static constexpr std::uint32_t kReceives = 16;
  static constexpr std::uint32_t kCqes = 8;

  explicit TestHost(Fabric& fabric) : adapter(fabric.add_adapter(*this, false)) {
    for (mlx5_cqe64& cqe : cqes) cqe.op_own = MLX5_CQE_INVALID << 4;
    cqn = adapter.create_completion_queue(ring(cqes), &cq_record_);
    qpn = adapter.create_queue_pair({ring(send_ring), ring(receive_ring_), &record, cqn, kDomain});
    key = adapter.register_memory(memory, kDomain, HostMemory::Use::kRemoteWrite);
  }

  // Writes a WQE into the ring and the record, and returns its bytes.
  std::vector<std::byte> write_wqe(const TestRequest& request) {
    std::vector<std::byte> wqe(sizeof(mlx5_wqe_ctrl_seg));
    const auto append = [&](const auto& part) {
      const auto bytes = std::as_bytes(std::span(&part, 1));
      wqe.insert(wqe.end(), bytes.begin(), bytes.end());
    };
    if (request.opcode != MLX5_OPCODE_SEND) {
      append(mlx5_wqe_raddr_seg{htobe64(address(request.target)), htobe32(request.remote_key), 0});
    }
    const auto length = static_cast<std::uint32_t>(request.source.size());
    if (length != 0 && request.local_key != 0) {
      mlx5_wqe_data_seg data;
      mlx5dv_set_data_seg(&data, length, request.local_key, address(request.source.data()));
      append(data);
    } else if (length != 0) {
      append(mlx5_wqe_inl_data_seg{htobe32(length | MLX5_INLINE_SEG)});
      wqe.insert(wqe.end(), request.source.begin(), request.source.end());
    }
    mlx5_wqe_ctrl_seg control{};
    mlx5dv_set_ctrl_seg(
        &control, blocks_, request.opcode, 0, qpn, request.signalled ? MLX5_WQE_CTRL_CQ_UPDATE : 0,
        static_cast<std::uint8_t>((wqe.size() + 15) / 16), 0, htobe32(request.immediate));
    std::memcpy(wqe.data(), &control, sizeof control);
    wqe.resize((wqe.size() + 63) / 64 * 64);

    for (std::size_t i = 0; i < wqe.size(); ++i) {
      send_ring[(std::size_t{blocks_} * 64 + i) % send_ring.size()] = wqe[i];
    }
    blocks_ = static_cast<std::uint16_t>(blocks_ + wqe.size() / 64);
    set_word(&record, MLX5_SND_DBR, blocks_);
    return wqe;
  }

  void post(const TestRequest& request) {
    const std::vector<std::byte> wqe = write_wqe(request);
    adapter.write_send_register({wqe.data(), 8}, kNoRequest);
  }

  void post_by_blueflame(const TestRequest& request) {
    adapter.write_send_register(write_wqe(request), kNoRequest);
  }

  void post_receive(std::span<std::byte> buffer = {}, std::uint32_t local_key = MLX5_INVALID_LKEY) {
    mlx5dv_set_data_seg(&receive_ring_[receives_ % kReceives],
                        static_cast<std::uint32_t>(buffer.size()), local_key,
                        address(buffer.data()));
    set_word(&record, MLX5_RCV_DBR, ++receives_);
  }

  std::vector<mlx5_cqe64> poll() {
    std::vector<mlx5_cqe64> found;
    for (;; ++consumed_) {
      mlx5_cqe64& cqe = cqes[consumed_ % kCqes];
      if (mlx5dv_get_cqe_opcode(&cqe) == MLX5_CQE_INVALID ||
          mlx5dv_get_cqe_owner(&cqe) != consumed_ / kCqes % 2) {
        break;
      }
      found.push_back(cqe);
    }
    set_word(&cq_record_, 0, consumed_ & 0xff'ffff);
    return found;
  }

  void on_completion_event(std::uint32_t /*cqn*/) override { ++events; }
  void on_queue_pair_error(std::uint32_t /*qpn*/) override { ++errors; }
  void on_completion_queue_error(std::uint32_t /*cqn*/) override { ++errors; }
  void on_memory_written() override {}

  Adapter& adapter;
  std::vector<std::byte> memory = std::vector<std::byte>(std::size_t{1} << 16);
  std::array<std::byte, std::size_t{kSendBlocks} * 64> send_ring{};
  std::array<mlx5_cqe64, kCqes> cqes{};
  mlx5::QueuePairRecord record{};
  std::uint32_t cqn;
  std::uint32_t qpn;
  std::uint32_t key;
  int events = 0;
  int errors = 0;

 private:
  static std::uintptr_t address(const std::byte* place) {
    return reinterpret_cast<std::uintptr_t>(place);
  }

  template <typename Array>
  static mlx5::Ring ring(Array& array) {
    return mlx5::Ring(std::as_writable_bytes(std::span(array)));
  }

  static void set_word(void* record, std::size_t index, std::uint32_t value) {
    const std::uint32_t word = htobe32(value);
    std::memcpy(static_cast<std::byte*>(record) + index * sizeof word, &word, sizeof word);
  }

  std::array<mlx5_wqe_data_seg, kReceives> receive_ring_{};
  mlx5::CompletionQueueRecord cq_record_{};
  std::uint16_t blocks_ = 0;
  std::uint16_t receives_ = 0;
  std::uint32_t consumed_ = 0;
};

// Only b's RNR timer is set, as it is the responder's that counts.
struct TestRig {
  explicit TestRig(std::uint64_t seed = 1, RetryAttributes retry = {17, 6, 12},
                   const Profile& profile = {})
      : environment(seed, profile, {}) {
    constexpr std::uint32_t kNearWrap = 0xff'fffd;
    a.adapter.connect_queue_pair(a.qpn,
                                 {1, b.qpn, kNearWrap, 5, 1, {retry.timeout, retry.retry_count}});
    b.adapter.connect_queue_pair(b.qpn, {0, a.qpn, 5, kNearWrap, 1, retry});
    for (std::size_t i = 0; i < a.memory.size(); ++i) {
      a.memory[i] = static_cast<std::byte>(1 + i % 251);
    }
  }

  // From the start of a's memory to the start of b's.
  TestRequest write(std::size_t bytes) {
    return {.source = {a.memory.data(), bytes},
            .local_key = a.key,
            .target = b.memory.data(),
            .remote_key = b.key};
  }

  [[nodiscard]] bool has_copied(std::size_t bytes) const {
    return std::memcmp(a.memory.data(), b.memory.data(), bytes) == 0 &&
           b.memory[bytes] == std::byte{0};
  }

  void run_for(Picoseconds time) { kernel.run(environment.now() + time); }
  void settle() { run_for(10 * kSecond); }

  Environment environment;
  Kernel kernel{environment};
  Fabric fabric{environment};
  TestHost a{fabric};
  TestHost b{fabric};
};

}  // namespace weir::sim
