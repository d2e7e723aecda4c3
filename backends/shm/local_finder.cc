#include "backends/shm/local_finder.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <list>
#include <string>
#include <string_view>
#include <utility>

#include "backends/linux/tcp_diag.h"
#include "backends/shm/arena.h"
#include "backends/shm/rendezvous.h"
#include "core/bypass/errors.h"
#include "core/bypass/local_link.h"

namespace weir::shm {
namespace {

using namespace std::chrono_literals;
using bypass::Terms;
using protocol::Cursors;
using transport::Duration;
using transport::Time;

constexpr std::size_t kRingBytes = std::size_t{1} << 20;
constexpr std::size_t kLeastRingBytes = 4096;
constexpr std::size_t kRegionOffset = std::size_t{64} << 10;  // On a page of its own everywhere.
constexpr std::size_t kMostCallers = 4;
constexpr int kAcceptsPerStep = 16;
constexpr Duration kFirstPause = 250us;
constexpr Duration kLastPause = 128ms;

constexpr Error kOtherUser{
    std::errc::permission_denied,
    "the process that answered is not the user of the other TCP end; find it with 'ss -xap'"};
constexpr Error kNameIsTaken{std::errc::address_in_use,
                             "another process has the bypass's name; find it with 'ss -xap'"};

// The private data of each end's Hello.
struct Offer {
  static constexpr std::uint64_t kVersion = 1;

  std::uint64_t version;
  std::uint64_t inode;  // Of its sender's TCP socket, as a later one may have its addresses.
  std::uint64_t receive_bytes;  // Options::kAutomatic, or what the program chose.
};

std::string name_for(std::uint64_t inode) { return "weir/bypass/" + std::to_string(inode); }

// In a user namespace, all users that it does not map look like this one.
bool is_ambiguous(uid_t user) {
  constexpr uid_t kOverflow = 65534;
  if (user != kOverflow) return false;
  std::array<char, 64> map{};
  const int file = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
  const bool was_read = file >= 0 && read(file, map.data(), map.size() - 1) > 0;
  if (file >= 0) close(file);
  return !was_read || std::string_view(map.data()).find(" 4294967295") == std::string_view::npos;
}

Result<os::TcpSocket> other_end(const Terms& terms) {
  const Result<std::optional<os::TcpSocket>> found = os::find_tcp_socket(terms.peer, terms.local);
  if (!found) return found.error();
  // Any user can bind another host's address and dial from it, but cannot get a connection so.
  constexpr std::array kConnected{TCP_ESTABLISHED, TCP_FIN_WAIT1, TCP_FIN_WAIT2, TCP_CLOSE_WAIT};
  if (!*found || std::ranges::count(kConnected, (*found)->state) == 0) {
    return bypass::kPeerIsElsewhere;
  }
  return **found;
}

bool is_user_of(const Socket& socket, const os::TcpSocket& end) {
  const std::optional<uid_t> user = socket.peer_user();
  return end.inode != 0 && user && (*user == 0 || (*user == end.owner && !is_ambiguous(*user)));
}

class Peer final : public bypass::Neighbour {
 public:
  Peer(Socket socket, Arena own, Arena peers)
      : socket_(std::move(socket)), own_(std::move(own)), peers_(std::move(peers)) {
    socket_.keep_in_children();
  }
  ~Peer() override {
    if (getpid() != owner_) socket_.let_go();
  }

  std::span<std::byte> own_region() const override { return region_of(own_); }
  std::span<std::byte> peer_region() const override { return region_of(peers_); }
  transport::Channel doorbell() const override { return socket_.number(); }
  void ring() override { static_cast<void>(socket_.ring()); }

  Answer answer() override {
    const Socket::Received received = socket_.receive();
    if (std::holds_alternative<Socket::Nothing>(received)) return Answer::kSilent;
    return std::holds_alternative<Socket::End>(received) ? Answer::kHungUp : Answer::kRang;
  }

