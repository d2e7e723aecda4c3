// The relay keeps no bytes of its own. It peeks at one side, gives the other what that will take,
// and only then reads as much.
//
// It also leaves the last byte that it has dealt with unread in the pair. A Unix socket that is
// closed with unread bytes resets its peer, so if the owner dies, the kernel itself tells the other
// processes ECONNRESET, and they do not take a cut stream for a whole one.
#include "tools/posix/relay.h"

#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "tools/posix/answer.h"
#include "tools/posix/libc.h"
#include "tools/posix/link.h"
#include "tools/posix/process.h"
#include "tools/posix/socket_options.h"

namespace weir::posix {
namespace {

constexpr int kAnswerTimeoutMs = 1000;  // The owner may be stopped.
constexpr int kRoundsPerStep = 16;      // So that one busy relay starves no other.

// The abstract name of the relay's end, from which any process learns what the pair stands for.
struct Name {
  static constexpr std::array<char, 14> kTag{"\0weir/relay/2"};

  sa_family_t family = AF_UNIX;
  std::array<char, 14> tag = kTag;
  std::uint64_t cookie = 0;  // The socket's, which makes the name unique.
  sockaddr_in6 local{};
  sockaddr_in6 peer{};
};
static_assert(sizeof(Name) <= sizeof(sockaddr_un) &&
              std::has_unique_object_representations_v<Name>);

bool give_name(int fd, const Ends& ends) {
  Name name;
  socklen_t length = sizeof name.cookie;
  libc::getsockopt(fd, SOL_SOCKET, SO_COOKIE, &name.cookie, &length);
  std::memcpy(&name.local, ends.local.as_sockaddr(), ends.local.sockaddr_length());
  std::memcpy(&name.peer, ends.peer.as_sockaddr(), ends.peer.sockaddr_length());
  return libc::bind(fd, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

// Only the service thread uses it.
std::array<std::byte, std::size_t{64} * 1024> buffer;

// A request is followed by a byte for the relay to keep. If the request itself were kept, so would
// its descriptor be, and sendfile() and splice() add their bytes to the last message in the pair.
constexpr std::size_t kRequestBytes = 2;

// Peeks into `buffer` at what follows the kept byte.
long peek_at_pair(int fd, std::size_t bytes, OwnDescriptor& requester) {
  const int offset = 1;
  libc::setsockopt(fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset);
  return receive_descriptor(fd, std::span(buffer).first(bytes), MSG_PEEK, requester);
}

// Of so many bytes that came with a descriptor, the longest run at their start that brings none.
std::size_t bytes_before_request(int fd, std::size_t bytes) {
  std::size_t plain = 0;
  while (plain + 1 < bytes) {
    const std::size_t middle = (plain + bytes) / 2;
    OwnDescriptor requester;
    const bool is_plain = peek_at_pair(fd, middle, requester) >= 0 && !requester;
    (is_plain ? plain : bytes) = middle;
  }
  return plain;
}

}  // namespace

Relay::Made Relay::make(std::shared_ptr<sockets::Connection> connection, const Ends& ends,
                        std::function<void()> on_use) {
  auto [program_end, end] = make_pair(SOCK_STREAM);
  if (!end || !give_name(*end, ends) || libc::write(*program_end, "", 1) != 1) return {};
  const int fd = *end;
  auto relay =
      std::make_shared<Relay>(std::move(connection), ends, std::move(end), std::move(on_use));
  if (!Process::get().service().add(relay)) return {};
  relay->watch(fd);
  return {std::move(relay), std::move(program_end)};
}

std::optional<Ends> Relay::ends_of(int fd) {
  Name name;
  socklen_t length = sizeof name;
  if (libc::getpeername(fd, reinterpret_cast<sockaddr*>(&name), &length) != 0 ||
      length != sizeof name || name.family != AF_UNIX || name.tag != Name::kTag) {
    return std::nullopt;
  }
  const auto address = [](const sockaddr_in6& raw) {
    return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&raw), sizeof raw);
  };
  const Result<Address> local = address(name.local);
  const Result<Address> peer = address(name.peer);
  if (!local || !peer) return std::nullopt;
  return Ends{*local, *peer};
}

// If it cannot be sent, the pair has been filled or shut, so the relay has noticed it.
void Relay::request(int fd, Request request) {
  const OwnDescriptor answer(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  const std::array<Request, kRequestBytes> message{request, request};
  if (!answer || send_descriptor(fd, std::as_bytes(std::span(message)), *answer) < 0) return;
  std::array<pollfd, 2> either{{{*answer, POLLIN, 0}, {fd, 0, 0}}};
  while (libc::poll(either.data(), either.size(), kAnswerTimeoutMs) < 0 && errno == EINTR) {
  }
}

Relay::Relay(std::shared_ptr<sockets::Connection> connection, const Ends& ends, OwnDescriptor end,
             std::function<void()> on_use)
    : connection_(std::move(connection)),
      ends_(ends),
      on_use_(std::move(on_use)),
      end_(std::move(end)) {}

void Relay::start(int descriptor, bool resets_on_close) {
  descriptor_ = descriptor;
  resets_on_close_ = resets_on_close;
  is_started_ = true;
  wake();
}

std::optional<Time> Relay::step() {
  const bool is_shut = (events_of(*end_, POLLRDHUP) & POLLRDHUP) != 0;
  if (!is_started_) {
    int bytes = 0;
    libc::ioctl(*end_, FIONREAD, &bytes);
    if (bytes > 1 || is_shut) on_use_();
    if (!is_started_) return kNever;
  }
  if (!has_begun_) begin();

  carry_output();
  carry_input();
  for (const OwnDescriptor& requester : requesters_) eventfd_write(*requester, 1);
  requesters_.clear();

  if (!hung_up_at_ && (events_of(*end_, 0) & POLLHUP) != 0) hung_up_at_ = now();
  const bool has_failed =
      input_ == Flow::kFailed || (input_ == Flow::kEnded && !connection_->status());
  const bool is_done = hung_up_at_ && (output_ != Flow::kOpen || resets_on_close_);
  if (!has_failed && !is_done) return kNever;
  finish();
  return std::nullopt;
}

Duration Relay::exit_patience(Time start) const {
  constexpr Duration kTimeToDrain = std::chrono::seconds(10);
  if (hung_up_at_) return std::max(*hung_up_at_, start) - start + kTimeToDrain;
  if (is_used_ && is_exit_limited_) return kTimeToDrain;
  return is_used_ ? kForever : kTimeToClaim;
}

void Relay::begin() {
  has_begun_ = true;
  entry_.publish({.descriptor = descriptor_,
                  .path = status::Path::kRelayed,
                  .local = ends_.local,
                  .peer = ends_.peer,
                  .reason = "it is shared with another process, or with stdio"});
  connection_->report_to(entry_.gauges());
  connection_->add_watcher(*this);
}

void Relay::carry_output() {
  for (int round = 0; output_ == Flow::kOpen; ++round) {
    if (round == kRoundsPerStep) return wake();
    OwnDescriptor requester;
    const long count = peek_at_pair(*end_, buffer.size(), requester);
    if (count == -EAGAIN) return;
    if (count == -ECONNRESET) {
      lost_input_ = true;
      continue;
    }
    if (count <= 0) {
      output_ = count == 0 ? Flow::kEnded : Flow::kFailed;
      // A close is for finish() to judge: it may be a reset.
      const bool is_closed = (events_of(*end_, 0) & POLLHUP) != 0;
      if (count == 0 && !is_closed) static_cast<void>(connection_->shutdown(Shutdown::kSend));
      if (count < 0) input_ = Flow::kFailed;
      return;
    }
    is_used_ = true;

    const auto bytes = static_cast<std::size_t>(count);
    const ConstBytes data(buffer.data(), requester ? bytes_before_request(*end_, bytes) : bytes);
    const Result<std::size_t> sent = data.empty() ? 0 : connection_->send(data);
    if (!sent && sent.error().code() != std::errc::operation_would_block) {
      output_ = Flow::kFailed;
      libc::shutdown(*end_, SHUT_RD);
      return;
    }
    if (!sent || *sent < data.size()) {
      take_from_pair(sent ? *sent : 0);
      if (!connection_->readiness(true).writable) return;
      continue;
    }
    const std::size_t taken = data.size() + (requester ? kRequestBytes : 0);
    if (requester) {
      const auto request = static_cast<Request>(buffer[data.size()]);
      if (request != Request::kClaim) resets_on_close_ = request == Request::kResetOnClose;
      requesters_.push_back(std::move(requester));
    }
    take_from_pair(taken);
  }
}

void Relay::carry_input() {
  for (int round = 0; input_ == Flow::kOpen; ++round) {
    if (round == kRoundsPerStep) return wake();
    const Bytes room(buffer);
    const Result<std::size_t> count = connection_->peek({&room, 1});
    if (!count && count.error().code() == std::errc::operation_would_block) {
      if (!connection_->readiness(true).readable) return;
      continue;
    }
    if (!count || *count == 0) {
      input_ = count ? Flow::kEnded : Flow::kFailed;
      if (count) libc::shutdown(*end_, SHUT_WR);
      return;
    }
    const ssize_t given =
        libc::sendto(*end_, buffer.data(), *count, MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
    if (given <= 0) return;
    static_cast<void>(discard(*connection_, static_cast<std::size_t>(given)));
  }
}

void Relay::take_from_pair(std::size_t bytes) {
  while (bytes != 0) {
    const ssize_t count = libc::recvfrom(*end_, buffer.data(), std::min(bytes, buffer.size()),
                                         MSG_DONTWAIT, nullptr, nullptr);
    if (count <= 0) return;
    bytes -= static_cast<std::size_t>(count);
  }
}

void Relay::finish() {
  lost_input_ |= int_option(*end_, SOL_SOCKET, SO_ERROR) == ECONNRESET;
  if (input_ == Flow::kEnded) {
    // The stream was whole, so its reader must get no reset.
    libc::shutdown(*end_, SHUT_RD);
    while (libc::read(*end_, buffer.data(), buffer.size()) > 0) {
    }
  }
  connection_->remove_watcher(*this);
  connection_->report_to(nullptr);
  if (resets_on_close_ || lost_input_ || input_ == Flow::kFailed) {
    connection_->abort();
  } else {
    connection_->close();
  }
  entry_.withdraw();
  unwatch(*end_);
  end_ = {};
}

}  // namespace weir::posix
