#include "props/stand_in/queue_pair.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

#include "core/transport/assert.h"
#include "props/stand_in/device_address.h"
#include "props/stand_in/memory.h"
#include "props/stand_in/quirks.h"

namespace weir::stand_in {
namespace {

struct Directory {
  std::mutex mutex;
  std::map<std::uint32_t, std::shared_ptr<QueuePair>> pairs;
  std::uint32_t last_number = 1;

  std::uint32_t choose_number() {
    if (!quirks.reuses_numbers) return ++last_number;
    std::uint32_t number = 2;
    while (pairs.contains(number)) ++number;
    last_number = std::max(last_number, number);
    return number;
  }
};

Directory& directory() {
  static auto* const only = new Directory;  // Queue pairs are destroyed during exit.
  return *only;
}

CompletionQueue& queue_of(ibv_cq* queue) { return *static_cast<CompletionQueue*>(queue); }

std::span<const ibv_sge> pieces_of(const ibv_send_wr& request) {
  return {request.sg_list, static_cast<std::size_t>(request.num_sge)};
}

bool is_inline(const ibv_send_wr& request) { return (request.send_flags & IBV_SEND_INLINE) != 0; }

std::uint32_t length_of(std::span<const ibv_sge> pieces) {
  std::uint32_t length = 0;
  for (const ibv_sge& piece : pieces) length += piece.length;
  return length;
}

void gather(std::span<const ibv_sge> pieces, std::uint64_t to) {
  for (const ibv_sge& piece : pieces) {
    if (piece.length == 0) continue;
    std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<void*>(piece.addr), piece.length);
    to += piece.length;
    if (!has_carried.load(std::memory_order_relaxed)) has_carried = true;
  }
}

// What verbs leaves undefined is made to mislead: a failure looks like a message that arrived.
ibv_wc with_status(ibv_wc_status status) {
  constexpr std::uint32_t kGarbage = 0xdead'beef;
  ibv_wc completion{};
  completion.status = status;
  completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
  completion.byte_len = completion.imm_data = kGarbage;
  return completion;
}

}  // namespace

QueuePair::QueuePair(ibv_pd& domain, const ibv_qp_init_attr& attributes, std::uint32_t number)
    : ibv_qp{},
      limits_(attributes.cap),
      signals_all_(attributes.sq_sig_all != 0),
      receives_(std::bit_ceil(limits_.max_recv_wr)) {
  context = domain.context;
  qp_context = attributes.qp_context;
  pd = &domain;
  send_cq = attributes.send_cq;
  recv_cq = attributes.recv_cq;
  qp_num = number;
  qp_type = IBV_QPT_RC;
  ++queue_of(send_cq).work_queues;
  ++queue_of(recv_cq).work_queues;
}

std::shared_ptr<QueuePair> QueuePair::find(std::uint32_t number) {
  const std::scoped_lock lock(directory().mutex);
  const auto found = directory().pairs.find(number);
  return found == directory().pairs.end() ? nullptr : found->second;
}

int QueuePair::post(ibv_send_wr* first, ibv_send_wr** refused) {
  int error = 0;
  const Clock::time_point start = device_time();
  {
    const std::scoped_lock lock(send_lock_);
    due_ = start + timing.post + timing.completion;
    for (ibv_send_wr* request = first; request != nullptr; request = request->next) {
      error = check(*request);
      if (error != 0) {
        *refused = request;
        break;
      }
      ++sends_posted_;
      if (!waiting_.empty() || !try_to_finish(*request, pieces_of(*request))) put_off(*request);
    }
  }
  if (state_.load(std::memory_order_relaxed) == IBV_QPS_ERR) resume_peer();
  spin_until(start + timing.post);
  return error;
}

int QueuePair::check(const ibv_send_wr& request) const {
  const ibv_qp_state now = state_;
  if (now == IBV_QPS_ERR && quirks.answer_to_posts_in_error != 0) {
    return quirks.answer_to_posts_in_error;
  }
  const bool is_known = request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
                        request.opcode == IBV_WR_RDMA_WRITE || request.opcode == IBV_WR_SEND;
  if ((now != IBV_QPS_RTS && now != IBV_QPS_ERR) || !is_known ||
      pieces_of(request).size() > limits_.max_send_sge ||
      (is_inline(request) && length_of(pieces_of(request)) > limits_.max_inline_data)) {
    return EINVAL;
  }
  return sends_posted_ - sends_retired_ < limits_.max_send_wr ? 0 : ENOMEM;
}

