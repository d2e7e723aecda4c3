#include "core/socket/rings.h"

#include <utility>

namespace weir::sockets {

using transport::Access;

transport::LocalBuffer local_buffer(const transport::Region& region) {
  return {region.bytes().data(), static_cast<std::uint32_t>(region.bytes().size()),
          region.local_key()};
}

protocol::ExposedBuffer exposed_buffer(const transport::Region& region) {
  return {region.bytes(), region.remote_key()};
}

Rings::Rings(Progress& progress, transport::QueuePair& queue_pair, const Options& options)
    : progress_(progress),
      policy_(progress.tuning().buffers),
      queue_pair_(queue_pair),
      fixed_send_bytes_(options.send_buffer_bytes),
      fixed_receive_bytes_(options.receive_buffer_bytes) {}

Status Rings::provide(protocol::Setup& setup) {
  const bool tunes_send = fixed_send_bytes_ == Options::kAutomatic;
  auto send = queue_pair_.allocate(tunes_send ? policy_.first_send_bytes : fixed_send_bytes_,
                                   Access::kLocal);
  if (!send) return send.error();
  send_ = std::move(*send);
  setup.send_ring = local_buffer(*send_);

  const bool tunes_receive = fixed_receive_bytes_ == Options::kAutomatic;
  const std::size_t bytes = tunes_receive ? policy_.first_receive_bytes : fixed_receive_bytes_;
  auto receive = queue_pair_.allocate(bytes, Access::kRemoteWrite);
  if (!receive) return receive.error();
  halves_.fill(std::move(*receive));
  setup.receive_ring = exposed_buffer(*halves_[0]);
  if (tunes_receive) setup.receive_supply = this;
  return {};
}

bool Rings::grow_send_ring(protocol::Stream& stream, std::size_t lacking) {
  if (fixed_send_bytes_ != Options::kAutomatic) return false;
  if (!stream.uses_old_send_ring()) old_send_.clear();
  const std::size_t bytes = policy_.next_send_bytes(
      send_bytes(), lacking, stream.bytes_sent() - sent_when_small_,
      policy_.is_memory_ample(progress_.grown_bytes(), queue_pair_.limits().locked_memory_bytes));
  return bytes != send_bytes() && move_send_ring(stream, bytes);
}

void Rings::shrink_if_idle(protocol::Stream& stream) {
  const std::uint64_t sent = stream.bytes_sent();
  if (sent - std::exchange(sent_at_last_look_, sent) < policy_.first_send_bytes) {
    static_cast<void>(stream.confirm_delivery());  // So that the ring is empty next time.
    if (stream.unsent() == 0) {
      const bool has_shrunk = move_send_ring(stream, policy_.first_send_bytes);
      (has_shrunk ? sent_when_small_ : sent_at_refusal_) = sent;
    }
  }
  if (!stream.uses_old_send_ring()) old_send_.clear();
}

std::optional<protocol::ExposedBuffer> Rings::next_buffer(std::size_t half, std::size_t bytes,
                                                          bool was_tight) {
  const transport::Time now = progress_.runtime().now();
  const Duration lifetime = now - std::exchange(last_turn_, now);
  const std::size_t wanted = policy_.next_receive_bytes(bytes, was_tight, lifetime);
  if (wanted == bytes) return std::nullopt;

  Memory memory = allocate_other(wanted, Access::kRemoteWrite, wanted > bytes);
  if (!memory) return std::nullopt;
  halves_[half] = std::move(memory);
  return exposed_buffer(*halves_[half]);
}

bool Rings::move_send_ring(protocol::Stream& stream, std::size_t bytes) {
  const bool is_growth = bytes > send_bytes();
  Memory memory = allocate_other(bytes, Access::kLocal, is_growth);
  if (!memory) return false;
  stream.move_send_ring(local_buffer(*memory));
  old_send_.push_back(std::exchange(send_, std::move(memory)));
  can_shrink_ = is_growth;
  return true;
}

Rings::Memory Rings::allocate_other(std::size_t bytes, Access access, bool is_growth) {
  const transport::Time now = progress_.runtime().now();
  if (now < retry_time_) return nullptr;

  // Growth may take half the limit. The rest is for connections that are yet to be made.
  const std::size_t charge = is_growth ? bytes : 0;
  std::atomic<std::size_t>& grown = progress_.grown_bytes();
  if (grown.fetch_add(charge) + charge <= queue_pair_.limits().locked_memory_bytes / 2 ||
      !is_growth) {
    if (auto region = queue_pair_.allocate(bytes, access)) {
      return Memory(region->release(), [&grown, charge](transport::Region* freed) {
        delete freed;
        grown -= charge;
      });
    }
  }
  grown -= charge;
  retry_time_ = now + policy_.quick;
  return nullptr;
}

}  // namespace weir::sockets
