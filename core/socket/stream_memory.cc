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
  return region ? local_buffer(*region) : transport::LocalBuffer{};
}

}  // namespace

Result<protocol::Setup> StreamMemory::provide(Progress& progress, transport::QueuePair& queue_pair,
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

  protocol::Setup setup{.queues = &queue_pair,
                        .framing = {is_iwarp, granted->inline_bytes, local(slot_scratch_)},
                        .inline_data_bytes = options.inline_bytes,
                        .send_depth = options.send_queue_size,
                        .grant = static_cast<std::uint16_t>(options.receive_queue_size),
                        .first_sequence = progress.tuning().first_sequence,
                        .receive_words = local(receive_words_),
                        .table = exposed_buffer(*table_),
                        .mappings = peer_mappings_};
  rings_ = std::make_unique<Rings>(progress, queue_pair, options);
  if (Status provided = rings_->provide(setup); !provided) return provided.error();
  return setup;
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
  return exposed_buffer(*mapped_[slot]).entry();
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
