// The RDMA half of a listening socket, in one of the processes that hold it.
//
// Only one process can hold the RDMA port: the doorkeeper. After a fork, each other process that
// uses the socket joins it, and opens a side port. The doorkeeper refers Weir clients to those in
// turn, so they connect to the process that will serve them. If it dies, another takes the port.
//
// A connection that the process which has it does not accept in time, and any from rsockets that
// the doorkeeper does not want, is relayed into the hall: a queue from which all of them accept.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/linux/status/entry.h"
#include "core/socket/connection.h"
#include "core/socket/listening_port.h"
#include "tools/posix/addresses.h"
#include "tools/posix/file.h"
#include "tools/posix/service.h"

namespace weir::posix {

class Listener final : public Chore, public std::enable_shared_from_this<Listener> {
 public:
  static constexpr Duration kTimeToAccept = std::chrono::milliseconds(250);

  struct Terms {
    Address address;  // In the socket's family.
    sockets::Settings settings;
    int backlog = 0;
    int descriptor = -1;
    bool takes_tcp = true;
  };

  // A connection of this process's own, or the end of a relay.
  struct Arrival {
    std::shared_ptr<sockets::Connection> connection{};
    OwnDescriptor relayed{};
    Ends ends{};
  };

  // `socket` is woken for each arrival, until close().
  Listener(const Terms& terms, File& socket) : terms_(terms), socket_(&socket) {}

  // listener.cc

  // If the port is in use and `may_wait`, it goes on trying in the background.
  Status open(bool may_wait);
  [[nodiscard]] Address address();
  void set_settings(const sockets::Settings& settings);
  void set_backlog(int backlog);

  // This process wants connections.
  void use();

  bool has_arrival();
  std::optional<Arrival> take();

  // What was not accepted goes to the other processes, or is reset if there are none.
  void close();

  // Around the closing of this process's devices.
  void suspend();
  void resume();

  // listener_sharing.cc

  void share();

  // A program that cannot join is given the socket. Unless a process that has joined is accepting,
  // the RDMA port is given up, so that clients come by TCP or to that program's own Weir.
  void lend();

  std::shared_ptr<Listener> make_heir(File& socket);
  std::optional<Time> step() override;

 private:
  using Port = std::shared_ptr<sockets::ListeningPort>;

  struct Member {
    OwnDescriptor line;
    std::uint16_t port = 0;  // Zero while it wants no connections.
  };

  // These need the mutex.
  Result<Port> open_port(const Address& address);
  void close_port(Port& port);
  Status take_door();
  void give_up(Error error);
  void publish(const char* reason);
  bool fetch();
  Arrival take_fetched();
  void close_ports();
  void finish();

  void enlist();
  Time tend();
  Time seek_door();
  void tend_members();
  void yield_door();
  void tell_doorkeeper();
  Time spill();
  void hang_up(OwnDescriptor& line);

  std::mutex mutex_;
  Terms terms_;
  File* socket_;  // Null once closed.
  status::Entry entry_;

  Port door_;
  Port side_port_;
  std::shared_ptr<sockets::Connection> fetched_;  // The next to be accepted.
  Time fetched_at_{};
  std::atomic<bool> is_present_ = false;  // Whether this process takes its turn.
  bool wants_door_ = false;
  bool is_tcp_only_ = false;
  bool is_enlisted_ = false;
  bool is_finished_ = false;

  // One pair that all the processes share. Requests to join go one way, and connections the other.
  OwnDescriptor hall_;
  OwnDescriptor office_;
  bool hall_may_have_arrival_ = false;

  std::vector<Member> members_;  // At the doorkeeper.
  OwnDescriptor line_;           // To the doorkeeper.
  bool is_member_ = false;
  std::uint16_t told_port_ = 0;
  Duration retry_delay_{};
  Time next_try_{};
  Time closed_at_{};
};

}  // namespace weir::posix
