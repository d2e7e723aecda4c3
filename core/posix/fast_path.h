// The two short ways from a descriptor to its bytes. Neither needs a reference to the socket, since
// they lie in the table, which never frees them.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/posix/libc.h"
#include "core/posix/on_jump.h"

namespace weir::sockets {
class Connection;
}

namespace weir::posix {

enum class Direction : std::uint8_t { kInput, kOutput };

// For a socket that is the kernel's alone. It counts the calls that are in the kernel, beside which
// no direction may move to a bypass, and the work that makes a connection busy.
class KernelPath {
 public:
  // 256 calls weigh as much as 1 MiB.
  static constexpr std::uint64_t kCallWeight = 4096;

  [[nodiscard]] bool is_open() const { return is_open_; }
  void set_open(bool is_open) { is_open_ = is_open; }

  // A call enters, and only then asks is_open(). So whoever closes the path and then finds no call
  // knows that none will come.
  void enter(Direction direction) { ++calls_[static_cast<std::size_t>(direction)]; }
  void leave(Direction direction) { --calls_[static_cast<std::size_t>(direction)]; }
  [[nodiscard]] bool has_calls(Direction direction) const {
    return calls_[static_cast<std::size_t>(direction)] != 0;
  }

  // Returns whether the work has reached the alarm. Threads may race here, and lose a little.
  bool add_work(std::size_t bytes) {
    const std::uint64_t total = work() + kCallWeight + bytes;
    work_.store(total, std::memory_order_relaxed);
    return total >= alarm_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t work() const { return work_.load(std::memory_order_relaxed); }
  void set_alarm_after(std::uint64_t more) { alarm_ = work() + more; }
  void clear_alarm() { alarm_ = UINT64_MAX; }

 private:
  std::atomic<bool> is_open_ = false;
  std::array<std::atomic<std::uint32_t>, 2> calls_{};
  std::atomic<std::uint64_t> work_ = 0;
  std::atomic<std::uint64_t> alarm_ = UINT64_MAX;
};

// One call's stay on a KernelPath, however it ends.
class KernelCall {
 public:
  KernelCall(KernelPath& path, Direction direction) : path_(&path), direction_(direction) {
    path.enter(direction);
  }
  ~KernelCall() { leave(); }

 private:
  struct Leave {
    void operator()() const { call->leave(); }
    KernelCall* call;
  };

  void leave() {
    if (path_ != nullptr) std::exchange(path_, nullptr)->leave(direction_);
  }

  KernelPath* path_;
  const Direction direction_;
  const OnJump<Leave> on_jump_{Leave{this}};
};

// For a direct connection, and a transfer that needs no waiting. The pointer is a token: the call
// that has taken it needs no lock, since the socket must get it back before it lets the connection
// go. A call that finds none takes the slow path.
class DirectPath {
 public:
  [[nodiscard]] bool may_be_open() const {
    return token_.load(std::memory_order_relaxed) != nullptr;
  }

  // Null if the path is closed or in use. Otherwise give it back, and do not wait meanwhile.
  sockets::Connection* take() { return token_.exchange(nullptr, std::memory_order_acquire); }
  void give_back(sockets::Connection* token) { token_.store(token, std::memory_order_release); }

  [[nodiscard]] bool is_nonblocking() const { return is_nonblocking_; }  // Needs the token.

  // These need the socket's lock.

  void open(sockets::Connection& connection, bool is_nonblocking) {
    close();
    is_open_ = true;
    is_nonblocking_ = is_nonblocking;
    give_back(&connection);
  }

  void close() {
    if (!std::exchange(is_open_, false)) return;
    // A yield would never let a holder of lower priority run.
    constexpr timespec kPause{0, 1000};
    while (take() == nullptr) system_call(SYS_nanosleep, &kPause, nullptr);
  }

  // In a forked child, where the thread that has the token does not exist.
  void abandon() {
    is_open_ = false;
    token_ = nullptr;
  }

 private:
  std::atomic<sockets::Connection*> token_ = nullptr;
  bool is_nonblocking_ = false;
  bool is_open_ = false;
};

struct FastPaths {
  KernelPath kernel;
  DirectPath direct;
};

}  // namespace weir::posix
