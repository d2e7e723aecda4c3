#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "props/checkers/call_checks.h"
#include "props/checkers/monitor.h"
#include "weir/socket.h"
#include "weir/stack.h"

namespace weir::props {

struct Transfer {
  std::uint32_t bytes = 0;   // At most kPatternPeriod.
  std::uint32_t pieces = 1;  // More than one makes it a vector call.
  Flags flags{};
  Duration timeout = kForever;
};

// A connected Socket of a watched host. It sends a pattern, expects the peer's, and has every
// result judged. Tasks may share it, but only one at a time may send or drain, and one receive.
class CheckedSocket {
 public:
  static constexpr std::uint32_t kMaxPieces = 16;

  // `asked` are the options that its program gave.
  CheckedSocket(Socket socket, const Options& asked, Stack& stack, Monitor::Host& host);

  Result<std::size_t> send(const Transfer& transfer);
  Result<std::size_t> receive(const Transfer& transfer);
  Readiness poll(Readiness wanted, Duration timeout);
  Status drain(Duration timeout);
  void shutdown(Shutdown how);
  void close();
  void abort();

  // Judges the calls that wait when nothing is left to happen.
  void check_at_rest();

  [[nodiscard]] const Ledger& ledger() const { return ledger_; }
  [[nodiscard]] const Socket& socket() const { return socket_; }

 private:
  // What a call in progress could be waiting for.
  struct Want {
    std::size_t input_bytes = 0;
    bool room = false;
    bool drain = false;
    bool is_poll = false;
  };
  class Visit;

  // A program that is gone, or going, no longer minds what its calls return.
  [[nodiscard]] bool is_judged() const { return ledger_.fate != Fate::kKilled && !ledger_.exited; }
  void set_send_timeout(Duration timeout);
  void note(const char* name, const Transfer& transfer, const Result<std::size_t>& result);

  Socket socket_;
  Stack& stack_;
  Monitor::Host& host_;
  EndWatcher& watcher_;
  Ledger& ledger_;
  Judge& judge_;
  std::size_t send_ring_bytes_;
  Duration send_timeout_ = kForever;
  Duration receive_timeout_ = kForever;
  bool output_is_shut_ = false;  // The ledger's flag, but only once shutdown() has returned.
  std::vector<const Want*> wants_;
  std::vector<std::byte> buffer_;
};

}  // namespace weir::props
