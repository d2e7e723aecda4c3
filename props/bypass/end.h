#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "props/bypass/socket.h"
#include "props/scenario/dice.h"
#include "props/scenario/scenario.h"

namespace weir::props {

// What has befallen a run, as far as the checks need to know.
struct Circumstances {
  const Scenario& scenario;
  std::function<void()> on_call;
  transport::Time tcp_down_until{};

  bool is_calm = true;           // Nothing has held anybody up, so each wait has a short bound.
  bool may_lack_bypass = false;  // The scenario gives a reason.
  transport::Time failed_at = transport::kNever;  // The first time that queue pairs did.
  bool has_had_long_outage = false;
  Duration obstructed{};  // Outages and stops, in all.
  Duration stopped{};
  bool is_winding_down = false;
};

// One end's program, and the checks of what its calls return.
class BypassEnd {
 public:
  BypassEnd(Circumstances& world, BypassProcess& process, const End& script,
            const bypass::Terms& terms, Neighbourhood* neighbourhood, std::uint64_t stream,
            Judge judge);

  void connect(BypassEnd& peer);
  void start(Duration delay);

  // Outside any task.
  void depart();
  void on_killed();
  void check_at_rest();
  void wind_down();
  void check_finished();

 private:
  using Time = transport::Time;

  void await_bypass();
  void run(const Task& task);
  bool perform(const Step& step, std::size_t bytes);
  void finish(Ending ending);

  // These return whether the script should go on with that step.
  bool send(const Step& step, std::size_t bytes);
  bool receive(const Step& step, std::size_t bytes, bool peeks, bool waits_for_all);
  bool poll(const Step& step, bool for_output);
  void shut_output();

  // Sleeps unless it is ready. Returns false if the call gives up instead.
  bool wait(transport::Lock& lock, bool for_output, Time deadline);
  transport::Lock begin_call();
  [[nodiscard]] Time deadline_of(const Step& step) const;

  void on_sent(std::size_t bytes, std::uint64_t tcp_before);
  void on_received(std::span<const std::byte> bytes, bool peeks, Time began);
  void on_end_of_input(Time began);
  void on_error(Error error, bool of_send);
  void check_prompt(Time began, Time possible, const char* what);
  [[nodiscard]] bool may_be_reset() const;
  [[nodiscard]] Time now() const { return socket_.process.runtime.now(); }

  Circumstances& world_;
  const End& script_;
  const std::uint64_t stream_;
  BypassSocket socket_;
  Judge& judge_;
  BypassEnd* peer_ = nullptr;
  Dice dice_;
  std::size_t running_tasks_ = 0;
  int waiting_for_input_ = 0;
  int waiting_for_output_ = 0;

  struct Accepted {
    std::uint64_t end;
    Time time;
  };
  std::vector<Accepted> sends_;
  std::uint64_t accepted_ = 0;
  std::uint64_t offered_ = 0;  // With the bytes of a call that is under way.
  std::uint64_t read_ = 0;
  Time last_read_{};
  Time output_ended_ = transport::kNever;
  bool expects_link_ = false;  // For the next send.
  bool has_come_back_ = false;
  bool is_input_shut_ = false;
  bool is_closed_ = false;
  bool has_reset_ = false;  // By an abort, or by dying while its output was on RDMA.
  bool has_seen_error_ = false;
  bool is_finishing_ = false;
};

}  // namespace weir::props
