#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "tools/bench/comparison/workloads/end.h"

namespace weir::comparison {

inline int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

// An end that takes send(), recv() and close(), or rsockets' calls of the same shape.
template <auto kSend, auto kReceive, auto kClose>
class DescriptorEnd final : public End {
 public:
  DescriptorEnd(int descriptor, bool waits)
      : descriptor_(descriptor), flags_(waits ? 0 : MSG_DONTWAIT) {}
  DescriptorEnd(const DescriptorEnd&) = delete;
  DescriptorEnd& operator=(const DescriptorEnd&) = delete;
  ~DescriptorEnd() override { kClose(descriptor_); }

  std::size_t send(ConstBytes data) override {
    return moved(kSend(descriptor_, data.data(), data.size(), flags_));
  }
  std::size_t receive(Bytes room) override {
    return moved(kReceive(descriptor_, room.data(), room.size(), flags_));
  }

 private:
  static std::size_t moved(ssize_t result) {
    if (result > 0) return static_cast<std::size_t>(result);
    if (result == 0) throw std::runtime_error("the peer left in the middle of a trial");
    if (errno != EAGAIN) checked(-1, "a transfer");
    return 0;
  }

  int descriptor_;
  int flags_;
};

}  // namespace weir::comparison
