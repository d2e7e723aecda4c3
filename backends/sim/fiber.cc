// The fortified longjmp refuses to jump to another stack.
#undef _FORTIFY_SOURCE

#include "backends/sim/fiber.h"

#include <cxxabi.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cerrno>
#include <csetjmp>
#include <cstddef>
#include <new>
#include <utility>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace weir::sim {
namespace {

constexpr std::size_t kStackBytes = std::size_t{1} << 20;
constexpr std::size_t kGuardBytes = std::size_t{64} << 10;
constexpr std::size_t kMostSpareStacks = 64;

// __cxa_eh_globals, as the Itanium C++ ABI lays it out.
struct Exceptions {
  void* caught = nullptr;
  unsigned int uncaught = 0;
};

// One side of a switch.
struct Context {
  sigjmp_buf registers;
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
  void* sanitizer_state = nullptr;
};

void announce_departure([[maybe_unused]] Context& from, [[maybe_unused]] const Context& to) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(&from.sanitizer_state, to.stack, to.stack_bytes);
#endif
}

void announce_arrival([[maybe_unused]] Context& at, [[maybe_unused]] Context& from) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(at.sanitizer_state, &from.stack, &from.stack_bytes);
#endif
}

// swapcontext() would make a system call each time, for the signal mask. So a ucontext, `entry`,
// serves only to get onto a new stack.
[[gnu::noinline]] void switch_context(Context& from, Context& to, const ucontext_t* entry) {
  if (sigsetjmp(from.registers, 0) == 0) {
    announce_departure(from, to);
    if (entry != nullptr) setcontext(entry);
    siglongjmp(to.registers, 1);
  }
  announce_arrival(from, to);
}

}  // namespace

// Runs one body after another.
class Fiber::Stack {
 public:
  Stack()
      : memory_(mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0)) {
    if (memory_ == MAP_FAILED) throw std::bad_alloc();
    mprotect(memory_, kGuardBytes, PROT_NONE);

    ucontext_t entry;
    getcontext(&entry);
    inside_.stack = entry.uc_stack.ss_sp = static_cast<std::byte*>(memory_) + kGuardBytes;
    inside_.stack_bytes = entry.uc_stack.ss_size = kStackBytes;
    entry.uc_link = nullptr;
    makecontext(&entry, &serve, 0);
    starting_ = this;
    switch_context(outside_, inside_, &entry);
  }
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  ~Stack() { munmap(memory_, kGuardBytes + kStackBytes); }

  // Never destroyed, as a World may be static too.
  static std::vector<std::unique_ptr<Stack>>& spares() {
    static auto* stacks = new std::vector<std::unique_ptr<Stack>>;
    return *stacks;
  }

  void assign(std::function<void()> body) {
    body_ = std::move(body);
    errno_ = 0;
  }
  [[nodiscard]] bool is_idle() const { return !body_; }

  void enter() {
    auto& exceptions = *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
    std::swap(exceptions, exceptions_);
    std::swap(errno, errno_);
    switch_context(outside_, inside_, nullptr);
    std::swap(errno, errno_);
    std::swap(exceptions, exceptions_);
  }

  void leave() { switch_context(inside_, outside_, nullptr); }

 private:
  static void serve() {
    Stack& self = *starting_;
    announce_arrival(self.inside_, self.outside_);
    for (;;) {
      self.leave();
      self.body_();
      self.body_ = nullptr;
    }
  }

  static inline Stack* starting_ = nullptr;  // makecontext() passes only ints.

  void* memory_;
  Context inside_{};
  Context outside_{};
  std::function<void()> body_;
  Exceptions exceptions_;
  int errno_ = 0;
};

Fiber::Fiber(std::function<void()> body) {
  auto& spares = Stack::spares();
  if (spares.empty()) spares.push_back(std::make_unique<Stack>());
  stack_ = std::move(spares.back());
  spares.pop_back();
  stack_->assign(std::move(body));
}

Fiber::~Fiber() {
  auto& spares = Stack::spares();
  if (has_returned() && spares.size() < kMostSpareStacks) spares.push_back(std::move(stack_));
}

void Fiber::resume() { stack_->enter(); }
void Fiber::suspend() { stack_->leave(); }
bool Fiber::has_returned() const { return stack_->is_idle(); }

}  // namespace weir::sim
