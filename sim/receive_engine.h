#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/completion_writer.h"
#include "sim/contexts.h"
#include "sim/link.h"
#include "sim/pcie.h"
#include "sim/send_engine.h"
#include "sim/stage.h"

namespace weir::sim {

// The responder of each connection: executes packets in sequence, checks keys and bounds, places
// payload and answers. Receive WQEs and their record count as prefetched, so they take no time.
class ReceiveEngine final : public Stage, public Link::Receiver {
 public:
  ReceiveEngine(const sc_core::sc_module_name& name, Environment& environment, Contexts& contexts,
                Pcie& pcie, CompletionWriter& completions, SendEngine& send_engine, Link& link)
      : Stage(name, environment),
        contexts_(contexts),
        pcie_(pcie),
        completions_(completions),
        send_engine_(send_engine),
        packets_(link.packets()) {}

  void arrive(Picoseconds time, PacketPointer packet) override;

 private:
  Picoseconds step() override;
  void receive(PacketPointer packet);
  bool is_ready_for(QueuePairContext& qp, const Packet& packet);
  void execute(QueuePairContext& qp, PacketPointer packet);

  // Where the message starts in host memory, or null after refusing it.
  std::byte* locate_send(QueuePairContext& qp, const PacketHeader& packet);
  std::byte* locate_write(QueuePairContext& qp, const PacketHeader& packet);
  void refuse(QueuePairContext& qp, mlx5::Syndrome for_requester);

  void place(Responder& responder, std::byte* message, PacketPointer packet);
  void acknowledge(QueuePairContext& qp, bool shielded);
  void respond(QueuePairContext& qp, Packet::Kind kind, bool shielded,
               mlx5::Syndrome syndrome = mlx5::Syndrome::kNone);

  Contexts& contexts_;
  Pcie& pcie_;
  CompletionWriter& completions_;
  SendEngine& send_engine_;
  PacketPool& packets_;

  Agenda<PacketPointer> arrivals_;
  Agenda<std::uint32_t> held_acks_;
  Picoseconds free_at_ = 0;
};

}  // namespace weir::sim
