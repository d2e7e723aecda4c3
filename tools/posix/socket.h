#pragma once

#include <sys/socket.h>

#include <atomic>
#include <memory>
#include <optional>

#include "backends/linux/status/entry.h"
#include "core/socket/settings.h"
#include "tools/posix/addresses.h"
#include "tools/posix/answer.h"
#include "tools/posix/calls.h"
#include "tools/posix/file.h"
#include "tools/posix/link.h"
#include "tools/posix/listener.h"
#include "tools/posix/pieces.h"
#include "tools/posix/relay.h"
#include "tools/posix/socket_options.h"
#include "tools/posix/waiting.h"

namespace weir::posix {

// A TCP socket as the program sees it, whichever way its bytes go. Beneath it is a kernel TCP
// socket, which stays unconnected while RDMA carries them, or the end of a relay.
//
// `fd` is the number by which the program made the call.
class Socket final : public File {
 public:
  static constexpr Kind kKind = Kind::kSocket;

  enum class Stage : std::uint8_t {
    kFresh,
    kDialing,    // It is trying RDMA.
    kLinked,     // This process has the RDMA connection, or the news that there will be none.
    kRelayed,    // The descriptor is the end of a relay.
    kListening,  // On RDMA, and on TCP unless kRdmaOnly.
    kTcp,
    kClosed,
  };

  Socket(int family, Paths paths, bool is_nonblocking);

  // For a descriptor that came from another process. Null unless it is the end of a relay, or
  // a TCP listener.
  static std::shared_ptr<Socket> adopt(int fd);

  // socket.cc: its place among files, and among processes.

  [[nodiscard]] Stage stage() const { return stage_; }
  [[nodiscard]] Side side() const override;
  void use() override;
  View look(Look how) override;
  void begin_wait(Patience& patience) override;
  void wake() override;
  void close() override;

  // Makes it ready to be copied to another process. Only a fork shares a listener's RDMA
  // port; any other receiver may have no Weir.
  void share(bool by_fork);

  // From now on the descriptor itself carries the bytes, for code that Weir cannot intercept.
  void hand_to_kernel();

  // Closes it although it has numbers. True if those must be closed too, for a relay to end.
  bool close_for_exit();

  bool owns_connection();

  // Around the closing of this process's devices. suspend() is true if it reset a connection.
  bool suspend();
  void resume();

  // socket_connect.cc

  Answer bind(int fd, const sockaddr* address, socklen_t length);
  Answer connect(int fd, const sockaddr* address, socklen_t length);
  Answer shutdown(int how);
  Answer name(bool of_peer, sockaddr* address, socklen_t* length);

  // socket_listen.cc

  Answer listen(int fd, int backlog);
  Answer accept(int fd, sockaddr* address, socklen_t* length, int flags);

  // socket_transfer.cc. If the kernel is to be asked, `pieces` holds what is left for it.

  Answer send(Pieces& pieces, int flags);
  Answer receive(Pieces& pieces, int flags);

  // Waits until send() can take something, and returns how much.
  Answer wait_for_room(bool may_wait);

  // socket_control.cc

  Answer set_option(int fd, int level, int name, const void* value, socklen_t length);
  Answer get_option(int fd, int level, int name, void* value, socklen_t* length);
  Answer control(unsigned long request, void* argument);
  void set_nonblocking(bool is_nonblocking);

  sockets::Settings settings();
  Status set_settings(const sockets::Settings& settings);
  Result<std::shared_ptr<sockets::Connection>> connection();

 private:
  class Errand;

  struct Dial {
    std::shared_ptr<sockets::Connection> connection;
    Time deadline;
    bool was_referred = false;
    bool may_be_referred = true;
  };

  std::shared_ptr<File> make_heir() override;
  std::shared_ptr<Socket> self() { return std::static_pointer_cast<Socket>(shared_from_this()); }

  // Calls `attempt`, which needs the mutex, until its answer is not -EAGAIN or time runs out.
  template <typename Attempt>
  Answer persist(Duration SocketOptions::*timeout, bool may_wait, const Pieces* progress,
                 Attempt attempt);
  Answer wait_and_retry(Duration timeout, const Pieces* progress,
                        const std::function<Answer()>& attempt);

  // All the rest need the mutex.

  void enter(Stage stage);
  void publish(status::State state, status::Path path, const char* reason = "");
  void establish(std::shared_ptr<sockets::Connection> connection);
  void let_go(sockets::Connection& connection);
  void end_link(bool may_linger);
  bool make_relay();
  void start_relay();
  void tell_relay(Relay::Request request);
  [[nodiscard]] bool resets_on_close() const { return options_.linger == Duration::zero(); }
  View look_locked(Look how);
  void update_lane();
  template <typename Steps>
  ssize_t without_interleaving(bool has_steps, Steps steps);
  Answer without_link(int unconnected_error);

  Answer start_connect(int fd, const sockaddr* address, socklen_t length);
  Answer report_connect();
  const char* reason_against_rdma(int fd);
  Status dial(const Address& server);
  void advance_dial();
  void give_up_dial(Error error, bool is_worth_remembering);
  void fail_connect(int error);
  void turn_to_tcp(const char* reason);
  void confirm_fallback();

  static std::shared_ptr<Socket> adopt_listener(int fd);
  Listener::Terms terms_for(int fd, int backlog);
  Answer try_accept(int fd, int flags, Address& peer);
  int accept_by_rdma(int flags, Address& peer);
  int accept_by_tcp(int fd, int flags, Address& peer);
  std::shared_ptr<Socket> make_accepted(int flags, const Ends& ends);
  void stop_listening();

  std::optional<std::uint8_t> traffic_class(int fd, const Address& address);
  void change_traffic_class(int fd);
  int with_stand_in(int fd, const std::function<int(int)>& call);
  std::optional<int> own_option(int level, int name);
  void describe(std::span<std::byte> tcp_info);

  const int family_;
  const Paths paths_;
  std::atomic<Stage> stage_ = Stage::kFresh;
  std::atomic<bool> has_work_on_use_ = false;
  Changes changes_;

  bool is_nonblocking_;
  bool needs_kernel_ = false;         // See hand_to_kernel().
  bool owes_connect_result_ = false;  // connect() returned before there was one.
  unsigned accepts_ = 0;
  SocketOptions options_;
  sockets::Settings settings_;
  Ends ends_;
  const char* tcp_reason_ = nullptr;
  bool remembers_fallback_ = false;  // If TCP gets through.
  status::Entry entry_;

  std::optional<Dial> dial_;
  std::optional<Link> link_;
  std::shared_ptr<Relay> relay_;  // In the owner.
  std::shared_ptr<Listener> listener_;
};

}  // namespace weir::posix
