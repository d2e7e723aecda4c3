#include "core/posix/tcp_socket.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "core/posix/bypass_thread.h"
#include "core/posix/eligibility.h"
#include "core/posix/libc.h"
#include "core/posix/process.h"
#include "core/posix/reasons.h"
#include "core/posix/testing.h"
#include "core/settings/settings.h"
#include "core/transport/assert.h"

namespace weir::posix {
namespace {

using namespace std::chrono_literals;
using Access = BypassEnd::Access;
using bypass::Bypass;

constexpr Duration kFirstSearchPause = 125ms;
constexpr Duration kLongestSearchPause = 64s;

ssize_t count_of(const Pieces& pieces) { return static_cast<ssize_t>(pieces.done()); }

std::uint32_t when(bool holds, std::uint32_t events) { return holds ? events : 0; }

}  // namespace

// When to bypass.

void TcpSocket::open(int fd, FastPaths& paths) {
  File::open(fd, paths);
  paths.kernel.set_open(true);
  if (fd <= STDERR_FILENO) pin_ = reasons::kStdio;
}

void TcpSocket::on_listening() {
  const std::scoped_lock lock(mutex_);
  listing_.on_listening(number());
}

void TcpSocket::on_connected(bypass::Role role, const Ends& ends) {
  const std::scoped_lock lock(mutex_);
  if (!std::holds_alternative<Unconnected>(state_) && !std::holds_alternative<OnTcp>(state_))
    return;
  role_ = role;
  listing_.on_connected(number(), ends);
  go_on_by_tcp();
}

void TcpSocket::go_on_by_tcp() {
  state_ = OnTcp{now()};
  side_ = is_closed_ ? Side::kClosed : Side::kKernel;
  is_guest_ = false;
  if (is_closed_) return let_close();
  paths().kernel.set_alarm_after(busy_work());
  paths().kernel.set_open(true);
}

std::optional<Error> TcpSocket::obstacle() const {
  if (is_closed_) return reasons::kShutDown;
  if (pin_) return pin_;
  if (const Status allowed = Process::get().may_bypass(); !allowed) return allowed.error();
  return holders_.is_alone() ? std::nullopt : std::optional(reasons::kShared);
}

void TcpSocket::on_work() {
  // Starting a thread is not safe where libc may be in the middle of anything.
  if (is_inside() || is_in_handler() || !Process::is_current()) return;
  const Inside inside;
  {
    const std::scoped_lock lock(mutex_);
    const auto* const counting = std::get_if<OnTcp>(&state_);
    if (counting == nullptr) return;
    const Time time = now();
    const bool is_busy = is_eager() || time - counting->since <= kBusyTime;
    const std::optional<Error> reason = obstacle();
    if (is_busy && reason) listing_.on_no_bypass(*reason);
    if (!is_busy || reason || time < next_search_) return go_on_by_tcp();
    state_ = Searching{};
    paths().kernel.clear_alarm();
  }
  const Status added =
      Process::get().bypass_thread().add(std::static_pointer_cast<TcpSocket>(shared_from_this()));
  if (!added) stop_search(added.error());
}

Result<bypass::Terms> TcpSocket::terms() {
  const std::scoped_lock lock(mutex_);
  if (const std::optional<Error> reason = obstacle()) return *reason;
  return terms_for(number(), role_);
}

std::optional<std::uint64_t> TcpSocket::work() {
  const std::scoped_lock lock(mutex_);
  if (is_closed_ || (pin_ && !bypassed())) return std::nullopt;
  return paths().kernel.work();
}

void TcpSocket::note_obstacle(Error obstacle) {
  const std::scoped_lock lock(mutex_);
  if (!is_closed_) listing_.on_no_bypass(obstacle);
}

void TcpSocket::stop_search(Error reason) {
  const std::scoped_lock lock(mutex_);
  WEIR_ASSERT(std::holds_alternative<Searching>(state_));
  if (!is_closed_) listing_.on_no_bypass(obstacle().value_or(reason));
  search_pause_ = std::clamp(2 * search_pause_, kFirstSearchPause, kLongestSearchPause);
  next_search_ = now() + search_pause_;
  go_on_by_tcp();
}

Result<std::shared_ptr<BypassEnd>> TcpSocket::attach(std::unique_ptr<bypass::Link> link,
                                                     std::shared_ptr<sockets::Watcher> tender) {
  std::shared_ptr<BypassEnd> end;
  {
    const std::scoped_lock lock(mutex_);
    WEIR_ASSERT(std::holds_alternative<Searching>(state_));
    if (const std::optional<Error> reason = obstacle()) return *reason;
    auto file = BypassFile::make(*link, {socket_inode(number()), role_});
    if (!file) return reasons::kNoDescriptors;
    if (!holders_.claim()) return reasons::kShared;
    if (link->medium() == bypass::Medium::kRdma) file->become_owner();

    listing_.on_bypass_open(link->medium());
    end = std::make_shared<BypassEnd>(*this, std::move(file), std::move(link));
    state_ = Bypassed{end, std::move(tender)};
    options_ = WaitOptions::of(number());
    search_pause_ = {};
    side_ = Side::kBoth;
    paths().kernel.set_open(false);
  }
  update_sets();
  return end;
}

TcpSocket::Tended TcpSocket::tend(BypassEnd& end, const Orders& orders) {
  const auto [is_program_away, takes_detour, is_idle, departs, gives_up] = orders;
  Tended tended = Tended::kOver;
  bool wakes = false;
  if (std::unique_lock lock(mutex_); bypassed() != nullptr && bypassed()->end.get() == &end) {
    const bool is_rdma = end.link()->medium() == bypass::Medium::kRdma;
    if (end.file().is_asked_to_close()) pin_ = pin_.value_or(reasons::kUsedByTwo);
    const Access bypass(end);
    if (gives_up && bypass->has_link()) bypass->abort();
    if (takes_detour) bypass->take_detour();
    if (departs || pin_) {
      bypass->depart();
    } else if (is_idle) {
      bypass->depart_at_leisure();
    }
    const bool arms = is_rdma && (is_program_away || bypass->is_waiting_for_peer());
    wakes = bypass->tend({.will_sleep = arms, .has_tcp_news = is_program_away});
    wakes |= std::exchange(bypassed()->has_blocked_writers, false);
    if (bypass->is_over()) bypass->release_link();
    if (bypass->has_link()) {
      tended = bypass->is_waiting_for_peer() ? Tended::kAwaitsPeer : Tended::kOpen;
    }
  }
  if (tended == Tended::kOver) {
    tidy();
    update_sets();
  }
  if (wakes || tended == Tended::kOver) wake();
  return tended;
}

void TcpSocket::destroy_link(BypassEnd& end) {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<bypass::Link> link = end.take_link();
  lock.unlock();
}

// Going back.

// Follows the release of the link, and the reading of the last leftovers.
void TcpSocket::tidy() {
  const Inside inside;
  std::shared_ptr<BypassEnd> end;  // The sets let go of its doorbell before that is closed.
  std::unique_ptr<bypass::Link> link;
  {
    const std::scoped_lock lock(mutex_);
    if (bypassed() == nullptr) return;
    end = bypassed()->end;
    const Access bypass(*end);
    if (bypass->has_link()) return;
    is_guest_ = false;
    if (end->is_guest()) link = end->take_link();
    if (const auto tender = std::exchange(bypassed()->tender, nullptr)) tender->wake();
    listing_.on_bypass_closed(bypass->bytes_sent(), bypass->bytes_received());
    if (is_closed_) listing_.on_closed();
    if (bypass->is_finished() || is_closed_) {
      end->file().close_descriptor();  // In a child, the parent's thread seems to hold it for ever.
      go_on_by_tcp();
    } else if (!link) {
      return;
    }
  }
  update_sets();
  wake();
}

void TcpSocket::leave_bypass() {
  const bool is_current = Process::is_current();
  const auto step = [&](bool gives_up) {
    const Inside inside;
    const std::scoped_lock lock(mutex_);
    Bypassed* const state = bypassed();
    if (state == nullptr) return true;
    if (gives_up) Access(*state->end)->abort();
    if (state->end->depart(is_current)) return true;
    if (!is_current && state->tender) state->tender->wake();
    return false;
  };
  if (!poll_until(kLandingTime, [&] { return step(false); })) step(true);
  if (is_current) tidy();
}

bool TcpSocket::hand_to_kernel(Error reason) {
  {
    const Inside inside;
    const std::scoped_lock lock(mutex_);
    pin_ = pin_.value_or(reason);
    holders_.add_stranger();
  }
  leave_bypass();
  return side_ == Side::kKernel;
}

void TcpSocket::dissolve() {
  {
    const Inside inside;
    const std::scoped_lock lock(mutex_);
    if (std::holds_alternative<Searching>(state_)) pin_ = reasons::kShutDown;
    if (bypassed() != nullptr) Access(*bypassed()->end)->abort();
  }
  tidy();
}

void TcpSocket::use() {
  if (is_guest_.load(std::memory_order_relaxed)) [[unlikely]] {
    hand_to_kernel(reasons::kUsedByTwo);
  }
}

void TcpSocket::hand_over(int fd, bool can_inherit) {
  if (hand_to_kernel(reasons::kOtherProgram)) return;
  {
    const Inside inside;
    const std::scoped_lock lock(mutex_);
    if (std::holds_alternative<Unreachable>(state_)) KernelTcp::reset(fd);
    if (bypassed() == nullptr) return;
    BypassEnd& end = *bypassed()->end;
    end.share();
    const Access bypass(end);
    if (bypass->is_finished() || socket_inode(fd) != end.file().tcp().inode) return;
    if (can_inherit && end.file().keep_across_exec(true)) return;
    KernelTcp::reset(fd);
    bypass->abort();
  }
  if (Process::is_current()) tidy();
}

void TcpSocket::take_back_file() {
  const std::scoped_lock lock(mutex_);
  if (bypassed() != nullptr) bypassed()->end->file().keep_across_exec(false);
}

void TcpSocket::give_up_descriptors() {
  use();
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (bypassed() != nullptr) bypassed()->end->file().close_descriptor();
}

void TcpSocket::inherit(std::unique_ptr<BypassFile> file) {
  const std::scoped_lock lock(mutex_);
  pin_ = reasons::kOtherProgram;
  holders_.add_stranger();
  state_ = Bypassed{std::make_shared<BypassEnd>(*this, std::move(file), nullptr), nullptr};
  options_ = WaitOptions::of(number());
  side_ = Side::kBoth;
  paths().kernel.set_open(false);
}

// Processes.

void TcpSocket::before_fork(Holders::Cells& cells) {
  File::before_fork();
  if (!pin_ || bypassed() != nullptr) holders_.add_child(cells);
  if (bypassed() != nullptr) bypassed()->end->share();
}

void TcpSocket::after_fork_in_child() {
  listing_.after_fork_in_child();
  if (Bypassed* const state = bypassed()) {
    state->end->become_guest();
    state->tender = nullptr;
    is_guest_ = true;
  } else if (std::holds_alternative<Searching>(state_)) {
    go_on_by_tcp();
  }
  File::after_fork_in_child();
}

bool TcpSocket::is_shared() {
  const std::scoped_lock lock(mutex_);
  return !holders_.is_alone();
}

void TcpSocket::leave() {
  const std::scoped_lock lock(mutex_);
  if (!holders_.leave() || bypassed() == nullptr) return;
  const Access bypass(*bypassed()->end);
  if (!bypass->has_link()) bypass->close();
}

void TcpSocket::rejoin() {
  const std::scoped_lock lock(mutex_);
  if (holders_.rejoin()) return;
  state_ = Unreachable{};
  side_ = Side::kWeir;
  paths().kernel.set_open(false);
}

// The kernel's close must wait until all has landed. The program's need not, so the bypass thread
// takes over a copy of the descriptor, unless the close is meant to linger.
void TcpSocket::on_close() {
  std::unique_lock lock(mutex_);
  const bool was_last = holders_.leave();
  if (Bypassed* const state = bypassed(); state != nullptr && (was_last || !is_guest_)) {
    const std::shared_ptr<BypassEnd> end = state->end;
    if (const Access bypass(*end); was_last && (end->link() != nullptr || !bypass->has_link())) {
      bypass->close();
    }
    const bool lingers = end->tcp().linger().l_onoff != 0;
    const bool is_over = poll_until(4 * spin_time(), [&] { return end->depart(true); });
    if (!is_over && !lingers && state->tender && keep_open()) {
      is_closed_ = true;
      side_ = Side::kClosed;
      pin_ = reasons::kShutDown;
      return state->tender->wake();
    }
    lock.unlock();
    leave_bypass();
    lock.lock();
    if (const Access bypass(*end); was_last) bypass->close();
  }
  is_closed_ = true;
  listing_.on_closed();
  std::holds_alternative<Searching>(state_) ? let_close() : go_on_by_tcp();
  side_ = Side::kClosed;
}

// Calls.

Answer TcpSocket::without_bypass() const {
  return std::holds_alternative<Unreachable>(state_) ? Answer(-EBADF) : kAskKernel;
}

void TcpSocket::note_transfer(const Access& bypass, std::size_t bytes) {
  if (bytes == 0) return;
  paths().kernel.add_work(bytes);
  listing_.count(bypass->bytes_sent(), bypass->bytes_received());
}

Answer TcpSocket::send(Pieces& pieces, int /*flags*/) {
  bool (*decide)() = pieces.done() == 0 ? detour_decider.load(std::memory_order_relaxed) : nullptr;
  for (bool yields = false;; decide = nullptr) {
    if (yields) sched_yield();  // The reader can do nothing while this thread runs.
    const BrieflyInside inside;
    const std::scoped_lock lock(mutex_);
    if (bypassed() == nullptr) return without_bypass();
    BypassEnd& end = *bypassed()->end;
    const Access bypass(end);
    if (decide != nullptr && decide()) bypass->take_detour();
    const std::size_t before = pieces.done();
    const Result<Bypass::Sent> sent = bypass->send(pieces);
    note_transfer(bypass, pieces.done() - before);
    if (!sent) return pieces.done() != 0 ? count_of(pieces) : negated(sent.error());
    if (*sent != Bypass::Sent::kRetry)
      return *sent == Bypass::Sent::kAll ? count_of(pieces) : -EAGAIN;
    yields = end.link() != nullptr && end.link()->shares_processor(sched_getcpu());
  }
}

Answer TcpSocket::receive(Pieces& pieces, int flags) {
  Status status;
  std::size_t moved = 0;
  std::size_t enough = 0;
  bool is_finished = false;
  // A peek starts anew each time, and one for nothing waits for a byte as any read does.
  std::byte one{};
  const iovec probe{&one, 1};
  const bool wants_none = pieces.remaining() == 0;
  const bool peeks = wants_none || (flags & MSG_PEEK) != 0;
  Pieces seen = wants_none ? Pieces({&probe, 1}) : pieces;
  {
    const BrieflyInside inside;
    const std::scoped_lock lock(mutex_);
    if (bypassed() == nullptr) return without_bypass();
    const Access bypass(*bypassed()->end);
    enough = options_.enough(pieces.done() + pieces.remaining(), flags);
    status = peeks ? bypass->peek(seen) : bypass->receive(pieces);
    moved = peeks ? seen.done() : pieces.done() - seen.done();
    if (!peeks) note_transfer(bypass, moved);
    // The kernel reports an error once, so the next attempt must not take it from the next call.
    if (moved != 0 && (peeks ? seen : pieces).done() < enough) {
      const Bypass::Readiness is = bypass->poll({.wants_output = false, .has_tcp_news = peeks});
      if (is.has_fin && (peeks || bypass->unread() == 0)) enough = 0;
    }
    is_finished = bypass->is_finished();
  }
  if (is_finished) tidy();
  const ssize_t done = wants_none ? 0 : count_of(peeks ? seen : pieces);
  if (status)
    return moved == 0 || static_cast<std::size_t>(done) >= enough || wants_none ? done : -EAGAIN;
  return done != 0 && negated(status.error()) != -EAGAIN ? done : negated(status.error());
}

View TcpSocket::poll(const Query& query) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t kernel_events = kernel_events_;
  Bypassed* const state = bypassed();
  if (state == nullptr) {
    if (side_ != Side::kKernel) return {.events = POLLERR | POLLHUP};
    return {.events = query.events != 0 ? events_of(number(), query.events) : 0,
            .input_edge = kernel_events,
            .output_edge = kernel_events,
            .kernel_events = query.events};
  }
  BypassEnd& end = *state->end;
  const Access bypass(end);
  const int doorbell = bypass->has_link() && end.link() != nullptr ? end.link()->doorbell() : -1;
  if (query.events == 0) return {.doorbell = doorbell};

