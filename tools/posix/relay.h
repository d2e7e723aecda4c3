// How a process uses a connection that another one owns. The kernel keeps verbs objects from a
// forked child, so one end of a Unix socket pair takes the place of the connection's descriptor.
// That survives exec, chroot and seccomp, and tells when its last copy is closed.
//
// The owner goes on using RDMA directly until somebody uses the pair. From then on its service
// thread moves all bytes, and the owner too uses the pair, so the copies behave as one socket.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "backends/linux/status/entry.h"
#include "core/socket/connection.h"
#include "tools/posix/addresses.h"
#include "tools/posix/service.h"

namespace weir::posix {

class Relay final : public Chore {
 public:
  // How long an exiting owner waits for another process to start using a connection.
  static constexpr Duration kTimeToClaim = std::chrono::seconds(1);

  // A byte on the pair that comes with a descriptor, and is not part of the stream.
  enum class Request : char { kClaim = 'c', kResetOnClose = 'r', kDrainOnClose = 'd' };

  struct Made {
    std::shared_ptr<Relay> relay;
    OwnDescriptor program_end;
  };

  // `on_use` is called, with no lock, when the pair is used before start(). Empty on failure.
  static Made make(std::shared_ptr<sockets::Connection> connection, const Ends& ends,
                   std::function<void()> on_use);

  // These two are for any process, on the program's end. A request returns once it is acted on.
  static std::optional<Ends> ends_of(int fd);
  static void request(int fd, Request request);

  Relay(std::shared_ptr<sockets::Connection> connection, const Ends& ends, OwnDescriptor end,
        std::function<void()> on_use);

  // The connection is now the relay's alone. `descriptor` is for `weir stat`.
  void start(int descriptor, bool resets_on_close);

  // Bounds the owner's exit, even if the pair stays open.
  void limit_exit_patience() { is_exit_limited_ = true; }

  std::optional<Time> step() override;
  [[nodiscard]] Duration exit_patience(Time start) const override;

 private:
  enum class Flow : std::uint8_t { kOpen, kEnded, kFailed };

  void begin();
  void carry_output();
  void carry_input();
  void take_from_pair(std::size_t bytes);
  void finish();

  const std::shared_ptr<sockets::Connection> connection_;
  const Ends ends_;
  const std::function<void()> on_use_;
  OwnDescriptor end_;
  std::vector<OwnDescriptor> requesters_;  // Those that wait for an answer.
  status::Entry entry_;

  std::atomic<int> descriptor_ = -1;
  std::atomic<bool> is_started_ = false;
  std::atomic<bool> resets_on_close_ = false;
  std::atomic<bool> is_exit_limited_ = false;
  bool has_begun_ = false;
  bool is_used_ = false;
  bool lost_input_ = false;
  std::optional<Time> hung_up_at_;
  Flow output_ = Flow::kOpen;  // From the program to the peer.
  Flow input_ = Flow::kOpen;
};

}  // namespace weir::posix
