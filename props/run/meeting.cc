#include "props/run/meeting.h"

#include <chrono>
#include <string_view>
#include <utility>

namespace weir::props {
namespace {

constexpr std::uint16_t kFirstPort = 7000;

// A listener cannot be closed under a waiting accept(), so that gives up, long after any connect.
constexpr Duration kAcceptPatience = std::chrono::seconds(100);

constexpr Error kGaveUp{std::errc::operation_canceled, "the program gave up"};

bool names_the_memory_limit(Error error) {
  return error.code() == std::errc::not_enough_memory &&
         std::string_view(error.message()).find("locked-memory limit") != std::string_view::npos;
}

}  // namespace

Meeting::Meeting(Testbed& testbed, const Scenario& scenario, std::uint16_t number, Machine& client,
                 Machine& server)
    : testbed_(testbed),
      script_(scenario.connections[number]),
      client_(client),
      server_(server),
      address_(server.address.with_port(static_cast<std::uint16_t>(kFirstPort + number))),
      is_memory_short_(scenario.a.locked_memory_kib != 0 || scenario.b.locked_memory_kib != 0 ||
                       scenario.fatal.kind == Blow::kRefuseRegistration),
      judge_(testbed.monitor().findings(), fmt::format("port {}", address_.port())),
      connector_(testbed, client, script_.connector, scenario.seed + 2U * number),
      acceptor_(testbed, server, script_.acceptor, scenario.seed + 2U * number + 1) {}

void Meeting::start() {
  testbed_.spawn(server_, "server", [this] {
    if (script_.start_us != 0) {
      testbed_.simulation().sleep_for(std::chrono::microseconds(script_.start_us));
    }
    if (!script_.nobody_listens && server_.is_alive()) listen();
    if (client_.is_alive()) testbed_.spawn(client_, "client", [this] { connect(); });
    if (!script_.accept_late) accept();
  });
}

void Meeting::listen() {
  Result<Listener> listener = server_.stack.listen(address_, options_of(script_.acceptor));
  judge_.tell("listen returns: {}", listener.error().message());
  judge_.require(listener || is_troubled(), Invariant::kSocketSemantics,
                 "listen failed for no reason: {}", listener.error().message());
  if (listener) listener_ = std::move(*listener);
}

void Meeting::connect() {
  const Options options = options_of(script_.connector);
  is_connecting_ = true;
  Result<Socket> socket = script_.nonblocking_connect ? connect_without_blocking(options)
                                                      : client_.stack.connect(address_, options);
  is_connecting_ = false;
  has_connected_ = static_cast<bool>(socket);
  judge_.tell("connect returns: {}", socket.error().message());
  judge_.require(!socket || !script_.nobody_listens, Invariant::kSocketSemantics,
                 "connect succeeded, and nobody listens");
  judge_.reach_if(socket && script_.accept_late && &client_ == &server_, Rare::kSelfConnect);

  if (script_.accept_late && server_.is_alive()) {
    testbed_.spawn(server_, "server", [this] { accept(); });
  }
  if (!socket) return judge_refusal(socket.error());
  connector_.start(std::move(*socket));
}

Result<Socket> Meeting::connect_without_blocking(const Options& options) {
  Result<Socket> socket = client_.stack.start_connect(address_, options);
  if (!socket) return socket;
  PollEntry entry{.socket = &*socket, .wanted = {.writable = true}};
  const Result<std::size_t> ready = client_.stack.poll(
      {&entry, 1},
      script_.give_up_us == 0 ? kForever : std::chrono::microseconds(script_.give_up_us));
  if (script_.give_up_us != 0 && ready && *ready == 0) {
    judge_.reach_if(true, Rare::kConnectAbandoned);
    Monitor::abandon(client_.view, address_);
    socket->abort();
    return kGaveUp;
  }
  judge_.require(ready && entry.ready.writable, Invariant::kSocketSemantics,
                 "poll returned before the socket was writable");

  // A quick peer may already have reset a connection that was made.
  const Status status = socket->status();
  const std::errc cause = status.error().code();
  if (status || (cause == std::errc::connection_reset && !is_troubled())) return socket;
  std::byte byte{};
  judge_.require(
      is_troubled() || (entry.ready.failed && socket->send({&byte, 1}).error().code() == cause &&
                        socket->receive({&byte, 1}).error().code() == cause &&
                        socket->status().error().code() == cause),
      Invariant::kSocketSemantics, "poll or a later call lost the error of connect: {}",
      status.error().message());
  socket->abort();
  return status.error();
}

void Meeting::judge_refusal(Error error) {
  if (error.code() == kGaveUp.code()) return;
  const bool is_refused = error.code() == std::errc::connection_refused;
  judge_.reach_if(is_refused && script_.nobody_listens, Rare::kConnectRefused);
  judge_.require(is_troubled() || (is_refused && script_.nobody_listens) ||
                     (is_memory_short_ && (is_refused || names_the_memory_limit(error))),
                 Invariant::kSocketSemantics, "connect failed for no reason: {}", error.message());
}

void Meeting::accept() {
  if (!listener_.is_open()) return;
  listener_.set_accept_timeout(kAcceptPatience);
  const transport::Time start = testbed_.simulation().now();
  Result<Socket> socket = listener_.accept();
  const bool timed_out = testbed_.simulation().now() - start >= kAcceptPatience;
  judge_.tell("accept returns: {}", socket.error().message());
  if (names_the_memory_limit(socket.error())) {
    listener_.set_nonblocking(true);
    const std::errc next = listener_.accept().error().code();
    judge_.require(is_troubled() || next == std::errc::operation_would_block,
                   Invariant::kSocketSemantics, "one refused connection failed the listener");
  }
  listener_.close();

  judge_.require(!timed_out || server_.view.fate != Fate::kDeviceFailed, Invariant::kLiveness,
                 "accept slept through the failure of its device");
  judge_.require(is_troubled() || !timed_out || !has_connected_, Invariant::kLiveness,
                 "accept waited in vain for a connection that was made");
  judge_.require(socket || is_troubled() || timed_out ||
                     (is_memory_short_ && names_the_memory_limit(socket.error())),
                 Invariant::kSocketSemantics, "accept failed for no reason: {}",
                 socket.error().message());
  if (socket) acceptor_.start(std::move(*socket));
}

void Meeting::check_at_rest() {
  judge_.require(!is_connecting_ || !client_.is_alive(), Invariant::kLiveness,
                 "connect waits for ever");
  connector_.check_at_rest();
  acceptor_.check_at_rest();
}

bool Meeting::close_listener() {
  if (!listener_.is_open() || !server_.is_alive()) return false;
  testbed_.spawn(server_, "closer", [this] { listener_.close(); });
  return true;
}

bool Meeting::is_troubled() const {
  const auto is_well = [](const Machine& machine) {
    return machine.view.fate == Fate::kHealthy && !machine.view.has_exited;
  };
  return !is_well(client_) || !is_well(server_);
}

}  // namespace weir::props
