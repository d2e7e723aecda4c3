#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/shm/device.h"
#include "backends/shm/rendezvous.h"
#include "backends/shm/work_queues.h"
#include "core/transport/queue_pair.h"

namespace weir::shm {

// Sets up and ends one connection, over the one socket that it keeps. The connector's Hello brings
// its arena, and the acceptor's brings the other.
class QueuePair final : public transport::QueuePair,
                        private transport::SharedMemory,
                        private EventSource::Reader {
 public:
  // An acceptor has its connector's arena already.
  QueuePair(Device& device, Socket socket, const Address& local, const Address& peer,
            std::optional<Arena> connectors = std::nullopt);
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;
  ~QueuePair() override;

  [[nodiscard]] const transport::QueuePairInfo& info() const override { return info_; }
  [[nodiscard]] transport::SharedMemory* shared_memory() override { return this; }

  Result<transport::QueueSizes> create(transport::QueueSizes wanted,
                                       transport::CompletionQueue& completions) override;
  Result<std::unique_ptr<transport::Region>> allocate(std::size_t bytes, transport::Access access,
                                                      transport::Ordering ordering) override;

  Status connect(std::span<const std::byte> private_data) override;
  Status accept(std::span<const std::byte> private_data) override;
  void refuse(std::span<const std::byte> private_data) override;
  void disconnect() override;

  Status post(const transport::Batch& batch) override { return queues_->post(batch); }
  Status post_receives(std::span<const transport::Receive> receives) override {
    return queues_->post_receives(receives);
  }

 private:
  // Turns the rings on the socket into completion events.
  class Doorbell final : public EventSource::Reader {
   public:
    explicit Doorbell(QueuePair& pair) : pair_(pair) {}
    void on_ready(std::vector<transport::Event>& events) override;

   private:
    QueuePair& pair_;
  };

  enum class Stage : std::uint8_t { kUnconnected, kAwaitingReply, kEstablished };

  Result<std::span<std::byte>> map(transport::RemoteAddress start, std::size_t bytes) override;
  Status back(std::span<std::byte> bytes) override { return back_pages(bytes); }
  void discard(std::span<std::byte> bytes) override { os::discard_pages(bytes); }

  void on_ready(std::vector<transport::Event>& events) override;
  std::optional<transport::Event> read_reply();
  Status establish(Arena peer);
  void stop_watching();

  Device& device_;
  Socket socket_;
  transport::QueuePairInfo info_;
  Doorbell doorbell_{*this};

  Stage stage_ = Stage::kUnconnected;  // The connection events' lock guards it.
  std::optional<Arena> connectors_;    // Until accept().
  Descriptor file_;                    // Of this end's arena, until it is sent.
  std::optional<shm::WorkQueues> queues_;
};

}  // namespace weir::shm
