// Bare libibverbs. It connects and registers as only the stand-in allows, and frees nothing.
#include <infiniband/verbs.h>

#include <stdexcept>

#include "tools/bench/contenders/bare_end.h"
#include "tools/bench/contenders/native.h"

namespace weir::bench {
namespace {

void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("the stand-in refused the floor; report a bug");
}

class VerbsWire {
 public:
  VerbsWire(ibv_pd& domain, std::uint32_t key, std::size_t ring_bytes)
      : key_(key), ring_(new std::byte[ring_bytes]) {
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq =
        ibv_create_cq(domain.context, 2 * BareLayout::kDepth, nullptr, nullptr, 0);
    attributes.cap = {BareLayout::kDepth, BareLayout::kDepth, 1, 1, BareLayout::kInlineBytes};
    attributes.qp_type = IBV_QPT_RC;
    pair_ = ibv_create_qp(&domain, &attributes);
    require(pair_ != nullptr);
  }

  void connect(const VerbsWire& peer) {
    peer_ring_ = peer.ring_;
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      ibv_qp_attr attributes{};
      attributes.qp_state = state;
      attributes.dest_qp_num = peer.pair_->qp_num;
      require(ibv_modify_qp(pair_, &attributes, IBV_QP_STATE) == 0);
    }
    for (std::uint32_t i = 0; i < BareLayout::kDepth / BareLayout::kBatch; ++i) repost();
  }

  void write(std::size_t offset, ConstBytes data, bool signalled) {
    ibv_sge entry{reinterpret_cast<std::uintptr_t>(data.data()),
                  static_cast<std::uint32_t>(data.size()), key_};
    request_.sg_list = &entry;
    request_.num_sge = 1;
    request_.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request_.send_flags = (signalled ? IBV_SEND_SIGNALED : 0) |
                          (data.size() <= BareLayout::kInlineBytes ? IBV_SEND_INLINE : 0);
    request_.wr.rdma = {reinterpret_cast<std::uintptr_t>(peer_ring_ + offset), key_};
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(pair_, &request_, &refused) == 0);
  }

  Reaped reap() {
    std::array<ibv_wc, 32> completions;
    const int count = ibv_poll_cq(pair_->send_cq, completions.size(), completions.data());
    Reaped reaped;
    for (const ibv_wc& completion : std::span(completions).first(static_cast<std::size_t>(count))) {
      require(completion.status == IBV_WC_SUCCESS);
      ++((completion.opcode & IBV_WC_RECV) != 0 ? reaped.receives : reaped.requests);
    }
    return reaped;
  }

  void repost() {
    std::array<ibv_recv_wr, BareLayout::kBatch> receives{};
    for (std::size_t i = 1; i < receives.size(); ++i) receives[i - 1].next = &receives[i];
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(pair_, receives.data(), &refused) == 0);
  }

  [[nodiscard]] const std::byte* ring() const { return ring_; }
  void idle() {}

 private:
  std::uint32_t key_;
  std::byte* ring_;
  std::byte* peer_ring_ = nullptr;
  ibv_qp* pair_;
  ibv_send_wr request_{};
};

auto connect_ends(std::size_t message_bytes) {
  ibv_pd* const domain = ibv_alloc_pd(ibv_open_device(*ibv_get_device_list(nullptr)));
  const ibv_mr* const all_memory =
      ibv_reg_mr(domain, nullptr, SIZE_MAX, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  const BareLayout layout(message_bytes);
  VerbsWire one(*domain, all_memory->rkey, layout.ring_bytes());
  VerbsWire other(*domain, all_memory->rkey, layout.ring_bytes());
  one.connect(other);
  other.connect(one);

  auto first = std::make_unique<BareEnd<VerbsWire>>(one, layout);
  auto second = std::make_unique<BareEnd<VerbsWire>>(other, layout);
  first->meet(*second);
  second->meet(*first);
  return std::pair{std::move(first), std::move(second)};
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  return weir::bench::run_native(argc, argv, weir::bench::connect_ends);
}
