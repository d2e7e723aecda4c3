#pragma once

#include "weir/address.h"

namespace weir::status {

// A TCP connection through loopback with both ends in this process, for trying what the kernel can
// do.
class TcpPair {
 public:
  struct End {
    int descriptor = -1;
    Address address{};
  };

  TcpPair();
  TcpPair(const TcpPair&) = delete;
  TcpPair& operator=(const TcpPair&) = delete;
  ~TcpPair();

  [[nodiscard]] bool is_connected() const { return acceptor.descriptor >= 0; }

  End connector;
  End acceptor;
};

}  // namespace weir::status
