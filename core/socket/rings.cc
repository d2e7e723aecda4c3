#include "core/socket/rings.h"

#include <algorithm>
#include <utility>

#include "core/transport/assert.h"

namespace weir::sockets {

using transport::Access;

transport::LocalBuffer local_buffer(const transport::Region& region) {
  return {region.bytes().data(), static_cast<std::uint32_t>(region.bytes().size()),
          region.local_key()};
}

protocol::ExposedBuffer exposed_buffer(const transport::Region& region) {
  return {region.bytes(), region.remote_key()};
}

Rings::Growth::~Growth() {
  region.reset();
  const std::size_t before = total.fetch_sub(bytes);
  WEIR_ASSERT(before >= bytes);
}

Rings::Rings(Progress& progress, transport::QueuePair& queue_pair, const Settings& settings,
             const protocol::Setup& setup)
    : progress_(progress),
      policy_(progress.tuning().buffers),
      queue_pair_(queue_pair),
      ordering_(settings.ring_ordering()),
      locked_memory_bytes_(queue_pair.info().device->limits().locked_memory_bytes),
      first_send_(setup.send_ring),
      is_send_automatic_(settings.options.send_buffer_bytes == Options::kAutomatic),
      first_receive_(setup.receive_ring) {}

bool Rings::grow_send_ring(protocol::Stream& stream, std::size_t lacking) {
  if (!is_send_automatic_) return false;
  free_old_send_rings(stream);
  const std::size_t bytes = policy_.next_send_bytes(
      send_bytes(), lacking, stream.bytes_sent() - sent_when_small_,
      policy_.is_memory_ample(progress_.grown_bytes(), locked_memory_bytes_));
  WEIR_ASSERT(bytes >= send_bytes());
  Grown grown = bytes == send_bytes() ? nullptr : grow(bytes, Access::kLocal);
  if (!grown) return false;
  stream.move_send_ring(local_buffer(*grown->region));
  if (send_) old_send_.push_back(std::move(send_));
  send_ = std::move(grown);
  return true;
}

bool Rings::is_output_idle(std::uint64_t sent) {
  return sent - std::exchange(sent_at_last_check_, sent) < first_send_.length;
}

bool Rings::is_input_idle(std::uint64_t arrived) {
  return arrived - std::exchange(arrived_at_last_check_, arrived) < first_receive_.bytes.size();
}

void Rings::shrink_send_ring(protocol::Stream& stream) {
  static_cast<void>(stream.confirm_delivery());
  if (send_ && stream.unsent() == 0) {
    stream.move_send_ring(first_send_);
    old_send_.push_back(std::move(send_));
    sent_when_small_ = stream.bytes_sent();
  }
  free_old_send_rings(stream);
}

std::optional<protocol::ExposedBuffer> Rings::next_buffer(std::size_t half, std::size_t bytes,
                                                          bool was_tight) {
  const transport::Time now = progress_.runtime().now();
  const Duration lifetime = now - std::exchange(last_turn_, now);
  const std::size_t first_bytes = first_receive_.half(0).bytes.size();
  const std::size_t wanted = std::min(policy_.next_receive_bytes(bytes, was_tight, lifetime),
                                      std::max(most_half_bytes_, first_bytes));
  if (wanted == bytes) return std::nullopt;

  Grown grown = wanted > first_bytes ? grow(wanted, Access::kRemoteWrite) : nullptr;
  if (wanted > bytes && !grown) return std::nullopt;
  progress_.disposer().dispose(std::exchange(halves_[half], std::move(grown)));
  return halves_[half] ? exposed_buffer(*halves_[half]->region) : first_receive_.half(half);
}

void Rings::on_restart() {
  for (Grown& half : halves_) progress_.disposer().dispose(std::move(half));
}

Rings::Grown Rings::grow(std::size_t bytes, Access access) {
  const transport::Time now = progress_.runtime().now();
  if (now < retry_time_) return nullptr;

  // Growth may take half the limit. The rest is for connections that are yet to be made.
  std::atomic<std::size_t>& total = progress_.grown_bytes();
  const bool is_allowed = total.fetch_add(bytes) + bytes <= locked_memory_bytes_ / 2;
  Grown grown = std::make_unique<Growth>(total, bytes);
  if (is_allowed) {
    if (auto region = queue_pair_.allocate(bytes, access, ordering_)) {
      grown->region = std::move(*region);
      return grown;
    }
  }
  retry_time_ = now + policy_.quick;
  return nullptr;
}

void Rings::free_old_send_rings(const protocol::Stream& stream) {
  if (stream.uses_old_send_ring()) return;
  for (Grown& old : old_send_) progress_.disposer().dispose(std::move(old));
  old_send_.clear();
}

}  // namespace weir::sockets
