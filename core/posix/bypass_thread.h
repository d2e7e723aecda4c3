#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "core/bypass/finder.h"
#include "core/posix/finders.h"
#include "core/posix/tcp_socket.h"
#include "core/transport/runtime.h"

namespace weir::posix {

// A connection is busy if it does so much work within kBusyTime: 256 calls, or 1 MiB.
inline constexpr Duration kBusyTime = std::chrono::seconds(1);
bool is_eager();
std::uint64_t busy_work();

// The thread that opens a process's bypasses, does for them what a kernel would while the program
// is away, and closes those that have gone idle. It runs only while there is a busy connection.
class BypassThread {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds(25);
  static constexpr Duration kIdleTime = std::chrono::seconds(3);

  // While it lives, no search or bypass goes on, and the thread does not run.
  class Pause {
   public:
    // It waits until they have ended, or for `timeout`. Call it from outside Weir.
    explicit Pause(BypassThread& thread, Duration timeout = 2 * TcpSocket::kLandingTime);
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { --count_; }

   private:
    std::atomic<int>& count_;
  };

  explicit BypassThread(transport::Runtime& runtime) : runtime_(runtime), finders_(runtime) {}

  // The socket is searching.
  Status add(std::shared_ptr<TcpSocket> socket);

  [[nodiscard]] bool is_running() const { return is_running_; }

  // Has the thread close every bypass, and does not wait. Connections that stay busy get new ones.
  void close_all_soon();

  // The thread opens and closes no descriptor while this is held.
  [[nodiscard]] std::unique_lock<std::mutex> hold_still() { return std::unique_lock(step_mutex_); }

  void before_fork();
  void after_fork_in_parent();

  // The child has no such thread, and must be able to close what it has inherited.
  void after_fork_in_child();

 private:
  class Alarm;

  struct Starting {};
  struct Searching {
    std::unique_ptr<bypass::Search> search;
  };
  struct Open {
    std::shared_ptr<BypassEnd> end;
    Time next_detour;
    Time awaits_peer_since = kNever;
    bool is_idle = false;
    bool departs = false;
  };

  struct Job {
    std::shared_ptr<TcpSocket> socket;
    std::shared_ptr<Alarm> alarm;
    std::variant<Starting, Searching, Open> state{};
    bypass::Medium medium = bypass::Medium::kSharedMemory;

    std::uint64_t work_at_tick = 0;
    std::uint64_t work_when_busy = 0;  // At busy_at.
    Time busy_at{};
    Time started_at{};
  };

  void run();
  bool take_new_jobs();
  Time step_jobs(std::vector<transport::Channel>& channels);
  void interrupt();

  // These return whether the job goes on.
  bool step(Job& job, Time now, bool is_tick, bool must_end);
  bool start_search(Job& job);
  bool go_on_searching(Job& job, Time now, bool must_end);
  bool tend(Job& job, Time now, bool is_program_away);
  static bool has_gone_idle(Job& job, std::uint64_t work, Time now);

  transport::Runtime& runtime_;

  std::mutex step_mutex_;  // For these. A fork holds it.
  Finders finders_;
  std::list<Job> jobs_;
  std::vector<transport::Channel> channels_;  // Not on its stack, which a forked child loses.
  Time next_tick_{};
  bool has_rdma_ = false;

  std::mutex mutex_;  // For these. Only the table's is taken under it.
  std::vector<std::shared_ptr<TcpSocket>> new_sockets_;
  std::unique_ptr<transport::Selector> selector_;
  std::unique_ptr<transport::Task> task_;

  std::atomic<bool> is_running_ = false;
  std::atomic<bool> closes_all_ = false;
  std::atomic<int> pauses_ = 0;
};

}  // namespace weir::posix