bool QueuePair::try_to_finish(const ibv_send_wr& request, Pieces pieces) {
  const auto is_readable = [&](const ibv_sge& piece) {
    return piece.length == 0 || may_access(pd, piece.lkey, piece.addr, piece.length, 0);
  };
  std::optional<ibv_wc_status> status;
  if (state_ == IBV_QPS_ERR) {
    status = IBV_WC_WR_FLUSH_ERR;
  } else if (!is_inline(request) && !std::ranges::all_of(pieces, is_readable)) {
    status = IBV_WC_LOC_PROT_ERR;
  } else if (quirks.leaves_bytes_to_tcp) [[unlikely]] {
    leave_to_tcp(request, pieces);
    status = IBV_WC_SUCCESS;
  } else {
    status = peer_ ? peer_->respond(request, pieces, due_) : IBV_WC_RETRY_EXC_ERR;
    if (!status) return false;
  }

  ++sends_finished_;
  const bool failed = *status != IBV_WC_SUCCESS;
  const bool is_reported = failed || signals_all_ || (request.send_flags & IBV_SEND_SIGNALED) != 0;
  if (is_reported) {
    ibv_wc completion = with_status(*status);
    if (!failed) {
      completion.opcode = request.opcode == IBV_WR_SEND ? IBV_WC_SEND : IBV_WC_RDMA_WRITE;
    }
    complete_send(request.wr_id, completion, sends_finished_);
  }
  if (quirks.flushes_in_software) [[unlikely]] {
    note_for_flush(request.wr_id, is_reported);
  }
  if (failed) {
    const std::scoped_lock lock(receive_lock_);
    enter_error_state();
  }
  return true;
}

QueuePair::Waiting QueuePair::keep(const ibv_send_wr& request, Pieces pieces, bool copies_data) {
  Waiting kept{request, {}, {}};
  if (!copies_data) {
    std::ranges::copy(pieces, kept.pieces.begin());
    return kept;
  }
  const std::uint32_t length = length_of(pieces);
  kept.inline_data.resize(length);
  kept.pieces[0] = {reinterpret_cast<std::uintptr_t>(kept.inline_data.data()), length, 0};
  gather(pieces, kept.pieces[0].addr);
  return kept;
}

void QueuePair::put_off(const ibv_send_wr& request) {
  waiting_.push_back(keep(request, pieces_of(request), is_inline(request)));
}

void QueuePair::leave_to_tcp(const ibv_send_wr& request, Pieces pieces) {
  left_to_tcp_.push_back(keep(request, pieces, true));
}

void QueuePair::note_for_flush(std::uint64_t id, bool is_reported) {
  unreported_.push_back(id);
  if (is_reported) unreported_.clear();
}

inline void QueuePair::complete_send(std::uint64_t id, ibv_wc completion, std::uint64_t count) {
  completion.wr_id = id;
  completion.qp_num = qp_num;
  queue_of(send_cq).push(completion, due_, sends_retired_, count);
}

void QueuePair::flush_in_software() {
  std::uint64_t count = sends_finished_ - unreported_.size();
  for (const std::uint64_t id : std::exchange(unreported_, {})) {
    complete_send(id, with_status(IBV_WC_WR_FLUSH_ERR), ++count);
  }
}

void QueuePair::deliver_bytes_left_to_tcp() {
  const std::scoped_lock lock(send_lock_);
  for (const Waiting& each : std::exchange(left_to_tcp_, {})) {
    if (peer_ && state_ != IBV_QPS_ERR) peer_->respond(each.request, each.pieces, due_);
  }
}

void QueuePair::finish_waiting() {
  while (!waiting_.empty() && try_to_finish(waiting_.front().request, waiting_.front().pieces)) {
    waiting_.pop_front();
  }
}