  Result<std::span<std::byte>> map(transport::RemoteAddress, std::size_t) override {
    return transport::kUnsupported;
  }
  Status back(std::span<std::byte> bytes) override { return back_pages(bytes); }
  void discard(std::span<std::byte> bytes) override { os::discard_pages(bytes); }

  static std::span<std::byte> region_of(const Arena& arena) {
    return *arena.at(kRegionOffset, Cursors::kRegionBytes);
  }

 private:
  const pid_t owner_ = getpid();
  Socket socket_;
  Arena own_;
  Arena peers_;
};

}  // namespace

// The exchange of two Hellos with a process that has proved itself.
class LocalFinder::Meeting {
 public:
  Meeting(LocalFinder& finder, const Terms& terms, Socket socket, std::uint64_t peer_inode)
      : finder_(finder), terms_(terms), socket_(std::move(socket)), peer_inode_(peer_inode) {}

  [[nodiscard]] transport::Channel channel() const { return socket_.number(); }

  Status greet(Hello::Kind kind) {
    const Result<Descriptor> file = Arena::make_file(finder_.descriptors_);
    Result<Arena> arena = file ? map(*file) : file.error();
    if (!arena) return arena.error();
    own_.emplace(std::move(*arena));
    const Offer offer{Offer::kVersion, terms_.inode, terms_.sizes.receive_buffer_bytes};
    return socket_.send(Hello(kind, std::as_bytes(std::span(&offer, 1))), *file);
  }

  // It greets a peer that has not been greeted.
  std::optional<bypass::Search::Outcome> hear() {
    const Socket::Received received = socket_.receive();
    if (std::holds_alternative<Socket::Nothing>(received)) return std::nullopt;
    const auto* const message = std::get_if<Socket::Message>(&received);
    if (message == nullptr || !message->arena) return bypass::kNoWeirAtPeer;
    Offer offer{};
    std::memcpy(&offer, message->hello.private_data.data(), sizeof offer);
    if (offer.version != Offer::kVersion || offer.inode != peer_inode_) {
      return bypass::kNoWeirAtPeer;
    }
    Result<Arena> peers = map(message->arena);
    if (!peers) return peers.error();
    if (const Status greeted = own_ ? Status{} : greet(Hello::Kind::kAccept); !greeted) {
      return greeted.error();
    }
    return bypass::Search::Outcome(std::make_unique<bypass::LocalLink>(
        std::make_unique<Peer>(std::move(socket_), std::move(*own_), std::move(*peers)),
        capacity(offer), protocol::RingBudget{finder_.ring_bytes_, finder_.most_ring_bytes_}));
  }

 private:
  Result<Arena> map(const Descriptor& file) {
    Result<Arena> arena = Arena::map(finder_.descriptors_, file, Arena::InChild::kKept);
    if (!arena) return arena;
    const Status backed = back_pages(Peer::region_of(*arena).first(Cursors::kBytes));
    return backed ? std::move(arena) : backed.error();
  }

  // A program that has chosen a buffer's size counts on little more being on its way.
  [[nodiscard]] std::size_t capacity(const Offer& offer) const {
    const std::size_t chosen = std::max<std::size_t>(
        terms_.sizes.send_buffer_bytes, std::min(offer.receive_bytes, Cursors::kRingBytes));
    static_assert(Options::kAutomatic == 0);
    return chosen == 0 ? kRingBytes : std::clamp(chosen, kLeastRingBytes, Cursors::kRingBytes);
  }

  LocalFinder& finder_;
  const Terms& terms_;
  Socket socket_;
  const std::uint64_t peer_inode_;
  std::optional<Arena> own_;
};

class LocalFinder::Listening final : public bypass::Search {
 public:
  Listening(LocalFinder& finder, const Terms& terms, Socket socket)
      : finder_(finder), terms_(terms), socket_(std::move(socket)) {}

  // Each Socket takes care of what its caller left in it.
  ~Listening() override {
    socket_.hang_up();
    while (socket_.accept()) {
    }
  }

