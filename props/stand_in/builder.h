#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <string>

namespace weir::stand_in {

// ibv_wr_*, for the verbs of a stream. It gathers a chain for ibv_post_send.
class RequestBuilder : public ibv_qp_ex {
 public:
  explicit RequestBuilder(ibv_qp& pair);

 private:
  struct Request {
    ibv_send_wr request;
    ibv_sge piece;
    std::string inline_data;
  };

  static RequestBuilder& of(ibv_qp_ex* builder) { return *static_cast<RequestBuilder*>(builder); }

  ibv_send_wr& begin(ibv_wr_opcode opcode, std::uint32_t key = 0, std::uint64_t address = 0);
  int complete();

  ibv_qp& pair_;
  std::deque<Request> requests_;
};

}  // namespace weir::stand_in
