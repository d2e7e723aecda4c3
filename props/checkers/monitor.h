#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/transport/runtime.h"
#include "core/transport/transport.h"
#include "props/checkers/call_checks.h"
#include "props/checkers/completion_queue_watcher.h"
#include "props/checkers/end_watcher.h"
#include "props/checkers/findings.h"
#include "props/checkers/idle_checker.h"
#include "props/checkers/intake_checker.h"
#include "props/checkers/ledger.h"
#include "props/checkers/rest_checks.h"
#include "weir/address.h"

namespace weir::props {

// Every checker, for all the hosts of one run. It outlives the transports that it watches.
class Monitor {
 public:
  struct End;

  struct Host {
    Host(Monitor& monitor, const std::string& name, IntakeLimits limits)
        : monitor(monitor), name(name), judge(monitor.findings_, name), intake(judge, limits) {}
    Host(const Host&) = delete;
    Host& operator=(const Host&) = delete;

    CompletionQueueWatcher& add_queue(transport::EndpointId id, std::uint32_t capacity);

    // Its progress task does.
    void falls_asleep();
    void wakes();

    Monitor& monitor;
    std::string name;
    Judge judge;
    IntakeChecker intake;
    IdleChecker idle{judge};
    Fate fate = Fate::kHealthy;
    bool has_exited = false;
    Holdings holdings;
    bool is_asleep = false;  // Its progress task waits for an event, and for nothing sooner.
    bool has_listed_completions = false;  // So the next task to sleep is the progress task.
    std::vector<End*> ends;
    std::map<transport::EndpointId, CompletionQueueWatcher> queues;
  };

  struct End {
    End(Host& host, const std::string& name, std::uint16_t first_sequence)
        : host(host),
          watcher(host.monitor.findings_, name, host.monitor.clock_, host.intake, first_sequence) {}

    Host& host;
    EndWatcher watcher;
    transport::EndpointId id = 0;
    Address local_address;
    Address peer_address;
    std::optional<wire::Hello> request;  // Of an acceptor: what its connector said.
    bool is_claimed = false;
    bool was_open_at_exit = false;  // Or still draining.
  };

  // `first_sequence` is that of every host's Tuning.
  explicit Monitor(Clock clock, std::uint16_t first_sequence = 0)
      : clock_(std::move(clock)), first_sequence_(first_sequence) {}
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  // Give the host's Transport and Runtime to watch(), in watched_transport.h and watched_runtime.h.
  Host& add_host(const std::string& name, IntakeLimits limits);

  // Call these just before the deed.
  void befall(Host& host, Fate fate);
  void exit(Host& host);

  // The exit is over, and says that it gave so many bytes up.
  static void exited(Host& host, std::uint64_t given_up);

  // For the simulator's report that a message between two Weirs found no receive.
  void message_not_ready(std::optional<std::uint32_t> immediate,
                         std::span<const std::byte> payload);

  // The newest end of the host that has these addresses and was not claimed before, or null.
  static End* claim(Host& host, const Address& local, const Address& peer);

  // The host's program is about to abort its connects to `peer` that have not given it a socket.
  static void abandon(Host& host, const Address& peer);

  void set_time_out_slack(Duration slack) { time_out_slack_ = slack; }
  [[nodiscard]] Duration time_out_slack() const { return time_out_slack_; }

  void check_at_rest();
  void check_nothing_held();

  [[nodiscard]] Findings& findings() { return findings_; }
  [[nodiscard]] std::uint64_t work_requests() const;
  [[nodiscard]] transport::Time now() const { return clock_(); }

  // For the watched transports.
  End& add_end(Host& host, transport::EndpointId id, const char* role);
  void join(End& acceptor);

 private:
  void apply_fate(End& end) const;

  Clock clock_;
  std::uint16_t first_sequence_;
  Duration time_out_slack_ = kTimeOutSlack;
  Findings findings_;
  std::deque<Host> hosts_;
  std::deque<End> ends_;
};

}  // namespace weir::props
