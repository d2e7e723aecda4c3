#pragma once

#include <memory>

#include "backends/linux/status/entry.h"
#include "core/socket/connection.h"
#include "core/socket/listening_port.h"

namespace weir::posix {

// The RDMA port of a direct socket that listens. Its socket's lock guards it.
class DirectListener {
 public:
  struct Terms {
    Address address;  // In the socket's family.
    sockets::Settings settings;
    int backlog = 0;
    int descriptor = -1;
    bool takes_tcp = true;
  };

  // `socket` is woken for each arrival.
  DirectListener(const Terms& terms, sockets::Watcher& socket) : terms_(terms), socket_(socket) {}
  DirectListener(const DirectListener&) = delete;
  DirectListener& operator=(const DirectListener&) = delete;
  ~DirectListener() { close_port(); }

  // Without its port it takes only TCP's clients, if any. Closing resets those that wait.
  Status open_port();
  void close_port();

  [[nodiscard]] Address address() const { return terms_.address; }
  void set_settings(const sockets::Settings& settings);
  void set_backlog(int backlog);

  // Whether take() will give a connection.
  bool has_arrival();
  std::shared_ptr<sockets::Connection> take();

 private:
  void publish(const char* reason);

  Terms terms_;
  sockets::Watcher& socket_;
  std::shared_ptr<sockets::ListeningPort> port_;
  std::shared_ptr<sockets::Connection> next_;
  status::Entry entry_;
};

}  // namespace weir::posix
