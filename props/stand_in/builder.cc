#include "props/stand_in/builder.h"

#include "props/stand_in/quirks.h"

namespace weir::stand_in {

RequestBuilder::RequestBuilder(ibv_qp& pair) : ibv_qp_ex{}, pair_(pair) {
  wr_start = [](ibv_qp_ex* self) { of(self).requests_.clear(); };
  wr_complete = [](ibv_qp_ex* self) { return of(self).complete(); };
  wr_send = [](ibv_qp_ex* self) { of(self).begin(IBV_WR_SEND); };
  wr_rdma_write = [](ibv_qp_ex* self, std::uint32_t key, std::uint64_t address) {
    of(self).begin(IBV_WR_RDMA_WRITE, key, address);
  };
  wr_rdma_write_imm = [](ibv_qp_ex* self, std::uint32_t key, std::uint64_t address, __be32 value) {
    of(self).begin(IBV_WR_RDMA_WRITE_WITH_IMM, key, address).imm_data = value;
  };
  wr_set_sge_list = [](ibv_qp_ex* self, std::size_t count, const ibv_sge* pieces) {
    if (count != 0) of(self).requests_.back().piece = *pieces;
  };
  wr_set_inline_data = [](ibv_qp_ex* self, void* data, std::size_t length) {
    Request& last = of(self).requests_.back();
    last.inline_data.assign(static_cast<const char*>(data), length);
    last.piece = {reinterpret_cast<std::uintptr_t>(last.inline_data.data()),
                  static_cast<std::uint32_t>(length), 0};
  };
}

ibv_send_wr& RequestBuilder::begin(ibv_wr_opcode opcode, std::uint32_t key, std::uint64_t address) {
  if (quirks.builder == Builder::kKeepsLastRequest) requests_.clear();
  ibv_send_wr& request = requests_.emplace_back().request;
  request.wr_id = wr_id;
  request.send_flags = wr_flags;
  request.opcode = opcode;
  request.wr.rdma = {address, key};
  return request;
}

int RequestBuilder::complete() {
  ibv_send_wr* first = nullptr;
  ibv_send_wr** link = &first;
  for (Request& each : requests_) {
    each.request.sg_list = &each.piece;
    each.request.num_sge = each.piece.length != 0 ? 1 : 0;
    *link = &each.request;
    link = &each.request.next;
  }
  return ibv_post_send(&pair_, first, &first);
}

}  // namespace weir::stand_in
