#include "core/posix/direct_listener.h"

#include <array>

#include "backends/linux/status/directory.h"
#include "core/posix/addresses.h"
#include "core/posix/process.h"
#include "core/settings/log.h"

namespace weir::posix {

Status DirectListener::open_port() {
  Process& process = Process::get();
  const Status usable = process.may_use_rdma();
  auto port =
      usable ? sockets::ListeningPort::listen(process.direct().progress(), unmapped(terms_.address),
                                              terms_.settings, terms_.backlog)
             : usable.error();
  if (!port) {
    settings::log("{} does not listen on RDMA: {}", terms_.address, port.error().message());
    publish(port.error().message());
    return port.error();
  }
  port_ = std::move(*port);
  port_->add_watcher(socket_);
  terms_.address = terms_.address.with_port(port_->local_address().port());
  constexpr std::array kMedia{"RDMA", "shared memory", "RDMA and shared memory"};
  settings::log("{} listens on {}", terms_.address,
                kMedia.at(static_cast<std::size_t>(port_->medium())));
  publish("");
  socket_.wake();
  return {};
}

void DirectListener::close_port() {
  if (next_) std::exchange(next_, nullptr)->abort();
  if (!port_) return;
  port_->remove_watcher(socket_);
  std::exchange(port_, nullptr)->close();
}

void DirectListener::set_settings(const sockets::Settings& settings) {
  const bool only_ipv6 = terms_.settings.only_ipv6;
  terms_.settings = settings;
  terms_.settings.only_ipv6 = only_ipv6;
  if (port_) static_cast<void>(port_->set_settings(terms_.settings));
}

void DirectListener::set_backlog(int backlog) {
  terms_.backlog = backlog;
  if (port_) port_->set_backlog(backlog);
}

// A client that this host could not take is no concern of the program's.
bool DirectListener::has_arrival() {
  while (!next_ && port_ && port_->readiness(false).readable) {
    Result<std::shared_ptr<sockets::Connection>> connection = port_->accept();
    if (connection) {
      next_ = std::move(*connection);
      break;
    }
    const char* const reason = connection.error().message();
    settings::log("{} refused an RDMA client: {}", terms_.address, reason);
    if (!port_->readiness(false).failed) continue;
    close_port();
    publish(reason);
  }
  return next_ != nullptr;
}

std::shared_ptr<sockets::Connection> DirectListener::take() { return std::move(next_); }

void DirectListener::publish(const char* reason) {
  const status::Path path = !port_             ? status::Path::kTcp
                            : terms_.takes_tcp ? status::Path::kRdmaAndTcp
                                               : status::Directory::path_of(port_->medium());
  entry_.publish({.descriptor = terms_.descriptor,
                  .state = status::State::kListening,
                  .path = path,
                  .local = terms_.address,
                  .reason = reason});
}

}  // namespace weir::posix
