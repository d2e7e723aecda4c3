#pragma once

#include <sys/socket.h>

#include <atomic>
#include <memory>
#include <variant>

#include "backends/linux/status/entry.h"
#include "core/posix/addresses.h"
#include "core/posix/direct_listener.h"
#include "core/posix/direct_options.h"
#include "core/posix/direct_stream.h"
#include "core/posix/socket.h"

namespace weir::posix {

// A socket on rsockets' wire, with no TCP connection. It belongs to the process that connected or
// listened. Beneath it is an unconnected kernel socket, or for an rsocket a file that the kernel's
// own calls refuse.
class DirectSocket final : public Socket {
 public:
  static bool is(Kind kind) { return kind == Kind::kDirectSocket; }

  explicit DirectSocket(const DirectOptions& options);

  // A descriptor for one, or a negated errno. `flags` are those of socket()'s type.
  static int make_descriptor(int family, Face face, int flags);

  Answer bind(const sockaddr* address, socklen_t length);
  Answer listen(int backlog);
  Answer name(bool of_peer, sockaddr* address, socklen_t* length);

  // The first answers -EINPROGRESS if it has begun an attempt. The second tells how that went.
  Answer connect(const sockaddr* address, socklen_t length);
  Answer connect_result();

  // A client that came by TCP has no socket.
  struct Accepted {
    int fd = -1;
    std::shared_ptr<DirectSocket> socket{};
    Address peer{};
  };
  Answer accept(int flags, Accepted& accepted);

  // How much send() is sure to take.
  Answer room();

  sockets::Settings settings();
  Status set_settings(const sockets::Settings& settings);
  Result<std::shared_ptr<sockets::Connection>> connection();

  // Around the closing of this process's devices. suspend() is true if it reset a connection.
  bool suspend();
  void resume();
  [[nodiscard]] bool is_delivering();

  // Calls of other threads then stand still, as if those were gone already.
  void close_for_exit();

  [[nodiscard]] Side side() const override { return side_; }
  View poll(const Query& query) override;
  void on_kernel_event() override;
  void begin_wait(Wait& wait) override;
  void wake() override;
  void open(int fd, FastPaths& paths) override;
  void after_fork_in_child() override;

  Answer send(Pieces& pieces, int flags) override;
  Answer receive(Pieces& pieces, int flags) override;
  WaitOptions wait_options() override;
  Answer shutdown(int how) override;
  Answer set_option(int level, int name, const void* value, socklen_t length) override;
  Answer get_option(int level, int name, void* value, socklen_t* length) override;
  Answer ioctl(unsigned long request, void* argument) override;
  Answer get_flags() override;
  Answer set_flags(int flags) override;

 private:
  struct Fresh {};
  struct Connecting {
    std::shared_ptr<sockets::Connection> connection;
  };
  // Or the news that there will be no connection.
  struct Connected {
    DirectStream stream;
  };
  struct Listening {
    std::unique_ptr<DirectListener> listener;
    bool may_have_tcp_client = true;
    unsigned accepts = 0;
  };
  struct OnTcp {};    // A rule leaves it to the kernel.
  struct Foreign {};  // It is another process's.
  struct Exiting {
    pid_t thread;
  };
  struct Closed {};
  using State =
      std::variant<Fresh, Connecting, Connected, Listening, OnTcp, Foreign, Exiting, Closed>;

  // Holds the mutex for one call, and afterwards tells the epoll sets of a new side.
  class Call;

  void on_close() override;

  // These need the mutex.
  template <typename Kind>
  [[nodiscard]] bool is_in() const {
    return std::holds_alternative<Kind>(state_);
  }
  [[nodiscard]] DirectStream* stream();
  [[nodiscard]] bool takes_tcp() const { return options_.face() == Face::kLibc; }
  [[nodiscard]] bool is_exiting_elsewhere() const;
  [[nodiscard]] Answer without_stream(int error) const;
  void enter(State state);
  void end(State next, bool resets, bool may_linger = false);
  void publish(status::State state, status::Path path, const char* reason = "");
  void establish(std::shared_ptr<sockets::Connection> connection);
  void update_direct_path();
  void follow_set_up();
  Status dial();
  int accept_by_rdma(DirectListener& listener, int flags, Accepted& accepted);
  int accept_by_tcp(int flags, Accepted& accepted);

  State state_;
  std::atomic<Side> side_;
  std::atomic<std::uint64_t> wakeups_ = 0;
  bool owes_connect_result_ = false;  // connect() returned before there was one.
  DirectOptions options_;
  Ends ends_;
  status::Entry entry_;
};

}  // namespace weir::posix
