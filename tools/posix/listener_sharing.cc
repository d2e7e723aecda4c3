// What the processes that share a listener do for each other.
//
// A process joins by sending the doorkeeper one end of a new pair, its line. It then sends the
// number of its side port, or zero to be passed over. The line's hang-up tells each of the other's
// death.
#include <algorithm>

#include "core/settings/log.h"
#include "tools/posix/answer.h"
#include "tools/posix/libc.h"
#include "tools/posix/listener.h"
#include "tools/posix/process.h"
#include "tools/posix/relay.h"

namespace weir::posix {
namespace {

constexpr Duration kFirstRetryDelay = std::chrono::milliseconds(1);
constexpr Duration kLastRetryDelay = std::chrono::seconds(1);

// How long a closed side port still takes the clients that were referred to it.
constexpr Duration kSidePortAfterlife = std::chrono::seconds(1);

constexpr std::byte kTag{};

void send_number(int line, std::uint16_t number) {
  libc::sendto(line, &number, sizeof number, MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
}

// Calls `take` with each number that has come. False if the other process is gone.
template <typename Take>
bool receive_numbers(int line, Take take) {
  for (std::uint16_t number = 0;; take(number)) {
    const ssize_t count =
        from_libc(libc::recvfrom(line, &number, sizeof number, MSG_DONTWAIT, nullptr, nullptr));
    if (count != sizeof number) return count == -EAGAIN;
  }
}

}  // namespace

void Listener::share() {
  const std::scoped_lock lock(mutex_);
  if (hall_ || is_tcp_only_) return;
  std::tie(hall_, office_) = make_pair(SOCK_SEQPACKET, InChild::kKept);
  if (!hall_ || !wants_door_) return;
  enlist();
  watch(*hall_);
  watch(*office_);
}

void Listener::lend() {
  const std::scoped_lock lock(mutex_);
  if (wants_door_ || !hall_) return yield_door();
  // A message with no line asks the doorkeeper to do so.
  libc::sendto(*hall_, &kTag, 1, MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
}

void Listener::yield_door() {
  if (is_present_ || !members_.empty() || is_tcp_only_) return;
  settings::log("{} goes to another program", terms_.address);
  wants_door_ = false;
  close_ports();
  publish("it was given to another program");
}

std::shared_ptr<Listener> Listener::make_heir(File& socket) {
  if (!hall_) return nullptr;
  auto heir = std::make_shared<Listener>(terms_, socket);
  heir->hall_ = std::move(hall_);
  heir->office_ = std::move(office_);
  return heir;
}

std::optional<Time> Listener::step() {
  const std::scoped_lock lock(mutex_);
  const Time next = is_finished_ ? kNever : tend();
  if (is_finished_) return std::nullopt;
  return next;
}

void Listener::enlist() {
  const bool was_enlisted = is_enlisted_;
  is_enlisted_ = Process::get().service().add(shared_from_this());
  if (was_enlisted || !hall_) return;
  watch(*hall_);
  watch(*office_);
}

Time Listener::tend() {
  if (socket_ == nullptr && (events_of(*office_, 0) & POLLHUP) != 0) {
    finish();  // No process has the socket any more.
    return kNever;
  }
  Time next = kNever;
  if (wants_door_ && !door_) next = seek_door();
  if (!office_) return next;

  if (door_) tend_members();
  if (line_) tell_doorkeeper();
  next = std::min(next, spill());
  if (hall_ && (events_of(*hall_, POLLIN) & POLLIN) != 0) {
    hall_may_have_arrival_ = true;
    socket_->wake();
  }
  if (socket_ != nullptr || door_) return next;
  if (now() >= closed_at_ + kSidePortAfterlife) finish();
  return std::min(next, closed_at_ + kSidePortAfterlife);
}

// Until a doorkeeper has answered, there may be none.
Time Listener::seek_door() {
  if (line_ && !receive_numbers(*line_, [this](std::uint16_t) { is_member_ = true; })) {
    hang_up(line_);
    is_member_ = false;
    retry_delay_ = next_try_ = {};
  }
  if (is_member_) return kNever;
  if (now() < next_try_) return next_try_;

  const Status status = take_door();
  if (status || status.error().code() != std::errc::address_in_use) {
    if (status) hang_up(line_);
    if (status) return kNever;
    // Without the right to a low port, a process can still be referred to.
    if (!hall_) {
      give_up(status.error());
      return kNever;
    }
  }
  if (hall_ && !line_) {
    auto [near, far] = make_pair(SOCK_SEQPACKET);
    if (near && send_descriptor(*hall_, {&kTag, 1}, *far) > 0) {
      line_ = std::move(near);
      told_port_ = 0;
      watch(*line_);
    }
  }
  retry_delay_ = std::clamp(retry_delay_ * 2, kFirstRetryDelay, kLastRetryDelay);
  return next_try_ = now() + retry_delay_;
}

void Listener::tend_members() {
  std::byte tag{};
  bool is_lent = false;
  for (OwnDescriptor line; receive_descriptor(*office_, {&tag, 1}, 0, line) > 0;) {
    is_lent |= !line;
    if (!line) continue;
    send_number(*line, 0);
    watch(*line);
    members_.push_back({std::move(line)});
  }
  std::vector<std::uint16_t> ports;
  for (Member& member : members_) {
    if (!receive_numbers(*member.line, [&](std::uint16_t port) { member.port = port; })) {
      hang_up(member.line);
    } else if (member.port != 0) {
      ports.push_back(member.port);
    }
  }
  std::erase_if(members_, [](const Member& member) { return !member.line; });
  if (is_present_) ports.push_back(door_->local_address().port());
  if (is_lent) yield_door();
}

void Listener::tell_doorkeeper() {
  if (is_present_ && !side_port_) {
    Result<Port> port = open_port(terms_.address.with_port(0));
    if (!port) return;
    side_port_ = std::move(*port);
    settings::log("{} is shared, and this process takes its clients on RDMA port {}",
                  terms_.address, side_port_->local_address().port());
    publish(nullptr);
  }
  const std::uint16_t port = is_present_ ? side_port_->local_address().port() : 0;
  if (port != std::exchange(told_port_, port)) send_number(*line_, port);
}

Time Listener::spill() {
  if (socket_ != nullptr && door_ && members_.empty()) return kNever;  // Nobody else accepts.
  while (fetch()) {
    if (is_present_ && now() < fetched_at_ + kTimeToAccept) return fetched_at_ + kTimeToAccept;
    if (is_present_.exchange(false)) wake();  // Have the doorkeeper pass this process over.
    if ((events_of(*office_, POLLOUT) & POLLOUT) == 0) break;

    const Arrival arrival = take_fetched();
    const Relay::Made made = Relay::make(arrival.connection, arrival.ends, [] {});
    if (!made.relay) {
      arrival.connection->abort();
      continue;
    }
    settings::log("{} is relayed to whichever process accepts it", arrival.ends.peer);
    made.relay->start(-1, true);  // Until it is accepted, an end is a reset.
    send_descriptor(*office_, {&kTag, 1}, *made.program_end);
  }
  return kNever;
}

void Listener::hang_up(OwnDescriptor& line) {
  if (line) unwatch(*line);
  line = {};
}

}  // namespace weir::posix
