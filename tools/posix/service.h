// The thread that does what the kernel would do while the program is elsewhere: it turns a failed
// RDMA attempt to TCP, relays for other processes, and shares listeners. Most programs never start
// it, and it is on the path of no connection that its owner uses directly.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "core/socket/endpoint.h"
#include "core/transport/runtime.h"
#include "tools/posix/own_descriptor.h"
#include "tools/posix/waiting.h"

namespace weir::posix {

class Service;

class Chore : public sockets::Watcher {
 public:
  // Does what can be done without waiting. Returns when to run again at the latest, or nothing if
  // it is finished. It also runs after wake(), and when a descriptor that it watches changes.
  virtual std::optional<Time> step() = 0;

  // How long the process should put off an exit that began at `start` for this.
  [[nodiscard]] virtual Duration exit_patience(Time /*start*/) const { return {}; }

  // From any thread, with any lock. It does nothing until the chore is added to a service.
  void wake() final;

 protected:
  // Edge-triggered. Another process may keep the file open, so unwatch it before closing it.
  void watch(int fd);
  void unwatch(int fd);

 private:
  friend class Service;
  std::atomic<Service*> service_ = nullptr;
  std::uint64_t id_ = 0;
  Time next_step_ = kNever;
};

class Service {
 public:
  explicit Service(transport::Runtime& runtime) : runtime_(runtime) {}

  // Keeps the chore until it is finished. False if there is no thread or descriptor to spare.
  bool add(const std::shared_ptr<Chore>& chore);

  // Waits until no chore asks for more patience than has been shown since `start`, or until
  // `limit`. False if one still does.
  bool wait_for_chores(Time start, Time limit);

  // No chore runs while this is held.
  std::mutex& step_mutex() { return step_mutex_; }

  [[nodiscard]] bool has_thread();

  // Chores wait meanwhile.
  void stop();
  void resume();

 private:
  friend class Chore;

  bool start();
  void run();
  void step(std::uint64_t id);
  void schedule(std::uint64_t id);

  transport::Runtime& runtime_;

  std::mutex step_mutex_;
  std::condition_variable stepped_;
  std::set<std::pair<Time, std::uint64_t>> timers_;

  std::mutex start_mutex_;
  OwnDescriptor epoll_;
  std::unique_ptr<Bell> bell_;
  std::unique_ptr<transport::Task> thread_;
  std::atomic<bool> is_stopping_ = false;

  std::mutex mutex_;  // For the rest. No other is taken under it.
  std::map<std::uint64_t, std::shared_ptr<Chore>> chores_;
  std::set<std::uint64_t> due_;
  std::uint64_t last_id_ = 0;
};

}  // namespace weir::posix
