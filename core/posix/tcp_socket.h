#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <variant>

#include "core/bypass/finder.h"
#include "core/posix/bypass_end.h"
#include "core/posix/holders.h"
#include "core/posix/socket.h"
#include "core/posix/tcp_listing.h"
#include "core/posix/waiting.h"
#include "core/socket/spin.h"

namespace weir::posix {

// A socket that is the kernel's TCP for all its life, and may have a bypass for some of it. It
// decides which of the two serves a call.
class TcpSocket final : public Socket {
 public:
  static bool is(Kind kind) { return kind == Kind::kTcpSocket; }

  // How long bytes may take to land at the peer before the connection is reset.
  static constexpr Duration kLandingTime = std::chrono::seconds(60);

  TcpSocket() : Socket(Kind::kTcpSocket) {}

  // The kernel has done these.
  void on_listening();
  void on_connected(bypass::Role role, const Ends& ends);

  // Before the kernel is asked to dissolve the connection.
  void dissolve();

  // The KernelPath's alarm.
  void on_work();

  // Back to TCP for good. It waits until no byte is on its way, and returns whether the kernel
  // alone can serve the socket: false if bypass bytes are unread.
  bool hand_to_kernel(Error reason);

  // The same for a socket that another program gets, and its bypass's file if that has a use for
  // it. If it cannot have unread bytes, the connection under `fd` is reset.
  void hand_over(int fd, bool can_inherit);
  void take_back_file();
  void give_up_descriptors();  // Those of an inherited bypass, or of unread bytes.
  void inherit(std::unique_ptr<BypassFile> file);

  // The process exits or calls exec, which closes the socket. The second is for a failed exec.
  void leave();
  void rejoin();

  // A child of vfork() or posix_spawn() may have it under a number that this process cannot see.
  void note_childs_number(int fd) { childs_number_ = fd; }
  [[nodiscard]] int childs_number() const { return childs_number_; }

  // For the bypass thread, from on_work() until stop_search(), or attach() and a tend() that is
  // over.
  [[nodiscard]] Result<bypass::Terms> terms();
  [[nodiscard]] std::optional<std::uint64_t> work();
  void note_obstacle(Error obstacle);
  void stop_search(Error reason);
  Result<std::shared_ptr<BypassEnd>> attach(std::unique_ptr<bypass::Link> link,
                                            std::shared_ptr<sockets::Watcher> tender);
  enum class Tended : std::uint8_t { kOpen, kAwaitsPeer, kOver };
  struct Orders {
    bool is_program_away;
    bool takes_detour;
    bool is_idle;
    bool departs;
    bool gives_up;
  };
  Tended tend(BypassEnd& end, const Orders& orders);
  void destroy_link(BypassEnd& end);

  [[nodiscard]] Side side() const override { return side_; }
  void use() override;
  View poll(const Query& query) override;
  void on_kernel_event() override { ++kernel_events_; }
  void on_doorbell(const sockets::Watcher& finder) override;
  void begin_wait(Wait& wait) override;
  void open(int fd, FastPaths& paths) override;
  void before_fork(Holders::Cells& cells);
  void after_fork_in_child() override;

  Answer send(Pieces& pieces, int flags) override;
  Answer receive(Pieces& pieces, int flags) override;
  WaitOptions wait_options() override;
  Answer shutdown(int how) override;
  Answer set_option(int level, int name, const void* value, socklen_t length) override;
  Answer get_option(int level, int name, void* value, socklen_t* length) override;
  Answer ioctl(unsigned long request, void* argument) override;
  Answer set_flags(int flags) override;

 private:
  struct Unconnected {};
  struct OnTcp {
    Time since;  // The work that sets off the alarm is counted from here.
  };
  struct Searching {};
  struct Bypassed {
    std::shared_ptr<BypassEnd> end;
    std::shared_ptr<sockets::Watcher> tender;  // Wakes the bypass thread, in the owner.
    bool has_blocked_writers = false;
  };
  struct Unreachable {};  // Another process has opened a bypass that this one has not got.

  using File::before_fork;
  void on_close() override;
  bool is_shared() override;

  // These need the mutex.
  [[nodiscard]] Bypassed* bypassed() { return std::get_if<Bypassed>(&state_); }
  [[nodiscard]] std::optional<Error> obstacle() const;
  void go_on_by_tcp();
  void note_transfer(const BypassEnd::Access& bypass, std::size_t bytes);
  Answer without_bypass() const;

  void leave_bypass();
  void tidy();

  std::variant<Unconnected, OnTcp, Searching, Bypassed, Unreachable> state_;
  std::atomic<Side> side_ = Side::kKernel;
  std::atomic<bool> is_guest_ = false;  // Of a bypass that still has its link.
  bypass::Role role_{};
  std::optional<Error> pin_;  // Why it stays on TCP for good.
  bool is_closed_ = false;
  Holders holders_;
  std::atomic<int> childs_number_ = -1;

  Time next_search_{};
  Duration search_pause_{};

  WaitOptions options_;  // While it is bypassed.
  sockets::SpinAccount spin_account_;
  std::atomic<std::uint64_t> kernel_events_ = 0;
  std::uint64_t sampled_events_ = 0;
  TcpListing listing_;
};

}  // namespace weir::posix
