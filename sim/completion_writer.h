#pragma once

#include <cstdint>

#include "sim/contexts.h"
#include "sim/pcie.h"
#include "sim/stage.h"

namespace weir::sim {

// Turns finished WQEs into CQEs. Each work queue's stay in order; nothing orders two queues.
class CompletionWriter final : public Stage {
 public:
  CompletionWriter(const sc_core::sc_module_name& name, Environment& environment,
                   Contexts& contexts, Pcie& pcie)
      : Stage(name, environment), contexts_(contexts), pcie_(pcie) {}

  // Retires the oldest request, with a CQE if it is signalled or failed.
  void complete_request(QueuePairContext& qp, mlx5::Syndrome syndrome);

  // These use up the oldest receive.
  void complete_receive(QueuePairContext& qp, mlx5::CqeOpcode opcode, std::uint32_t bytes,
                        std::uint32_t immediate, RequestTag request);
  void fail_receive(QueuePairContext& qp, mlx5::Syndrome syndrome);

  // Enters the error state, or stays in it, and flushes all that the adapter knows of.
  void fail(QueuePairContext& qp);

  void arm(const mlx5::ArmDoorbell& doorbell);

  // Hands the bus every completion that is still held.
  void write_all();

 private:
  struct Completion {
    std::uint32_t qpn;
    std::uint32_t bytes;
    std::uint32_t immediate;
    std::uint16_t wqe_counter;
    mlx5::CqeOpcode opcode;
    mlx5::Opcode wqe_opcode;
    mlx5::Syndrome syndrome;
    RequestTag request = kNoRequest;
  };

  Picoseconds step() override;
  void flush_unreported(QueuePairContext& qp);
  void enqueue(const Completion& completion, Picoseconds& held_until);
  void write(const Completion& completion);
  void log(const Completion& completion) const;

  Contexts& contexts_;
  Pcie& pcie_;
  Agenda<Completion> held_;
};

}  // namespace weir::sim
