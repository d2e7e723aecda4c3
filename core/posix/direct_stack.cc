#include "core/posix/direct_stack.h"

#include "backends/linux/lost_bytes.h"
#include "core/posix/direct.h"
#include "core/posix/signals.h"
#include "core/posix/waiting.h"

namespace weir::posix {
namespace {

constinit std::atomic<bool> uses_shared_memory = false;

std::vector<std::unique_ptr<HostTransport>> make_transports() {
  std::vector<std::unique_ptr<HostTransport>> transports;
  transports.push_back(host::make_rdma());
  if (uses_shared_memory) transports.push_back(host::make_loopback());
  return transports;
}

std::vector<transport::Transport*> unwrapped(
    const std::vector<std::unique_ptr<HostTransport>>& all) {
  std::vector<transport::Transport*> transports;
  transports.reserve(all.size());
  for (const auto& each : all) transports.push_back(&each->get());
  return transports;
}

}  // namespace

void use_shared_memory() { uses_shared_memory = true; }

DirectStack::Parts::Parts(transport::Runtime& runtime)
    : transports(make_transports()),
      progress(unwrapped(transports), runtime, {.spin = spin_time()}) {}

sockets::Progress& DirectStack::progress() {
  const std::scoped_lock lock(mutex_);
  if (!parts_) parts_ = std::make_unique<Parts>(runtime_);
  open_ = parts_.get();
  return parts_->progress;
}

void DirectStack::finish() {
  constexpr Duration kSignalDelay = std::chrono::milliseconds(50);
  for (Parts* const parts = open_; parts != nullptr;) {
    const Inside inside;
    if (parts->progress.drain_for(kSignalDelay)) {
      return os::report_lost_bytes(parts->progress.finish());
    }
  }
}

void DirectStack::close() {
  finish();
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  open_ = nullptr;
  parts_.reset();
}

void DirectStack::before_fork() {
  mutex_.lock();
  if (!parts_) return;
  for (const auto& transport : parts_->transports) transport->before_fork();
}

void DirectStack::after_fork_in_parent() {
  if (parts_) {
    for (const auto& transport : parts_->transports) transport->after_fork_in_parent();
  }
  mutex_.unlock();
}

void DirectStack::after_fork_in_child() {
  if (parts_) parts_->progress.abandon();
  mutex_.unlock();
}

}  // namespace weir::posix
