#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "props/stand_in/builder.h"
#include "props/stand_in/completions.h"
#include "props/stand_in/device.h"
#include "props/stand_in/quirks.h"
#include "props/stand_in/spin_lock.h"

namespace weir::stand_in {

// A reliable connection's end. The posting thread carries out a request there and then, unless the
// peer is not ready: it then waits in the queue, for the thread that makes the peer ready.
//
// Locks are taken in this order: a send lock, one receive lock, a completion queue's.
class QueuePair : public ibv_qp {
 public:
  QueuePair(ibv_pd& domain, const ibv_qp_init_attr& attributes, std::uint32_t number);

  // Null if there is none.
  static std::shared_ptr<QueuePair> find(std::uint32_t number);

  int post(ibv_send_wr* first, ibv_send_wr** refused);
  int post(ibv_recv_wr* first, ibv_recv_wr** refused);

  // `peer` counts only on the way to IBV_QPS_RTR.
  int move_to(ibv_qp_state next, std::shared_ptr<QueuePair> peer);
  void destroy();

  // Returns once no copy that was under way touches this end's memory.
  void wait_for_copies();

  // For Quirks::leaves_bytes_to_tcp.
  void deliver_bytes_left_to_tcp();

  // Only the thread that sets the queue pair up uses these.
  PathSettings settings{.ece_options = quirks.ece_options};
  std::unique_ptr<RequestBuilder> builder;

  std::atomic<bool> is_in_iwarp_handshake = false;

 private:
  using Pieces = std::span<const ibv_sge>;

  struct Waiting {
    ibv_send_wr request;
    std::array<ibv_sge, kMaxScatterEntries> pieces;
    std::vector<std::byte> inline_data;
  };

  struct Receive {
    std::uint64_t id;
    ibv_sge buffer;
  };

  // These need the send lock.
  [[nodiscard]] int check(const ibv_send_wr& request) const;
  bool try_to_finish(const ibv_send_wr& request, Pieces pieces);
  static Waiting keep(const ibv_send_wr& request, Pieces pieces, bool copies_data);
  void complete_send(std::uint64_t id, ibv_wc completion, std::uint64_t count);
  [[gnu::cold]] void put_off(const ibv_send_wr& request);
  [[gnu::cold]] void leave_to_tcp(const ibv_send_wr& request, Pieces pieces);
  [[gnu::cold]] void note_for_flush(std::uint64_t id, bool is_reported);
  void flush_in_software();
  void finish_waiting();

  // The peer's outcome, or nothing if it is not ready.
  std::optional<ibv_wc_status> respond(const ibv_send_wr& request, Pieces pieces,
                                       Clock::time_point due);

  // These need the receive lock.
  void complete_receive(ibv_wc completion, Clock::time_point due = {});
  void enter_error_state();

  void resume_peer();

  const ibv_qp_cap limits_;
  const bool signals_all_;
  std::atomic<ibv_qp_state> state_ = IBV_QPS_RESET;
  std::shared_ptr<QueuePair> peer_;  // Either lock serves to read it.

  SpinLock send_lock_;
  std::uint64_t sends_posted_ = 0;
  std::uint64_t sends_finished_ = 0;
  Retired sends_retired_ = 0;
  Clock::time_point due_;  // For the completions of the last post.
  std::deque<Waiting> waiting_;
  std::vector<Waiting> left_to_tcp_;
  std::vector<std::uint64_t> unreported_;  // The ids, for Quirks::flushes_in_software.

  SpinLock receive_lock_;
  std::vector<Receive> receives_;  // A power of two of them.
  std::uint64_t receives_posted_ = 0;
  std::uint64_t receives_finished_ = 0;
  Retired receives_retired_ = 0;
  bool has_turned_peer_away_ = false;
};

}  // namespace weir::stand_in
