#pragma once

#include <list>
#include <memory>
#include <vector>

#include "backends/shm/device.h"
#include "backends/shm/rendezvous.h"
#include "core/transport/transport.h"

namespace weir::shm {

// The addresses that one listener takes.
struct Binding {
  transport::EndpointId id;
  Address address;  // Unmapped.
  bool only_ipv6;

  [[nodiscard]] bool takes(const Address& other) const;
};

// A listening socket. A port has one name, so this process's listeners on it share one of these, as
// those on 127.0.0.1 and ::1 may. Make, call and destroy it with the connection events locked.
class Port final : private EventSource::Reader {
 public:
  static Result<std::shared_ptr<Port>> open(Device& device, std::uint16_t number);

  Port(Device& device, Socket socket) : device_(device), socket_(std::move(socket)) {}
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() override;

  [[nodiscard]] std::uint16_t number() const { return socket_.port(); }

  Status add(const Binding& binding);
  void remove(transport::EndpointId id);

 private:
  // A connector whose request has yet to come.
  struct Caller final : EventSource::Reader {
    Caller(Port& port, Socket socket) : port(port), socket(std::move(socket)) {}
    void on_ready(std::vector<transport::Event>& events) override { port.hear(*this, events); }

    Port& port;
    Socket socket;
  };

  void on_ready(std::vector<transport::Event>& events) override;
  bool refuse_one();
  void hear(Caller& caller, std::vector<transport::Event>& events);
  Status admit(Socket& socket, const Socket::Message& request,
               std::vector<transport::Event>& events);
  void report(Error error, std::vector<transport::Event>& events) const;
  Socket dismiss(Caller& caller);

  Device& device_;
  Socket socket_;
  Descriptor spare_;  // Given up for a moment to refuse a connector when no other is left.
  std::vector<Binding> bindings_;
  std::list<Caller> callers_;  // The oldest first.
};

}  // namespace weir::shm
