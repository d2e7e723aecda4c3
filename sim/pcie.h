#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/contexts.h"
#include "sim/rate.h"
#include "sim/stage.h"

namespace weir::sim {

// The bus between an adapter and host memory. Writes are posted, and land in order.
class Pcie final : public Stage {
 public:
  Pcie(const sc_core::sc_module_name& name, Environment& environment, Contexts& contexts);

  enum class Content : std::uint8_t { kWqe, kPayload };

  // When a DMA read that starts at `start` ends. The reader copies the bytes then.
  Picoseconds read(Picoseconds start, std::uint32_t bytes, Content content, RequestTag request);

  // When a write by the CPU to a register arrives.
  [[nodiscard]] Picoseconds write_register(std::uint32_t bytes, RequestTag request) const;

  // Writes that part of the packet's payload to the same part of `destination`, from `start` on. It
  // lands at least `gap` after the write before it.
  void write_payload(Picoseconds start, std::byte* destination, PacketPointer packet,
                     std::uint32_t begin, std::uint32_t end, Picoseconds gap = 0);

  // What brought bytes to this host ends only once they have left for memory, and later writes wait
  // for that step. Every CQE takes it, and so does a fetch that gets no CQE.
  void retire(RequestTag request);

  // An armed queue raises its event when the CQE lands, as the interrupt is a write behind it.
  void write_completion(std::byte* destination, const mlx5::Cqe& cqe, std::uint32_t cqn);

  // Changes the word after every earlier write and before every later one, and saves what it held
  // in that slot of the request's queue pair.
  void run_atomic(std::byte* word, PacketPointer request, std::uint32_t slot);

  // A read that starts then or later sees every write so far.
  [[nodiscard]] Picoseconds last_landing() const { return last_landing_; }

  // Until then so many writes wait for the bus that the adapter can take no further packet.
  [[nodiscard]] Picoseconds full_until() const {
    return to_host_free_at_ - std::min(to_host_free_at_, backlog_);
  }

  void land_all() { land_until(kNoTime - 1); }
  void announce_payloads() { announces_payloads_ = true; }

 private:
  struct Write {
    std::byte* destination;
    PacketPointer packet;  // Null for a CQE.
    std::uint32_t begin;
    std::uint32_t end;
    std::uint32_t number;  // Of a CQE's queue, or of an atomic's slot.
    mlx5::Cqe cqe;
  };

  struct StageNames {
    const char* transfer;
    const char* flight;
  };

  Picoseconds step() override;
  void land_until(Picoseconds time);
  void land_completion(const Write& write);
  void land_atomic(const Write& write, const PacketHeader& request);
  Picoseconds send_to_host(Picoseconds start, std::uint32_t bytes, const StageNames& names,
                           RequestTag request);
  Write& enqueue(Picoseconds landing, Picoseconds gap);
  [[nodiscard]] Picoseconds transfer_time(std::uint32_t bytes, std::uint32_t header_bytes) const;

  Contexts& contexts_;
  Rate rate_;
  Picoseconds backlog_;
  Pipeline<Write> writes_;
  Picoseconds last_landing_ = 0;
  Picoseconds to_host_free_at_ = 0;
  Picoseconds to_adapter_free_at_ = 0;
  bool announces_payloads_ = false;
};

}  // namespace weir::sim