  const bool wants_output = (query.events & kWritable) != 0;
  const Bypass::Readiness is = bypass->poll(
      {.wants_input = (query.events & kReadable) != 0,
       .wants_output = wants_output,
       .will_sleep = query.will_sleep,
       .has_tcp_news = std::exchange(sampled_events_, kernel_events) != kernel_events});
  state->has_blocked_writers |= query.will_sleep && wants_output && !is.is_writable;
  const bool is_short = options_.low_water > 1 && !query.ignores_low_water && !is.has_fin &&
                        bypass->unread() < options_.low_water;
  return {.events = when(is.is_readable && !is_short, kReadable) | when(is.is_writable, kWritable) |
                    when(is.has_fin, POLLRDHUP) | when(is.has_failed, POLLERR) |
                    when(is.is_closed, POLLHUP) | when(end.tcp().has_urgent_data(), POLLPRI),
          .input_edge = is.arrived,
          .output_edge = is.refusals,
          .kernel_events = query.events & ~when(!is.writes_tcp, kWritable),
          .doorbell = doorbell,
          .is_kernel_due = (is.reads_tcp && (query.events & kReadable) != 0) ||
                           (is.writes_tcp && wants_output && !is.is_writable),
          .rewards_spinning = bypass->has_link() && !is.is_closed};
}

