// A socket's readiness, its end, and its passage to other processes.
#include "tools/posix/socket.h"

#include <fcntl.h>

#include "core/settings/log.h"
#include "core/socket/blocking.h"
#include "tools/posix/libc.h"
#include "tools/posix/process.h"
#include "tools/posix/signals.h"
#include "tools/posix/table.h"

namespace weir::posix {
namespace {

int first_number(File& file) {
  int number = -1;
  table::with_numbers(file, [&](const std::vector<int>& numbers) {
    if (!numbers.empty()) number = numbers.front();
  });
  return number;
}

// Puts `replacement` under each of `numbers`, with the flags that they have.
void replace_file(const std::vector<int>& numbers, int replacement) {
  if (numbers.empty()) return;
  f_owner_ex owner{};
  libc::fcntl(numbers.front(), F_GETOWN_EX, &owner);
  if (owner.pid != 0) libc::fcntl(replacement, F_SETOWN_EX, &owner);
  libc::fcntl(replacement, F_SETFL, libc::fcntl(numbers.front(), F_GETFL));
  for (const int number : numbers) {
    libc::dup3(replacement, number, libc::fcntl(number, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0);
  }
}

}  // namespace

Socket::Socket(int family, Paths paths, bool is_nonblocking)
    : File(kKind), family_(family), paths_(paths), is_nonblocking_(is_nonblocking) {
  settings_.options = settings::current().sizes;
  settings_.fabric = settings::current().fabric;
  if (paths == Paths::kRdmaOnly) settings_.iomap_slots = settings::current().iomap_slots;
}

std::shared_ptr<Socket> Socket::adopt(int fd) {
  const std::optional<Ends> ends = Relay::ends_of(fd);
  if (!ends) return adopt_listener(fd);
  auto socket =
      std::make_shared<Socket>(ends->local.as_sockaddr()->sa_family, Paths::kEither, false);
  socket->ends_ = *ends;
  socket->stage_ = Stage::kRelayed;
  socket->has_work_on_use_ = true;
  return socket;
}

Side Socket::side() const {
  switch (stage_) {
    case Stage::kDialing:
    case Stage::kLinked:
      return Side::kWeir;
    case Stage::kListening:
      return paths_ == Paths::kEither ? Side::kBoth : Side::kWeir;
    case Stage::kClosed:
      return Side::kClosed;
    default:
      return Side::kKernel;
  }
}

void Socket::use() {
  if (!has_work_on_use_.load(std::memory_order_relaxed)) return;
  const Inside inside;
  const std::scoped_lock lock(mutex_);
  if (stage_ == Stage::kTcp) return confirm_fallback();
  if (!has_work_on_use_.exchange(false)) return;
  if (stage_ == Stage::kListening) listener_->use();
  if (stage_ != Stage::kRelayed) return;
  tell_relay(Relay::Request::kClaim);
  publish(status::State::kConnected, status::Path::kRelayed, "another process owns it");
}

View Socket::look(Look how) {
  const std::scoped_lock lock(mutex_);
  return look_locked(how);
}

View Socket::look_locked(Look how) {
  if (stage_ == Stage::kDialing) advance_dial();
  if (link_) return link_->look(how, options_.low_water);
  if (!listener_) return {};
  const Inside inside;
  const std::uint32_t edge = changes_.count();
  const bool has_arrival = listener_->has_arrival();
  if (has_arrival) listener_->use();
  return {.events = has_arrival ? POLLIN | POLLRDNORM : 0U, .input_edge = edge};
}

void Socket::begin_wait(Patience& patience) {
  if (!uses_shared_memory()) return;
  const BrieflyInside inside;
  const std::scoped_lock lock(mutex_);
  if (link_ && link_->connection()) patience.consult(link_->connection());
}

void Socket::wake() {
  changes_.add();
  File::wake();
}

void Socket::close() {
  const std::scoped_lock lock(mutex_);
  end_link(true);
  enter(Stage::kClosed);
  lane = nullptr;
}

bool Socket::close_for_exit() {
  const std::scoped_lock lock(mutex_);
  if (stage_ == Stage::kTcp || stage_ == Stage::kFresh) return false;
  if (stage_ == Stage::kRelayed && !relay_) return true;
  // A thread that waits in the kernel keeps the pair open, so its hang-up may never come.
  if (relay_ && stage_ == Stage::kRelayed && has_other_threads()) relay_->limit_exit_patience();
  const bool has_relay = relay_ != nullptr;
  end_link(false);
  enter(Stage::kClosed);
  return has_relay;
}

bool Socket::owns_connection() {
  const std::scoped_lock lock(mutex_);
  return paths_ == Paths::kEither && (dial_ || relay_ || (link_ && !link_->is_over()));
}

bool Socket::suspend() {
  const std::scoped_lock lock(mutex_);
  if (listener_) listener_->suspend();
  if (relay_ || (!dial_ && (!link_ || !link_->connection()))) return relay_ != nullptr;
  if (link_) link_->connection()->abort();
  end_link(false);
  fail_connect(ECONNRESET);
  return true;
}

void Socket::resume() {
  const std::scoped_lock lock(mutex_);
  if (link_ && relay_) start_relay();  // Which reports the reset to all.
  if (listener_) listener_->resume();
}

void Socket::share(bool by_fork) {
  if (paths_ != Paths::kEither) return;
  std::unique_lock lock(mutex_);
  for (;;) {  // Only a connection that has been made can be shared.
    const std::uint32_t seen = changes_.count();
    if (stage_ == Stage::kDialing) advance_dial();
    if (stage_ != Stage::kDialing) break;
    const Time deadline = dial_->deadline;
    lock.unlock();
    changes_.sleep(seen, deadline);
    lock.lock();
  }
  if (listener_) by_fork ? listener_->share() : listener_->lend();
  has_work_on_use_ = has_work_on_use_ || listener_;
  make_relay();
}

void Socket::hand_to_kernel() {
  {
    const std::scoped_lock lock(mutex_);
    needs_kernel_ = true;
    if (make_relay()) start_relay();
  }
  if (stage_ == Stage::kRelayed) use();
}

std::shared_ptr<File> Socket::make_heir() {
  auto heir = std::make_shared<Socket>(family_, paths_, is_nonblocking_);
  heir->options_ = options_;
  heir->settings_ = settings_;
  heir->ends_ = ends_;
  if (stage_ == Stage::kFresh) return heir;

  heir->has_work_on_use_ = relay_ || listener_ || has_work_on_use_;
  if (relay_ || stage_ == Stage::kRelayed) {
    heir->stage_ = Stage::kRelayed;
    return heir;
  }
  heir->stage_ = Stage::kListening;
  if (listener_) heir->listener_ = listener_->make_heir(*heir);
  return heir->listener_ ? heir : nullptr;
}

void Socket::enter(Stage stage) {
  stage_ = stage;
  wake();
}

void Socket::publish(status::State state, status::Path path, const char* reason) {
  entry_.publish({first_number(*this), state, path, ends_.local, ends_.peer, reason});
}

void Socket::establish(std::shared_ptr<sockets::Connection> connection) {
  publish(status::State::kConnected, path_of(*connection));
  connection->report_to(entry_.gauges());
  if (options_.keep_alive != kForever) connection->keep_alive(options_.keep_alive);
  link_.emplace(std::move(connection));
  update_lane();
  enter(Stage::kLinked);
  if (needs_kernel_ && make_relay()) start_relay();
}

void Socket::update_lane() {
  if (!link_ || !link_->connection()) return;
  options_.low_water == 1 ? lane->open(*link_->connection(), is_nonblocking_) : lane->close();
}

void Socket::let_go(sockets::Connection& connection) {
  lane->close();
  connection.remove_watcher(*this);
  connection.report_to(nullptr);
}

void Socket::end_link(bool may_linger) {
  if (link_ && relay_) start_relay();  // It ends the connection when the last copy is closed.
  if (listener_) stop_listening();
  if (dial_) {
    let_go(*dial_->connection);
    dial_->connection->abort();
  }
  if (link_ && link_->connection()) {
    sockets::Connection& connection = *link_->connection();
    let_go(connection);
    if (may_linger && options_.linger > Duration::zero()) {
      connection.patience().nonblocking = false;
      connection.patience().send = *options_.linger;
      static_cast<void>(sockets::blocking::drain(connection));
    }
    resets_on_close() ? connection.abort() : connection.close();
  }
  dial_.reset();
  link_.reset();
  relay_.reset();
  entry_.withdraw();
}

bool Socket::make_relay() {
  if (paths_ != Paths::kEither || !link_ || !link_->connection()) return false;
  if (relay_) return true;
  Relay::Made made = Relay::make(link_->connection(), ends_, [weak = std::weak_ptr(self())] {
    if (const std::shared_ptr<Socket> socket = weak.lock()) socket->hand_to_kernel();
  });
  if (!made.relay) {
    settings::log("the connection with {} cannot be shared: raise 'ulimit -n' or 'ulimit -u'",
                  ends_.peer);
    return false;
  }
  relay_ = std::move(made.relay);
  options_.apply_waiting_to(*made.program_end);
  table::with_numbers(
      *this, [&](const std::vector<int>& numbers) { replace_file(numbers, *made.program_end); });
  return true;
}

void Socket::start_relay() {
  let_go(*link_->connection());
  entry_.withdraw();
  link_.reset();
  relay_->start(first_number(*this), resets_on_close());
  enter(Stage::kRelayed);
}

// It lets go of the mutex meanwhile, as the relay may be this process's own.
void Socket::tell_relay(Relay::Request request) {
  const int number = first_number(*this);
  mutex_.unlock();
  Relay::request(number, request);
  mutex_.lock();
}

}  // namespace weir::posix
