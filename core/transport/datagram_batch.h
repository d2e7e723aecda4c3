#pragma once

#include <cstdint>
#include <optional>

#include "core/transport/batch.h"
#include "core/transport/verbs_queue_pair.h"

namespace weir::transport {

// A batch for a kDatagram queue pair. A request is begun, and is complete once it has been given
// both its destination and its data, in either order. Anything else fails the whole batch.
class DatagramBatch {
 public:
  DatagramBatch(VerbsQueuePair& pair, std::uint32_t free_slots, std::uint32_t max_inline_bytes)
      : batch_(pair, free_slots, max_inline_bytes) {}

  void begin(RequestId id, bool signalled = false) {
    if (open_) batch_.fail(kIncomplete);
    open_ = Open{.request = {.id = id, .destination = {}, .signalled = signalled}};
  }

  void set_destination(const Destination& destination) {
    if (!open_ || open_->has_destination()) return batch_.fail(kOutOfTurn);
    if (destination.route == nullptr) return batch_.fail(kIncomplete);
    open_->request.destination = destination;
    close_if_complete();
  }

  // A LocalBuffer, which may be empty, an Inline or an InlineList.
  template <typename Source>
  void set_data(Source data) {
    if (!open_ || open_->payload) return batch_.fail(kOutOfTurn);
    open_->payload = batch_.stage(data);
    close_if_complete();
  }

  // Posts everything or nothing, and leaves the batch empty.
  Status commit() {
    if (open_) batch_.fail(kIncomplete);
    open_.reset();
    return batch_.commit();
  }

 private:
  struct Open {
    DatagramSend request;
    std::optional<Payload> payload{};

    [[nodiscard]] bool has_destination() const { return request.destination.route != nullptr; }
  };

  static constexpr Error kIncomplete{std::errc::destination_address_required,
                                     "a datagram needs both its destination and its data"};
  static constexpr Error kOutOfTurn{
      std::errc::invalid_argument,
      "begin a datagram, then set its destination and its data once each"};
  // mlx5 would fail the queue pair, and Soft-RoCE would drop it and report success.
  static constexpr Error kTooLong{std::errc::message_size,
                                  "a datagram is longer than the path's MTU"};

  void close_if_complete() {
    if (!open_->has_destination() || !open_->payload) return;
    if (open_->payload->length > open_->request.destination.max_bytes) batch_.fail(kTooLong);
    batch_.append(open_->request, *open_->payload);
    open_.reset();
  }

  Datagrams batch_;
  std::optional<Open> open_;
};

}  // namespace weir::transport
