#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/completion_writer.h"
#include "sim/contexts.h"
#include "sim/link.h"
#include "sim/pcie.h"
#include "sim/rate.h"
#include "sim/send_engine.h"
#include "sim/stage.h"

namespace weir::sim {

// All that reaches an adapter. As the responder it executes packets in sequence, checks keys and
// bounds, places payload and answers. Receive WQEs and their record count as prefetched.
class ReceiveEngine final : public Stage, public Link::Receiver {
 public:
  ReceiveEngine(const sc_core::sc_module_name& name, Environment& environment, Contexts& contexts,
                Pcie& pcie, CompletionWriter& completions, SendEngine& send_engine, Link& link)
      : Stage(name, environment),
        contexts_(contexts),
        pcie_(pcie),
        completions_(completions),
        send_engine_(send_engine),
        packets_(link.packets()),
        buffer_rate_(environment.profile().adapter.buffer_megabits) {}

  void arrive(Picoseconds time, PacketPointer packet) override;

 private:
  Picoseconds step() override;
  void occupy_engine(const PacketHeader& packet);
  void receive(PacketPointer packet);
  void receive_fetched(QueuePairContext& qp, PacketPointer packet);
  void receive_reliable(QueuePairContext& qp, PacketPointer packet);
  void receive_unreliable(QueuePairContext& qp, PacketPointer packet);
  void receive_datagram(QueuePairContext& qp, PacketPointer packet);
  bool is_ready_for(QueuePairContext& qp, const Packet& packet);

  // Of a send or a write. It says whether the packet was taken.
  bool execute(QueuePairContext& qp, PacketPointer packet);
  void execute_fetch(QueuePairContext& qp, PacketPointer packet);
  void repeat_fetch(QueuePairContext& qp, const PacketHeader& packet);
  void answer_fetch(QueuePairContext& qp, const PacketHeader& packet, std::uint32_t slot);

  // Where the message starts in host memory, or null after refusing it.
  std::byte* locate_send(QueuePairContext& qp, const PacketHeader& packet);
  std::byte* locate_write(QueuePairContext& qp, const PacketHeader& packet);
  void refuse(QueuePairContext& qp, const PacketHeader& packet, mlx5::Syndrome for_requester);

  void place(Responder& responder, std::byte* message, PacketPointer packet);
  void place_torn(std::byte* destination, PacketPointer packet);
  void acknowledge(QueuePairContext& qp, const PacketHeader& cause);
  void respond(QueuePairContext& qp, Packet::Kind kind, const PacketHeader& cause);

  Contexts& contexts_;
  Pcie& pcie_;
  CompletionWriter& completions_;
  SendEngine& send_engine_;
  PacketPool& packets_;
  Rate buffer_rate_;

  Agenda<PacketPointer> arrivals_;
  Agenda<std::uint32_t> held_acks_;
  Picoseconds stored_at_ = 0;  // When the packet at hand is whole in the buffer.
  Picoseconds free_at_ = 0;
};

}  // namespace weir::sim
