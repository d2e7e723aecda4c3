#include "core/posix/process.h"

#include <unistd.h>

#include "core/posix/host.h"
#include "core/posix/reasons.h"
#include "core/posix/signals.h"
#include "core/settings/settings.h"

namespace weir::posix {
namespace {

constinit std::atomic<Process*> current = nullptr;
constinit std::atomic<const Error*> ban = nullptr;
constinit std::atomic<pid_t> own_id = 0;
constinit std::atomic<bool> is_tracking = true;

}  // namespace

bool may_track(Face face) {
  if (is_inside()) return false;
  if (face == Face::kRsockets || is_tracking) return true;
  const Inside inside;
  return settings::current().require_rdma;
}

std::unique_ptr<WakeupDescriptor> WakeupPool::borrow() {
  std::unique_lock lock(mutex_);
  if (spare_.empty()) {
    lock.unlock();
    return std::make_unique<WakeupDescriptor>();
  }
  std::unique_ptr<WakeupDescriptor> descriptor = std::move(spare_.back());
  spare_.pop_back();
  return descriptor;
}

void WakeupPool::give_back(std::unique_ptr<WakeupDescriptor> descriptor) {
  constexpr std::size_t kMostKept = 32;
  const std::scoped_lock lock(mutex_);
  Process& process = Process::get();
  const bool has_use = process.bypass_thread().is_running() || process.direct().is_open();
  if (has_use && descriptor->fd() >= 0 && spare_.size() < kMostKept) {
    spare_.push_back(std::move(descriptor));
  }
}

void WakeupPool::clear() {
  const std::scoped_lock lock(mutex_);
  spare_.clear();
}

Process::Process(bool may_start_threads)
    : may_start_threads_(may_start_threads),
      runtime_(host::make_runtime()),
      bypass_thread_(*runtime_),
      direct_(*runtime_) {}

Process& Process::get() {
  if (Process* made = current.load(std::memory_order_acquire)) return *made;
  const Inside inside;
  static const bool kIsMade = [] {
    spin_time();  // A signal handler must find it measured.
    start_afresh(true);
    install_trampolines();
    return true;
  }();
  static_cast<void>(kIsMade);
  return *current;
}

Process* Process::if_made() { return current; }

void Process::start_afresh(bool may_start_threads) {
  // The old one stays reachable, for leak checkers.
  static auto& all = *new std::vector<Process*>;
  current = all.emplace_back(new Process(may_start_threads));
}

void Process::note_own_id() { own_id = getpid(); }

bool Process::is_current() { return own_id == 0 || own_id == getpid(); }

void Process::forbid_bypasses(const Error& reason) { ban = &reason; }

void Process::stop_tracking() { is_tracking = false; }

Status Process::may_bypass() const {
  if (settings::current().bypass == settings::Settings::Bypass::kNever) return reasons::kTurnedOff;
  if (const Error* const reason = ban) return *reason;
  return may_start_threads_ ? Status{} : reasons::kNoThread;
}

Status Process::may_use_rdma() const {
  return has_given_up_rdma_ ? Error{std::errc::permission_denied, reasons::kCredentials.message()}
                            : Status{};
}

}  // namespace weir::posix