std::optional<ibv_wc_status> QueuePair::respond(const ibv_send_wr& request, Pieces pieces,
                                                Clock::time_point due) {
  const std::scoped_lock lock(receive_lock_);
  const ibv_qp_state now = state_;
  if (now == IBV_QPS_ERR) return IBV_WC_RETRY_EXC_ERR;
  const bool takes_receive = request.opcode != IBV_WR_RDMA_WRITE;
  if (now < IBV_QPS_RTR || (takes_receive && receives_finished_ == receives_posted_)) {
    has_turned_peer_away_ = true;
    return std::nullopt;
  }

  ibv_wc completion = with_status(IBV_WC_SUCCESS);
  completion.byte_len = length_of(pieces);
  if (request.opcode == IBV_WR_SEND) {
    const ibv_sge& buffer = receives_[receives_finished_ & (receives_.size() - 1)].buffer;
    if (completion.byte_len > buffer.length ||
        (completion.byte_len != 0 &&
         !may_access(pd, buffer.lkey, buffer.addr, buffer.length, IBV_ACCESS_LOCAL_WRITE))) {
      complete_receive(with_status(IBV_WC_LOC_LEN_ERR));
      enter_error_state();
      return IBV_WC_REM_INV_REQ_ERR;
    }
    gather(pieces, buffer.addr);
    completion.opcode = IBV_WC_RECV;
  } else {
    const auto& target = request.wr.rdma;
    if (completion.byte_len != 0 && !may_access(pd, target.rkey, target.remote_addr,
                                                completion.byte_len, IBV_ACCESS_REMOTE_WRITE)) {
      enter_error_state();
      return IBV_WC_REM_ACCESS_ERR;
    }
    gather(pieces, target.remote_addr);
    completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    completion.wc_flags = IBV_WC_WITH_IMM;
    completion.imm_data = request.imm_data;
  }
  if (takes_receive) complete_receive(completion, due);
  return IBV_WC_SUCCESS;
}

int QueuePair::post(ibv_recv_wr* first, ibv_recv_wr** refused) {
  int error = 0;
  std::unique_lock lock(receive_lock_);
  for (ibv_recv_wr* request = first; request != nullptr; request = request->next) {
    if (state_ == IBV_QPS_RESET || request->num_sge > 1) error = EINVAL;
    if (receives_posted_ - receives_retired_ == limits_.max_recv_wr) error = ENOMEM;
    if (state_ == IBV_QPS_ERR && error == 0) error = quirks.answer_to_posts_in_error;
    if (error != 0) {
      *refused = request;
      break;
    }
    receives_[receives_posted_++ & (receives_.size() - 1)] = {
        request->wr_id, request->num_sge == 1 ? *request->sg_list : ibv_sge{}};
  }
  if (state_ == IBV_QPS_ERR) enter_error_state();
  const bool peer_waits = std::exchange(has_turned_peer_away_, false);
  lock.unlock();
  if (peer_waits) resume_peer();
  return error;
}

void QueuePair::complete_receive(ibv_wc completion, Clock::time_point due) {
  completion.wr_id = receives_[receives_finished_++ & (receives_.size() - 1)].id;
  completion.qp_num = qp_num;
  queue_of(recv_cq).push(completion, due, receives_retired_, receives_finished_);
}

void QueuePair::enter_error_state() {
  state_ = IBV_QPS_ERR;
  while (receives_finished_ != receives_posted_) complete_receive(with_status(IBV_WC_WR_FLUSH_ERR));
}

void QueuePair::resume_peer() {
  std::unique_lock own_lock(receive_lock_);
  const std::shared_ptr<QueuePair> peer = peer_;
  own_lock.unlock();
  if (!peer) return;
  const std::scoped_lock lock(peer->send_lock_);
  peer->finish_waiting();
}

int QueuePair::move_to(ibv_qp_state next, std::shared_ptr<QueuePair> peer) {
  {
    const std::scoped_lock lock(send_lock_);
    {
      const std::scoped_lock inner_lock(receive_lock_);
      const ibv_qp_state now = state_;
      if (next == IBV_QPS_ERR) {
        flush_in_software();
        enter_error_state();
      } else if (next <= IBV_QPS_RTS && (next == now + 1 || (next == now && now != IBV_QPS_RTR))) {
        state_ = next;
        if (next == IBV_QPS_RTR) peer_ = std::move(peer);
      } else {
        return EINVAL;
      }
    }
    finish_waiting();
  }
  resume_peer();
  return 0;
}

