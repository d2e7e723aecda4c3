#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/contexts.h"
#include "sim/stage.h"

namespace weir::sim {

// The bus between an adapter and host memory. Writes are posted, and land in order.
class Pcie final : public Stage {
 public:
  Pcie(const sc_core::sc_module_name& name, Environment& environment, Contexts& contexts)
      : Stage(name, environment), contexts_(contexts) {}

  // When a DMA read that starts at `start` ends. The reader copies the bytes then.
  Picoseconds read(Picoseconds start, std::uint32_t bytes);

  // When a write by the CPU to a register arrives.
  [[nodiscard]] Picoseconds write_register(std::uint32_t bytes) const;

  // Writes that part of the packet's payload to the same part of `destination`. It lands at least
  // `gap` after the write before it.
  void write_payload(std::byte* destination, PacketPointer packet, std::uint32_t begin,
                     std::uint32_t end, Picoseconds gap);

  // An armed queue raises its event when the CQE lands, as the interrupt is a write behind it.
  void write_completion(std::byte* destination, const mlx5::Cqe& cqe, std::uint32_t cqn,
                        Picoseconds start);

  void land_all() { land_until(kNoTime - 1); }

 private:
  struct Write {
    std::byte* destination;
    PacketPointer packet;  // Null for a CQE.
    std::uint32_t begin;
    std::uint32_t end;
    std::uint32_t cqn;
    mlx5::Cqe cqe;
  };

  Picoseconds step() override;
  void land_until(Picoseconds time);
  void land_completion(const Write& write);
  Write& post(Picoseconds start, std::uint32_t bytes, Picoseconds gap);
  [[nodiscard]] Picoseconds transfer_time(std::uint32_t bytes, std::uint32_t header_bytes) const;

  Contexts& contexts_;
  Pipeline<Write> writes_;
  Picoseconds last_landing_ = 0;
  Picoseconds to_host_free_at_ = 0;
  Picoseconds to_adapter_free_at_ = 0;
};

}  // namespace weir::sim
