#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/completion_writer.h"
#include "sim/contexts.h"
#include "sim/link.h"
#include "sim/pcie.h"
#include "sim/rate.h"
#include "sim/stage.h"

namespace weir::sim {

// All that leaves an adapter. It cuts WQEs into packets, reads their payload, and sends them again
// until they are acknowledged. It also sends the responder's answers. Queue pairs take turns, a
// packet at a time.
class SendEngine final : public Stage {
 public:
  SendEngine(const sc_core::sc_module_name& name, Environment& environment, Contexts& contexts,
             Pcie& pcie, CompletionWriter& completions, Link& link)
      : Stage(name, environment),
        contexts_(contexts),
        pcie_(pcie),
        completions_(completions),
        link_(link),
        buffer_rate_(environment.profile().adapter.buffer_megabits) {}

  // The WQE's bytes are at `offset` in `source` during this call, and in the send ring after it.
  void accept(QueuePairContext& qp, const Wqe& wqe, const mlx5::Ring& source, std::uint32_t offset);

  // For the peer. An ACK or NAK does not queue behind requests, but it does behind earlier answers.
  void answer(QueuePairContext& qp, const Answer& answer);

  // An ACK or NAK from the peer.
  void on_acknowledgement(QueuePairContext& qp, const PacketHeader& packet);

  // Where the payload of the peer's answer to a read or atomic belongs, or null to drop it. After
  // placing it, call finish_fetched(). An empty payload needs no place, and gives null.
  std::byte* locate_fetched(QueuePairContext& qp, const PacketHeader& packet);
  void finish_fetched(QueuePairContext& qp);

 private:
  struct Turn {
    std::uint32_t qpn;
    bool is_responder;
  };

  // A packet whose payload is on its way from host memory.
  struct Pending {
    PacketPointer packet;
    std::uint32_t qpn;
    std::uint32_t epoch;
    std::uint64_t number;  // Of the request, or of an atomic's slot.
    std::uint64_t psn;
  };

  Picoseconds step() override;

  // send_engine.cc: from a WQE or an answer to the wire.
  [[nodiscard]] bool can_start_packet(QueuePairContext& qp) const;
  [[nodiscard]] bool has_room() const;
  void offer_turn(QueuePairContext& qp);
  void fill_pipeline();
  void start_packet(QueuePairContext& qp, const mlx5::Ring& source, std::uint32_t offset);
  void start_answer(QueuePairContext& qp);
  Picoseconds occupy_engine(Picoseconds earliest, std::uint32_t cycles, const PacketHeader& packet);
  Picoseconds gather(Picoseconds start, const Wqe& wqe, std::uint32_t done,
                     const PacketHeader& packet);
  Picoseconds reserve_wire(Picoseconds filled, const PacketHeader& packet);
  void emit_request(Pending pending);
  void emit_answer(Pending pending);
  bool read_payload(QueuePairContext& qp, const Pending& pending);
  bool read_answer(QueuePairContext& qp, const Pending& pending);

  // recovery.cc: acknowledgements, time-outs and going back.
  bool acknowledge_before(QueuePairContext& qp, std::uint32_t psn, bool names_a_packet);
  void acknowledge(QueuePairContext& qp, std::uint64_t end_psn);
  void go_back(QueuePairContext& qp);
  void fail(QueuePairContext& qp, mlx5::Syndrome syndrome);
  void await_ack(QueuePairContext& qp);
  void set_deadline(QueuePairContext& qp, Picoseconds deadline);
  void on_timer(std::uint32_t qpn);

  Contexts& contexts_;
  Pcie& pcie_;
  CompletionWriter& completions_;
  Link& link_;
  Rate buffer_rate_;

  Fifo<Turn> turns_;
  Pipeline<Pending> pipeline_;
  Agenda<std::uint32_t> timers_;
  Picoseconds engine_free_at_ = 0;
  Picoseconds buffer_free_at_ = 0;
  Picoseconds wire_free_at_ = 0;
};

}  // namespace weir::sim
