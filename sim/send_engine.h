#pragma once

#include <cstdint>

#include "sim/completion_writer.h"
#include "sim/contexts.h"
#include "sim/link.h"
#include "sim/pcie.h"
#include "sim/stage.h"

namespace weir::sim {

// The requester of each connection: cuts WQEs into packets, reads their payload, and sends them
// again until they are acknowledged. Queue pairs take turns, a packet at a time.
class SendEngine final : public Stage {
 public:
  SendEngine(const sc_core::sc_module_name& name, Environment& environment, Contexts& contexts,
             Pcie& pcie, CompletionWriter& completions, Link& link)
      : Stage(name, environment),
        contexts_(contexts),
        pcie_(pcie),
        completions_(completions),
        link_(link) {}

  // The WQE's bytes are at `offset` in `source` during this call, and in the send ring after it.
  void accept(QueuePairContext& qp, const Wqe& wqe, const mlx5::Ring& source, std::uint32_t offset);

  // An ACK or NAK from the peer.
  void on_response(QueuePairContext& qp, const PacketHeader& response);

  // One for the peer. It does not queue behind requests.
  void send_response(PacketPointer response);

 private:
  // A packet whose payload is on its way from host memory.
  struct Pending {
    PacketPointer packet;
    std::uint32_t qpn;
    std::uint32_t epoch;
    std::uint64_t request;
    std::uint64_t psn;
  };

  Picoseconds step() override;

  [[nodiscard]] bool can_start_packet(QueuePairContext& qp) const;
  [[nodiscard]] bool has_room() const;
  void offer_turn(QueuePairContext& qp);
  void fill_pipeline();
  void start_packet(QueuePairContext& qp, const mlx5::Ring& source, std::uint32_t offset);
  Picoseconds reserve_time(const PacketHeader& packet, bool reads_payload);
  void emit(Pending pending);
  bool read_payload(QueuePairContext& qp, Request& request, const Pending& pending);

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

  Fifo<std::uint32_t> turns_;
  Pipeline<Pending> pipeline_;
  Agenda<std::uint32_t> timers_;
  Picoseconds engine_free_at_ = 0;
  Picoseconds wire_free_at_ = 0;
};

}  // namespace weir::sim
