#pragma once

#include <atomic>
#include <thread>
#include <utility>

namespace weir::sockets {
class Connection;
}

namespace weir::posix {

// The short way from a descriptor to its connection, for a transfer that needs no waiting. The
// pointer is a token: the call that has taken it needs neither a reference to the socket nor its
// lock, since the socket must get the token back before it lets the connection go. A call that
// finds none goes the long way.
class Lane {
 public:
  // Null if the lane is closed or in use. Otherwise give it back, and do not wait meanwhile.
  sockets::Connection* take() {
    if (token_.load(std::memory_order_relaxed) == nullptr) return nullptr;
    return token_.exchange(nullptr, std::memory_order_acquire);
  }
  void give_back(sockets::Connection* token) { token_.store(token, std::memory_order_release); }

  [[nodiscard]] bool is_nonblocking() const { return is_nonblocking_; }  // Needs the token.

  // These two need the socket's lock.

  void open(sockets::Connection& connection, bool is_nonblocking) {
    close();
    is_open_ = true;
    is_nonblocking_ = is_nonblocking;
    give_back(&connection);
  }

  void close() {
    if (!std::exchange(is_open_, false)) return;
    // A yield would never let a holder of lower priority run.
    while (take() == nullptr) std::this_thread::sleep_for(std::chrono::microseconds(1));
  }

 private:
  std::atomic<sockets::Connection*> token_ = nullptr;
  bool is_nonblocking_ = false;
  bool is_open_ = false;
};

}  // namespace weir::posix