void QueuePair::destroy() {
  {
    // What is outstanding goes without completions.
    const std::scoped_lock lock(send_lock_);
    const std::scoped_lock inner_lock(receive_lock_);
    state_ = IBV_QPS_ERR;
    waiting_.clear();
    receives_finished_ = receives_posted_;
  }
  resume_peer();
  const std::scoped_lock lock(send_lock_);
  const std::scoped_lock inner_lock(receive_lock_);
  peer_.reset();
  queue_of(send_cq).forget(sends_retired_);
  queue_of(recv_cq).forget(receives_retired_);
  --queue_of(send_cq).work_queues;
  --queue_of(recv_cq).work_queues;
}

void QueuePair::wait_for_copies() {
  const std::scoped_lock lock(send_lock_);
  const std::scoped_lock inner_lock(receive_lock_);
}

PathSettings settings_of_queue_pair(std::uint32_t number) {
  return QueuePair::find(number)->settings;
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  note_slow_call(__func__);
  if (quirks.refuses_queue_pairs) return nullptr;
  if (qp_init_attr->qp_type != IBV_QPT_RC) return fail_with(EOPNOTSUPP, nullptr);
  ibv_qp_cap& wanted = qp_init_attr->cap;
  if (wanted.max_inline_data > quirks.most_inline_granted ||
      std::max(wanted.max_send_wr, wanted.max_recv_wr) > kMaxQueueDepth ||
      wanted.max_send_sge > kMaxScatterEntries || wanted.max_recv_sge > 1) {
    return fail_with(EINVAL, nullptr);
  }
  if (quirks.rounds_depths_up) {
    wanted.max_send_wr = std::bit_ceil(wanted.max_send_wr);
    wanted.max_recv_wr = std::bit_ceil(wanted.max_recv_wr);
  }
  auto& domain = static_cast<Domain&>(*pd);
  const std::scoped_lock lock(directory().mutex, domain.mutex);
  const auto pair = std::make_shared<QueuePair>(*pd, *qp_init_attr, directory().choose_number());
  directory().pairs[pair->qp_num] = pair;
  domain.pairs.insert(pair.get());
  return pair.get();
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  note_slow_call(__func__);
  auto& pair = static_cast<QueuePair&>(*qp);
  if ((attr_mask & IBV_QP_AV) != 0) pair.settings.traffic_class = attr->ah_attr.grh.traffic_class;
  if ((attr_mask & IBV_QP_TIMEOUT) != 0) pair.settings.timeout_exponent = attr->timeout;
  if ((attr_mask & IBV_QP_STATE) == 0) return 0;
  return pair.move_to(attr->qp_state,
                      attr->qp_state == IBV_QPS_RTR ? QueuePair::find(attr->dest_qp_num) : nullptr);
}

int ibv_query_ece(ibv_qp* qp, ibv_ece* ece) {
  if (quirks.ece_options == 0) return EOPNOTSUPP;
  *ece = {quirks.vendor_id, static_cast<QueuePair*>(qp)->settings.ece_options, 0};
  return 0;
}

int ibv_set_ece(ibv_qp* qp, ibv_ece* ece) {
  if (quirks.ece_options == 0) return EOPNOTSUPP;
  if (ece->vendor_id != quirks.vendor_id) return EINVAL;
  ece->options = static_cast<QueuePair*>(qp)->settings.ece_options &= ece->options;
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  auto* pair = static_cast<QueuePair*>(qp);
  note_slow_call(__func__);
  WEIR_ASSERT(!pair->is_in_iwarp_handshake);
  pair->destroy();
  auto& domain = static_cast<Domain&>(*qp->pd);
  const std::scoped_lock lock(directory().mutex, domain.mutex);
  domain.pairs.erase(pair);
  directory().pairs.erase(std::uint32_t{qp->qp_num});
  return 0;
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  std::unique_ptr<RequestBuilder>& builder = static_cast<QueuePair*>(qp)->builder;
  if (!builder && quirks.builder != Builder::kAbsent)
    builder = std::make_unique<RequestBuilder>(*qp);
  return builder.get();
}

}  // extern "C"

}  // namespace weir::stand_in