  std::optional<Outcome> step(Time /*now*/) override {
    for (int accepted = 0; accepted < kAcceptsPerStep; ++accepted) {
      Result<Socket> caller = socket_.accept();
      if (caller.error().code() == std::errc::too_many_files_open) return caller.error();
      if (!caller) break;
      const Result<os::TcpSocket> end = other_end(terms_);
      if (!end || !is_user_of(*caller, *end)) {
        obstacle_ = kOtherUser;
        continue;
      }
      if (callers_.size() == kMostCallers) callers_.pop_front();
      callers_.emplace_back(finder_, terms_, std::move(*caller), end->inode);
    }
    for (auto caller = callers_.begin(); caller != callers_.end();) {
      std::optional<Outcome> outcome = caller->hear();
      if (outcome && *outcome) return outcome;
      if (outcome) obstacle_ = outcome->error();
      caller = outcome ? callers_.erase(caller) : std::next(caller);
    }
    return std::nullopt;
  }

  void list_channels(std::vector<transport::Channel>& channels) const override {
    channels.push_back(socket_.number());
    for (const Meeting& caller : callers_) channels.push_back(caller.channel());
  }

  [[nodiscard]] Error obstacle() const override { return obstacle_; }

 private:
  LocalFinder& finder_;
  const Terms terms_;
  Socket socket_;
  std::list<Meeting> callers_;
  Error obstacle_ = bypass::kNoWeirAtPeer;
};

class LocalFinder::Dialling final : public bypass::Search {
 public:
  Dialling(LocalFinder& finder, const Terms& terms, const os::TcpSocket& end)
      : finder_(finder), terms_(terms), end_(end) {}

  std::optional<Outcome> step(Time now) override {
    if (meeting_) {
      std::optional<Outcome> outcome = meeting_->hear();
      return outcome || now < next_step_ ? std::move(outcome) : bypass::kNoWeirAtPeer;
    }
    if (now < next_step_) return std::nullopt;
    Result<Socket> socket = Socket::dial(finder_.descriptors_, name_for(end_.inode));
    if (socket.error().code() == std::errc::connection_refused) {
      if (pause_ > kLastPause) return bypass::kNoWeirAtPeer;
      next_step_ = now + std::exchange(pause_, 2 * pause_);
      return std::nullopt;
    }
    if (!socket) return socket.error();
    if (!is_user_of(*socket, end_)) return kOtherUser;
    next_step_ = now + terms_.timeout;
    meeting_.emplace(finder_, terms_, std::move(*socket), end_.inode);
    if (const Status greeted = meeting_->greet(Hello::Kind::kRequest); !greeted) {
      return greeted.error();
    }
    return std::nullopt;
  }

  void list_channels(std::vector<transport::Channel>& channels) const override {
    if (meeting_) channels.push_back(meeting_->channel());
  }

  [[nodiscard]] Time next_step() const override { return next_step_; }
  [[nodiscard]] Error obstacle() const override { return bypass::kNoWeirAtPeer; }

 private:
  LocalFinder& finder_;
  const Terms terms_;
  const os::TcpSocket end_;
  std::optional<Meeting> meeting_;
  Time next_step_{};
  Duration pause_ = kFirstPause;
};

LocalFinder::LocalFinder(Descriptors::Place place, std::size_t memory_bytes)
    : most_ring_bytes_(memory_bytes) {
  descriptors_.place_with(place);
}

Result<std::unique_ptr<bypass::Search>> LocalFinder::search(
    const Terms& terms, std::shared_ptr<sockets::Watcher> /*watcher*/) {
  using Found = Result<std::unique_ptr<bypass::Search>>;
  const Result<os::TcpSocket> end = other_end(terms);
  if (!end) return end.error();
  if (terms.role == bypass::Role::kAcceptor) {
    return Found(std::make_unique<Dialling>(*this, terms, *end));
  }
  Result<Socket> socket = Socket::listen(descriptors_, name_for(terms.inode));
  if (socket.error().code() == std::errc::address_in_use) return kNameIsTaken;
  if (!socket) return socket.error();
  return Found(std::make_unique<Listening>(*this, terms, std::move(*socket)));
}

}  // namespace weir::shm
