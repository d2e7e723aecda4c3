#pragma once

#include <rdma/rdma_cma.h>

#include <mutex>
#include <vector>

#include "backends/verbs/endpoint.h"
#include "backends/verbs/queue_pair.h"
#include "core/transport/transport.h"

namespace weir::verbs {

class Acceptor final : public transport::Acceptor, private Endpoint {
 public:
  Acceptor(Host host, bool only_ipv6, const FabricOptions& fabric)
      : host_(host), only_ipv6_(only_ipv6), fabric_(fabric) {}
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor() override;

  // The first call, made once.
  Status listen(const Address& local);

  [[nodiscard]] transport::EndpointId id() const override { return id_; }
  [[nodiscard]] Address local_address() const override { return local_; }
  void set_fabric(const FabricOptions& fabric) override;

 private:
  void handle(const Notice& notice, std::vector<transport::Event>& events) override;
  void lose_events(Error error, std::vector<transport::Event>& events) const override;

  // These need the mutex.
  Status listen_at(const Address& local);
  void take_request(const Notice& notice, std::vector<transport::Event>& events);

  const Host host_;
  const transport::EndpointId id_ = new_endpoint_id();
  const bool only_ipv6_;
  Address local_;

  std::mutex mutex_;
  FabricOptions fabric_;
  rdma_cm_id* cm_id_ = nullptr;  // Null if listening has failed.
};

}  // namespace weir::verbs
