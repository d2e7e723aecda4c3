#include "backends/verbs/transport.h"

#include <utility>

#include "backends/verbs/acceptor.h"
#include "backends/verbs/queue_pair.h"

namespace weir::verbs {

Result<std::unique_ptr<transport::Acceptor>> Transport::listen(const Address& local, bool only_ipv6,
                                                               const FabricOptions& fabric) {
  auto acceptor = std::make_unique<Acceptor>(Host{manager_, devices_, path_}, only_ipv6, fabric);
  if (const Status status = acceptor->listen(local); !status) return status.error();
  return {std::move(acceptor)};
}

Result<std::unique_ptr<transport::QueuePair>> Transport::resolve(const Address& peer,
                                                                 const Address& local,
                                                                 const FabricOptions& fabric) {
  auto pair = std::make_unique<QueuePair>(Host{manager_, devices_, path_}, fabric);
  if (const Status status = pair->resolve(peer, local); !status) return status.error();
  return {std::move(pair)};
}

void Transport::before_fork() {
  devices_.before_fork();
  manager_.before_fork();
}

void Transport::after_fork_in_parent() {
  manager_.after_fork_in_parent();
  devices_.after_fork_in_parent();
}

void Transport::after_fork_in_child() {
  manager_.after_fork_in_child();
  devices_.after_fork_in_child();
}

}  // namespace weir::verbs
