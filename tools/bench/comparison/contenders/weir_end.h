#pragma once

#include <stdexcept>
#include <utility>

#include "tools/bench/comparison/workloads/end.h"
#include "weir/socket.h"

namespace weir::comparison {

class WeirEnd final : public End {
 public:
  explicit WeirEnd(Socket socket) : socket_(std::move(socket)) { socket_.set_nonblocking(true); }

  std::size_t send(ConstBytes data) override { return moved(socket_.send(data)); }
  std::size_t receive(Bytes room) override { return moved(socket_.receive(room)); }

 private:
  static std::size_t moved(const Result<std::size_t>& result) {
    if (!result && result.error().code() == std::errc::operation_would_block) return 0;
    if (result.value() == 0) throw std::runtime_error("the peer left in the middle of a trial");
    return *result;
  }

  Socket socket_;
};

}  // namespace weir::comparison
