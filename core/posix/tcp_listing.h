#pragma once

#include <cstdint>

#include "backends/linux/status/entry.h"
#include "core/bypass/bypass.h"
#include "core/posix/addresses.h"
#include "weir/result.h"

namespace weir::posix {

// What `weir stat` and the log are told of a TCP socket. Its lock guards this.
class TcpListing {
 public:
  void on_listening(int fd);
  void on_connected(int fd, const Ends& ends);
  void on_closed() { entry_.withdraw(); }

  // It is busy, and stays on TCP.
  void on_no_bypass(Error reason);

  void on_bypass_open(bypass::Medium medium);
  void on_bypass_closed(std::uint64_t sent, std::uint64_t received);

  // Of the bypass that is open.
  void count(std::uint64_t sent, std::uint64_t received) const;

  // A forked child lists a socket once it has something to tell.
  void after_fork_in_child();

 private:
  void publish();

  status::Entry entry_;
  status::Description description_{.path = status::Path::kTcp};
  const char* reason_ = "";
  std::uint64_t sent_before_ = 0;  // By earlier bypasses.
  std::uint64_t received_before_ = 0;
};

}  // namespace weir::posix
