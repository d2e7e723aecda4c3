#include "tools/posix/process.h"

#include <infiniband/verbs.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "backends/linux/lost_bytes.h"
#include "backends/linux/runtime.h"
#include "core/settings/log.h"
#include "core/settings/settings.h"
#include "tools/posix/life_cycle.h"
#include "tools/posix/rdma.h"
#include "tools/posix/signals.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

constinit std::atomic<Process*> current = nullptr;
constinit std::atomic<int> threads = 0;
constinit std::atomic<Time> last_thread_end = Time{};
constinit std::atomic<pid_t> without_rdma = 0;  // Not inherited.
constinit std::atomic<bool> shares_memory = false;

constexpr Error kCredentialsDiffer{
    std::errc::permission_denied,
    "the process changed its user or group after it started threads; start it as that user"};

bool has_device() {
  int count = 0;
  if (ibv_device** list = ibv_get_device_list(&count)) ibv_free_device_list(list);
  if (count == 0) settings::log("there is no RDMA device");
  return count != 0;
}

int place_descriptor(int fd, bool is_librdmacms) {
  if (is_librdmacms && table::is_own(fd)) return fd;
  return take_as_own(fd, is_librdmacms ? InChild::kKept : InChild::kClosed);
}

}  // namespace

bool may_accelerate() {
  const Inside inside;
  static const bool kMay = settings::current().require_rdma || has_device();
  if (const Status usable = Process::check_rdma(); kMay && !usable) {
    settings::log("no RDMA: {}", usable.error().message());
    return settings::current().require_rdma;
  }
  return kMay;
}

void use_shared_memory() { shares_memory = true; }

bool uses_shared_memory() { return shares_memory; }

Duration spin_time() { return settings::current().spin.value_or(os::suitable_spin()); }

bool has_other_threads() {
  constexpr nlink_t kDotAndDotDot = 2;
  constexpr Duration kTimeToVanish = std::chrono::milliseconds(100);
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    struct stat tasks {};
    const nlink_t expected = kDotAndDotDot + 1 + static_cast<nlink_t>(Process::own_threads());
    if (::stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink <= expected) return false;
    // A thread that has been joined is still listed for a moment.
    if (now() > last_thread_end.load() + kTimeToVanish) return true;
  }
}

// Threads that are inside Weir for all their life.
class Process::Runtime final : public transport::Runtime {
 public:
  Time now() override { return posix_.now(); }
  std::unique_ptr<transport::Mutex> make_mutex() override { return posix_.make_mutex(); }
  std::unique_ptr<transport::Condition> make_condition() override {
    return posix_.make_condition();
  }
  Result<std::unique_ptr<transport::Selector>> make_selector() override {
    return posix_.make_selector();
  }
  std::unique_ptr<transport::Memory> allocate(std::size_t bytes) override {
    return posix_.allocate(bytes);
  }
  std::size_t memory_limit() override { return posix_.memory_limit(); }
  void pause() override { posix_.pause(); }
  void yield() override { posix_.yield(); }
  int processor() override { return posix_.processor(); }
  bool charges() const override { return false; }
  void charge(std::size_t /*copied_bytes*/) override {}

  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override {
    ++threads;
    auto task = posix_.spawn(name, [body = std::move(body)] {
      const Inside inside;
      body();
      last_thread_end = posix::now();
      --threads;
    });
    if (!task) --threads;
    return task;
  }

 private:
  os::Runtime posix_{[](int fd) { return take_as_own(fd, InChild::kClosed); }};
};

Process::Rdma::Rdma(transport::Runtime& runtime)
    : transport(settings::current().uses_post_send ? verbs::PostPath::kPostSend
                                                   : verbs::PostPath::kBest),
      progress(in_use(), runtime, {.spin = spin_time()}) {
  transport.place_descriptors_with(place_descriptor);
}

std::vector<transport::Transport*> Process::Rdma::in_use() {
  if (uses_shared_memory()) return {&transport, &loopback};
  return {&transport};
}

Process::Process()
    : pid_(getpid()),
      runtime_(std::make_unique<Runtime>()),
      rdma_(std::make_unique<Rdma>(*runtime_)),
      service_(*runtime_) {}

Process& Process::get() {
  if (Process* made = current.load(std::memory_order_acquire)) return *made;
  static const bool kIsMade = [] {
    const Inside inside;
    start_afresh();
    install_trampolines();
    install_fork_handlers();
    return true;
  }();
  static_cast<void>(kIsMade);
  return *current;
}

Process* Process::if_made() { return current; }

void Process::start_afresh() {
  // The old one stays reachable, for leak checkers.
  static auto& all = *new std::vector<Process*>;
  threads = 0;
  current = all.emplace_back(new Process);
}

void Process::give_up_rdma() { without_rdma = getpid(); }

Status Process::check_rdma() {
  return without_rdma != 0 && without_rdma == getpid() ? kCredentialsDiffer : Status{};
}

void Process::finish() {
  constexpr Duration kSignalDelay = std::chrono::milliseconds(50);
  for (;;) {
    const Inside inside;
    if (progress().drain_for(kSignalDelay)) return os::report_lost_bytes(progress().finish());
  }
}

void Process::close_devices() {
  finish();
  if (check_rdma()) rdma_ = std::make_unique<Rdma>(*runtime_);  // No other thread can be using it.
}

bool Process::is_ours() const { return pid_ == getpid(); }

std::unique_ptr<Bell> Process::borrow_bell() {
  std::unique_lock lock(bells_mutex_);
  if (bells_.empty()) {
    lock.unlock();
    return std::make_unique<Bell>();
  }
  std::unique_ptr<Bell> bell = std::move(bells_.back());
  bells_.pop_back();
  return bell;
}

void Process::return_bell(std::unique_ptr<Bell> bell) {
  constexpr std::size_t kMostKept = 32;
  const std::scoped_lock lock(bells_mutex_);
  if (bell->fd() >= 0 && bells_.size() < kMostKept) bells_.push_back(std::move(bell));
}

bool Process::is_exiting_elsewhere() const {
  return exiting_thread_ != 0 && exiting_thread_ != gettid();
}

bool Process::begin_exit() {
  pid_t none = 0;
  return exiting_thread_.compare_exchange_strong(none, gettid());
}

int Process::own_threads() { return threads; }

}  // namespace weir::posix
