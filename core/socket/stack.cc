#include "weir/stack.h"

#include <utility>

#include "core/socket/connection.h"
#include "core/socket/deadline.h"
#include "core/socket/listening_port.h"
#include "core/socket/progress.h"
#include "core/socket/sleeper.h"

namespace weir {

Result<Listener> Stack::listen(const Address& local, const Options& options, int backlog) {
  auto port = sockets::ListeningPort::listen(progress_, local, {options}, backlog);
  if (!port) return port.error();
  return Listener(std::move(*port));
}

Result<Socket> Stack::start_connect(const Address& peer, const Options& options) {
  auto connection = sockets::Connection::connect(progress_, peer, {options});
  if (!connection) return connection.error();
  return Socket(std::move(*connection));
}

Result<Socket> Stack::connect(const Address& peer, const Options& options, Duration timeout) {
  Result<Socket> socket = start_connect(peer, options);
  if (!socket) return socket;
  if (Status connected = socket->connection_->wait_until_connected(timeout); !connected) {
    socket->abort();  // In case it has just connected: the peer must not see an empty stream.
    return connected.error();
  }
  return socket;
}

Duration Stack::now() const { return progress_.runtime().now(); }

void Stack::sleep_for(Duration duration) {
  const transport::Time deadline = sockets::deadline_after(now(), duration);
  sockets::Sleeper nobody(progress_.runtime());
  while (now() < deadline) nobody.sleep(deadline, "for time to pass");
}

}  // namespace weir
