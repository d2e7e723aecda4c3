#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/bypass/bypass.h"
#include "core/bypass/finder.h"
#include "props/bypass/alarm.h"
#include "props/bypass/process.h"
#include "props/bypass/simulated_neighbour.h"
#include "props/bypass/simulated_tcp.h"
#include "props/checkers/findings.h"

namespace weir::props {

// The least that can stand for the POSIX layer: a TCP socket that opens a bypass at its first call,
// and closes it when it is idle. Hold the mutex for every call but tend().
class BypassSocket final : private bypass::Leftovers {
 public:
  using Sent = bypass::Bypass::Sent;

  // It uses RDMA if `neighbourhood` is null.
  BypassSocket(BypassProcess& process, const SimulatedTcp::Path& path, const bypass::Terms& terms,
               Neighbourhood* neighbourhood, Judge judge);

  // None of these waits.
  Result<Sent> send(bypass::Pieces& pieces, bool takes_detour);
  Status receive(bypass::Pieces& pieces, bool peeks);
  bool is_ready(bool for_output);  // If it is not, the alarm will tell when it may be.
  std::size_t unread();
  void shut_output();
  void shut_input();
  void close();
  void abort();

  void note_call();
  void depart();
  void on_killed();

  // For the process's task. Returns whether it wants to be called again soon.
  bool tend();
  void forget_bypass();

  [[nodiscard]] bool has_bypass() const { return bypass_.has_value(); }
  [[nodiscard]] bool has_link() const { return link_ != nullptr; }

  BypassProcess& process;
  const std::unique_ptr<transport::Mutex> mutex;
  const std::shared_ptr<Alarm> alarm;
  SimulatedTcp tcp;
  Judge judge;

  // What the checks ask.
  int links_opened = 0;
  std::uint64_t sent_by_link = 0;
  std::optional<Error> obstacle;  // Of the last search.
  bool has_departed = false;

 private:
  class Watcher;

  Result<std::span<std::byte>> make_room(std::size_t bytes) override;
  [[nodiscard]] std::span<const std::byte> bytes() const override { return leftovers_; }
  void search(transport::Time now);
  void tend_bypass(transport::Time now);
  void begin_to_leave();
  void wake_from_kernel();
  bypass::Bypass* bypass();

  const bypass::Terms terms_;
  Neighbourhood* const neighbourhood_;
  const std::shared_ptr<Watcher> watcher_;
  std::unique_ptr<bypass::Search> search_;
  std::unique_ptr<bypass::Link> link_;
  std::optional<bypass::Bypass::State> state_;
  std::optional<bypass::Bypass> bypass_;
  std::vector<std::byte> leftovers_;

  transport::Time busy_until_{};
  transport::Time search_at_{};
  bool has_tcp_news_ = false;
  bool has_rung_ = false;
  bool is_closed_ = false;
  bool wants_bypass_ = true;
};

}  // namespace weir::props
