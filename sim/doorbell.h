#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sim/contexts.h"
#include "sim/pcie.h"
#include "sim/send_engine.h"
#include "sim/stage.h"

namespace weir::sim {

// The send register. It gets WQEs to the send engine: by DMA from the ring, or sooner from the copy
// that a BlueFlame write carries.
class Doorbell final : public Stage {
 public:
  Doorbell(const sc_core::sc_module_name& name, Environment& environment, Contexts& contexts,
           Pcie& pcie, SendEngine& send_engine)
      : Stage(name, environment), contexts_(contexts), pcie_(pcie), send_engine_(send_engine) {}

  void write(std::span<const std::byte> bytes, RequestTag request);

 private:
  struct RegisterWrite {
    std::array<std::byte, mlx5::kBlueFlameBytes> bytes;
    std::uint32_t length;
    RequestTag request;
  };

  struct Fetch {
    std::uint32_t qpn;
    std::uint16_t end;  // In blocks.
  };

  Picoseconds step() override;
  void ring(RegisterWrite& write);
  void finish(const Fetch& fetch);
  void take(QueuePairContext& qp, const mlx5::Ring& source, std::uint32_t offset);

  Contexts& contexts_;
  Pcie& pcie_;
  SendEngine& send_engine_;
  Pipeline<RegisterWrite> writes_;
  Pipeline<Fetch> fetches_;
};

}  // namespace weir::sim