void TcpSocket::on_doorbell(const sockets::Watcher& finder) {
  if (const std::scoped_lock lock(mutex_); bypassed() != nullptr) {
    BypassEnd& end = *bypassed()->end;
    if (Access(end)->has_link()) end.link()->answer_doorbell();
  }
  wake_all_but(&finder);
}

void TcpSocket::begin_wait(Wait& wait) {
  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  if (bypassed() == nullptr) return;
  BypassEnd& end = *bypassed()->end;
  const Access bypass(end);
  if (!bypass->has_link() || bypass->medium() != bypass::Medium::kSharedMemory) return;
  spin_account_.note_wait(bypass->bytes_sent(), bypass->bytes_received(),
                          end.link()->shares_processor(sched_getcpu()));
  wait.consult({shared_from_this(), &spin_account_});
}

WaitOptions TcpSocket::wait_options() {
  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  return options_;
}

Answer TcpSocket::shutdown(int how) {
  const Inside inside;
  std::unique_lock lock(mutex_);
  if (bypassed() == nullptr) {
    // A bypass takes an end of the input for the peer's.
    if (how == SHUT_RD || how == SHUT_RDWR) pin_ = pin_.value_or(reasons::kShutDown);
    if (const Answer answer = without_bypass()) return answer;
    return system_call(SYS_shutdown, number(), how);
  }
  if (how != SHUT_RD && how != SHUT_WR && how != SHUT_RDWR) return -EINVAL;
  {
    const Access bypass(*bypassed()->end);
    const bool is_connected = peer_address_of(number()).port() != 0;
    if (how != SHUT_WR) {
      bypass->shut_input();
      system_call(SYS_shutdown, number(), SHUT_RD);
    }
    if (how != SHUT_RD) bypass->shut_output();
    poll_until(4 * spin_time(), [&] {
      bypass->tend({});
      return !bypass->is_waiting_for_peer();
    });
    if (bypassed()->tender && bypass->is_waiting_for_peer()) bypassed()->tender->wake();
    how = is_connected ? 0 : -ENOTCONN;
  }
  lock.unlock();
  wake();
  return how;
}

