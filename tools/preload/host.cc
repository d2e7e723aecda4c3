// The backends that the POSIX layer runs on in a real process.
#include "core/posix/host.h"

#include "backends/linux/runtime.h"
#include "backends/shm/local_finder.h"
#include "backends/shm/transport.h"
#include "backends/verbs/transport.h"
#include "core/posix/own_descriptor.h"
#include "core/posix/own_threads.h"
#include "core/settings/settings.h"

namespace weir::posix::host {
namespace {

int place(int fd, bool is_inherited) {
  return take_as_own(fd, is_inherited ? InChild::kKept : InChild::kClosed);
}

// Linux's, with threads that Weir can tell from the program's.
class Runtime final : public transport::Runtime {
 public:
  transport::Time now() override { return linux_.now(); }
  std::unique_ptr<transport::Mutex> make_mutex() override { return linux_.make_mutex(); }
  std::unique_ptr<transport::Condition> make_condition() override {
    return linux_.make_condition();
  }
  Result<std::unique_ptr<transport::Selector>> make_selector() override {
    return linux_.make_selector();
  }
  std::unique_ptr<transport::Memory> allocate(std::size_t bytes) override {
    return linux_.allocate(bytes);
  }
  std::size_t memory_limit() override { return linux_.memory_limit(); }
  std::unique_ptr<transport::Task> spawn(const char* name, std::function<void()> body) override {
    return spawn_own_thread(linux_, name, std::move(body));
  }
  void pause() override { linux_.pause(); }
  void yield() override { linux_.yield(); }
  int processor() override { return linux_.processor(); }
  bool charges() const override { return false; }
  void charge(std::size_t /*copied_bytes*/) override {}

 private:
  os::Runtime linux_{[](int fd) { return place(fd, false); }};
};

template <typename Backend>
class Placed final : public HostTransport {
 public:
  template <typename... Arguments>
  explicit Placed(Arguments... arguments) : backend_(arguments...) {
    backend_.place_descriptors_with(place);
  }

  transport::Transport& get() override { return backend_; }
  void before_fork() override { backend_.before_fork(); }
  void after_fork_in_parent() override { backend_.after_fork_in_parent(); }

 private:
  Backend backend_;
};

}  // namespace

std::unique_ptr<transport::Runtime> make_runtime() { return std::make_unique<Runtime>(); }

std::unique_ptr<HostTransport> make_rdma() {
  return std::make_unique<Placed<verbs::Transport>>(
      settings::current().uses_post_send ? verbs::PostPath::kPostSend : verbs::PostPath::kBest);
}

std::unique_ptr<HostTransport> make_loopback() {
  return std::make_unique<Placed<shm::Transport>>();
}

std::unique_ptr<bypass::Finder> make_local_finder(std::size_t memory_bytes) {
  return std::make_unique<shm::LocalFinder>(place, memory_bytes);
}

}  // namespace weir::posix::host
