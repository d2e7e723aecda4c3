#include "core/socket/stream_memory.h"

#include <algorithm>

#include "core/socket/errors.h"

namespace weir::sockets {
namespace {

using transport::Access;
using transport::Region;

constexpr std::uint32_t kSpare = protocol::ReceiveCredit::kSpareReceives;
constexpr std::uint32_t kEntryBytes = protocol::Framing::kScratchBytes;

static_assert(Options::kMinQueueSize > kSpare, "the smallest device must leave a credit to grant");
static_assert(Options::kMaxInlineBytes <= transport::Batch::kMaxInlineBytes);

transport::LocalBuffer local(const std::unique_ptr<Region>& region) {
  if (!region) return {};
  return {region->bytes().data(), static_cast<std::uint32_t>(region->bytes().size()),
          region->local_key()};
}

protocol::ExposedBuffer exposed(const Region& region) {
  return {region.bytes(), region.remote_key()};
}

}  // namespace

Result<protocol::Setup> StreamMemory::provide(transport::QueuePair& queue_pair,
                                              Settings& settings) {
  Options& options = settings.options;
  const Result<transport::QueueSizes> granted =
      queue_pair.create({options.send_queue_size, options.receive_queue_size + kSpare,
                         std::max(options.inline_bytes, kEntryBytes)});
  if (!granted) return granted.error();
  if (std::min(granted->send_depth, granted->receive_depth) < Options::kMinQueueSize) {
    return kQueuesTooSmall;
  }
  options.send_queue_size = std::min(options.send_queue_size, granted->send_depth);
  options.receive_queue_size =
      std::min(options.receive_queue_size, granted->receive_depth - kSpare);
  options.inline_bytes = std::min(options.inline_bytes, granted->inline_bytes);

  Status status;
  const auto allocate = [&](std::unique_ptr<Region>& region, std::size_t bytes, Access access) {
    if (!status) return;
    Result<std::unique_ptr<Region>> allocated = queue_pair.allocate(bytes, access);
    if (allocated) region = std::move(*allocated);
    status = allocated.error();
  };
  const bool is_iwarp = queue_pair.limits().is_iwarp;
  allocate(send_ring_, options.send_buffer_bytes, Access::kLocal);
  allocate(receive_ring_, options.receive_buffer_bytes, Access::kRemoteWrite);
  peer_mappings_.resize(settings.iomap_slots);
  allocate(table_,
           protocol::PeerBuffers::kTableBytes + settings.iomap_slots * protocol::Mapping::kBytes,
           Access::kRemoteWrite);
  if (granted->inline_bytes < kEntryBytes) {
    allocate(slot_scratch_, std::size_t{options.send_queue_size} * kEntryBytes, Access::kLocal);
  }
  if (is_iwarp) {
    const std::size_t receives = options.receive_queue_size + kSpare;
    allocate(receive_words_, receives * protocol::ReceiveQueue::kWordBytes, Access::kLocal);
  }
  if (!status) return status.error();

  return protocol::Setup{.queues = &queue_pair,
                         .framing = {is_iwarp, granted->inline_bytes, local(slot_scratch_)},
                         .inline_data_bytes = options.inline_bytes,
                         .send_depth = options.send_queue_size,
                         .grant = static_cast<std::uint16_t>(options.receive_queue_size),
                         .send_ring = local(send_ring_),
                         .receive_words = local(receive_words_),
                         .receive_ring = exposed(*receive_ring_),
                         .table = exposed(*table_),
                         .mappings = peer_mappings_};
}

Result<std::uint32_t> StreamMemory::map(transport::QueuePair& queue_pair,
                                        std::span<std::byte> memory, std::uint32_t slots) {
  if (memory.empty() || memory.size() > UINT32_MAX) return kBadMapping;
  const auto slot = static_cast<std::uint32_t>(std::find(mapped_.begin(), mapped_.end(), nullptr) -
                                               mapped_.begin());
  if (slot >= slots) return kNoIomapSlot;
  Result<std::unique_ptr<Region>> region = queue_pair.expose(memory);
  if (!region) return region.error();
  if (slot == mapped_.size()) mapped_.emplace_back();
  mapped_[slot] = std::move(*region);
  return slot;
}

protocol::Entry StreamMemory::mapped_at(std::uint32_t slot) const {
  return exposed(*mapped_[slot]).entry();
}

Status StreamMemory::unmap(std::span<std::byte> memory) {
  for (std::unique_ptr<Region>& region : mapped_) {
    if (region && region->bytes().data() == memory.data() &&
        region->bytes().size() == memory.size()) {
      region.reset();
      return {};
    }
  }
  return kNotMapped;
}

void StreamMemory::unmap_all() { mapped_.clear(); }

}  // namespace weir::sockets
