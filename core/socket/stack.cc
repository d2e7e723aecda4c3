#include "weir/stack.h"

#include <utility>

#include "core/socket/blocking.h"
#include "core/socket/connection.h"
#include "core/socket/deadline.h"
#include "core/socket/listening_port.h"
#include "core/socket/progress.h"
#include "core/socket/waiter.h"

namespace weir {

Result<Listener> Stack::listen(const Address& local, const Options& options, int backlog) {
  return listen(local, options, FabricOptions{}, backlog);
}

Result<Listener> Stack::listen(const Address& local, const Options& options,
                               const FabricOptions& fabric, int backlog) {
  auto port = sockets::ListeningPort::listen(progress_, local,
                                             {.options = options, .fabric = fabric}, backlog);
  if (!port) return port.error();
  return Listener(std::move(*port));
}

Result<Socket> Stack::start_connect(const Address& peer, const Options& options) {
  return start_connect(peer, options, FabricOptions{});
}

Result<Socket> Stack::start_connect(const Address& peer, const Options& options,
                                    const FabricOptions& fabric) {
  auto connection =
      sockets::Connection::connect(progress_, peer, {.options = options, .fabric = fabric});
  if (!connection) return connection.error();
  return Socket(std::move(*connection));
}

Result<Socket> Stack::connect(const Address& peer, const Options& options, Duration timeout) {
  return connect(peer, options, FabricOptions{}, timeout);
}

Result<Socket> Stack::connect(const Address& peer, const Options& options,
                              const FabricOptions& fabric, Duration timeout) {
  Result<Socket> socket = start_connect(peer, options, fabric);
  if (!socket) return socket;
  if (Status connected = sockets::blocking::connect(*socket->connection_, timeout); !connected) {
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
