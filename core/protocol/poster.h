#pragma once

#include <cstdint>
#include <span>

#include "core/protocol/request_id.h"
#include "core/protocol/send_queue.h"
#include "core/protocol/send_ring.h"
#include "core/protocol/wire.h"
#include "core/transport/batch.h"

namespace weir::protocol {

// How messages travel on one queue pair.
struct Framing {
  static constexpr std::uint32_t kScratchBytes = Mapping::kBytes;  // The largest table entry.

  // iWARP has no immediate: a message is a Send, behind a plain Write of its data.
  bool is_iwarp = false;
  std::uint32_t max_inline_bytes = 0;

  // kScratchBytes for each send slot, if that is more than goes inline. They are the slot's own, so
  // they stay as they are for just as long as the adapter may read them.
  transport::LocalBuffer slot_scratch;

  [[nodiscard]] std::uint32_t slots_per_message() const { return is_iwarp ? 2 : 1; }
};

// Turns messages into work requests, takes their slots, and posts them with few doorbells. The
// caller makes sure of the slots first.
class Poster {
 public:
  // The batch is not a member, so that the compiler can keep the rest in registers.
  Poster(transport::Batch& batch, const Framing& framing, SendQueue& queue, const SendRing& ring)
      : batch_(batch), framing_(framing), queue_(queue), ring_(ring) {}

  // `data` is a LocalBuffer, or one of the kinds of inline data.
  template <typename Data>
  void add(Message message, transport::RemoteAddress target, Data data, bool wants_signal) {
    if (framing_.is_iwarp) [[unlikely]] {
      add_plain(target, data, false);
      return add_send(message, wants_signal);
    }
    make_room();
    const Slot slot = take_slot(wants_signal);
    batch_.add(transport::WriteWithImm{slot.id, target, message.encode(), slot.signalled}, data);
  }

  void add(Message message, bool wants_signal) {
    if (!framing_.is_iwarp) return add(message, {}, transport::LocalBuffer{}, wants_signal);
    add_send(message, wants_signal);
  }

  void add_entry(Message message, transport::RemoteAddress slot, std::span<const std::byte> entry) {
    if (entry.size() > framing_.max_inline_bytes) {
      return add(message, slot, copy_to_scratch(entry, queue_.last() + 1), false);
    }
    add(message, slot, transport::Inline{entry}, false);
  }

  // A write that the peer is not told of.
  template <typename Data>
  void add_plain(transport::RemoteAddress target, Data data, bool wants_signal) {
    make_room();
    const Slot slot = take_slot(wants_signal);
    batch_.add(transport::Write{slot.id, target, slot.signalled}, data);
  }

  Status commit() {
    if (Status status = batch_.commit(); status_) status_ = status;
    return status_;
  }

  [[nodiscard]] std::uint32_t requests() const { return requests_; }
  [[nodiscard]] bool has_signalled() const { return has_signalled_; }

 private:
  struct Slot {
    transport::RequestId id;
    bool signalled;
  };

  Slot take_slot(bool wants_signal) {
    const bool signalled = queue_.take(wants_signal);
    ++requests_;
    has_signalled_ |= signalled;
    return {request_id(queue_.last(), ring_.position()), signalled};
  }

  void make_room() {
    if (!batch_.has_room_for(1)) static_cast<void>(commit());
  }

  // The word is in the sender's byte order, as rsockets has it.
  void add_send(Message message, bool wants_signal) {
    make_room();
    const std::uint32_t word = message.encode();
    const auto bytes = std::as_bytes(std::span(&word, 1));
    const Slot slot = take_slot(wants_signal);
    const transport::Send send{slot.id, slot.signalled};
    if (bytes.size() > framing_.max_inline_bytes) {
      return batch_.add(send, copy_to_scratch(bytes, queue_.last()));
    }
    batch_.add(send, transport::Inline{bytes});
  }

  transport::LocalBuffer copy_to_scratch(std::span<const std::byte> bytes, std::uint64_t request) {
    const transport::LocalBuffer& scratch = framing_.slot_scratch;
    WEIR_ASSERT(scratch.length >= queue_.depth() * Framing::kScratchBytes);
    std::byte* place = scratch.data + request % queue_.depth() * Framing::kScratchBytes;
    std::ranges::copy(bytes, place);
    return {place, static_cast<std::uint32_t>(bytes.size()), scratch.key};
  }

  transport::Batch& batch_;
  const Framing& framing_;
  SendQueue& queue_;
  const SendRing& ring_;
  Status status_;  // The first failure.
  std::uint32_t requests_ = 0;
  bool has_signalled_ = false;
};

}  // namespace weir::protocol
