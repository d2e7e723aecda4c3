#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "core/socket/endpoint.h"
#include "core/socket/progress.h"
#include "core/socket/settings.h"

namespace weir::sockets {

class Connection;

// What a Listener refers to. The control task completes its connections, and queues them.
class ListeningPort final : public Endpoint, public std::enable_shared_from_this<ListeningPort> {
 public:
  static Result<std::shared_ptr<ListeningPort>> listen(Progress& progress, const Address& local,
                                                       const Settings& settings, int backlog);

  // One for each transport, or null where that does not take the address.
  using Acceptors = std::vector<std::unique_ptr<transport::Acceptor>>;

  ListeningPort(Progress& progress, Acceptors acceptors, const Address& local,
                const Settings& settings, int backlog);

  [[nodiscard]] std::span<const EventKey> keys() const { return keys_; }
  [[nodiscard]] Address local_address() const { return local_address_; }
  [[nodiscard]] transport::Medium medium() const;

  // It fails with kWouldBlock rather than wait.
  Result<std::shared_ptr<Connection>> accept();
  Readiness readiness(bool will_sleep) override;

  // How the accept() of blocking.h waits.
  struct Patience {
    std::atomic<bool> nonblocking = false;
    std::atomic<Duration> accept = kForever;
  };
  [[nodiscard]] Patience& patience() { return patience_; }
  [[nodiscard]] Waiter& waiter() const { return progress_.waiter(); }

  // For the connections to come.
  Status set_settings(const Settings& settings);
  void set_backlog(int backlog);

  void on_event(transport::Event& event) override;

  // `connection` is null if the handshake failed.
  void on_handshake_ended(std::shared_ptr<Connection> connection);

  void close() override;
  void drop() override;

 private:
  void end(void (Connection::*end_unaccepted)());
  void on_request(transport::Event& event);
  [[nodiscard]] bool is_ready() const { return !queue_.empty() || !refusal_ || !error_; }

  Progress& progress_;
  std::vector<EventKey> keys_;
  const Address local_address_;

  std::size_t backlog_;
  Acceptors acceptors_;  // Until closed.
  std::unique_ptr<transport::Directory::Line> line_;
  std::deque<std::shared_ptr<Connection>> queue_;
  Settings settings_;
  std::size_t handshakes_ = 0;
  Status refusal_;  // Why this host could not take a connection. One accept() reports it.
  Status error_;    // Why there will be no more.
  Patience patience_;
};

}  // namespace weir::sockets