Answer TcpSocket::set_option(int level, int name, const void* value, socklen_t length) {
  if (needs_kernel(level, name)) hand_to_kernel(reasons::kNeedsKernel);
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  const long result = system_call(SYS_setsockopt, number(), level, name, value, length);
  if (result != 0 || bypassed() == nullptr) return result;
  options_.note(level, name, {static_cast<const std::byte*>(value), value ? length : 0});
  if (level == SOL_SOCKET && name == SO_LINGER) {
    const Access bypass(*bypassed()->end);
    bypassed()->end->tcp().on_linger_changed();
  }
  return 0;
}

Answer TcpSocket::get_option(int level, int name, void* value, socklen_t* length) {
  if (side_ != Side::kBoth || level != SOL_SOCKET || (name != SO_LINGER && name != SO_ERROR)) {
    return kAskKernel;
  }
  use();
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (bypassed() == nullptr) return kAskKernel;
  const Access bypass(*bypassed()->end);
  if (name == SO_ERROR) bypass->poll({.has_tcp_news = true});
  const long result = system_call(SYS_getsockopt, number(), level, name, value, length);
  on_kernel_event();
  if (result == 0 && name == SO_LINGER) {
    const ::linger own = bypassed()->end->tcp().linger();
    if (*length != 0) std::memcpy(value, &own, *length);
  }
  return result;
}

Answer TcpSocket::ioctl(unsigned long request, void* argument) {
  if ((request != FIONREAD && request != SIOCATMARK) || argument == nullptr) return kAskKernel;
  use();
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (bypassed() == nullptr) return kAskKernel;
  const Access bypass(*bypassed()->end);
  const std::size_t unread = bypass->unread();
  // Urgent data goes by TCP, behind all that the ring has.
  if (request == SIOCATMARK && bypass->unread_in_ring() == 0) return kAskKernel;
  *static_cast<int*>(argument) = request == FIONREAD ? static_cast<int>(unread) : 0;
  return 0;
}

Answer TcpSocket::set_flags(int flags) {
  if ((flags & O_ASYNC) != 0) hand_to_kernel(reasons::kNeedsKernel);
  use();
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  const long result = system_call(SYS_fcntl, number(), F_SETFL, flags);
  if (result == 0) options_.is_nonblocking = (flags & O_NONBLOCK) != 0;
  return result;
}

}  // namespace weir::posix
