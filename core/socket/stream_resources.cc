#include "core/socket/stream_resources.h"

#include <algorithm>

#include "core/protocol/errors.h"
#include "core/socket/errors.h"
#include "core/transport/assert.h"

namespace weir::sockets {
namespace {

using transport::Access;
using transport::Ordering;
using transport::Region;

constexpr std::uint32_t kSpare = protocol::ReceiveCredit::kSpareReceives;
constexpr std::uint32_t kEntryBytes = protocol::Framing::kScratchBytes;

static_assert(Options::kMinQueueSize > kSpare, "the smallest device must leave a credit to grant");
static_assert(Options::kMaxInlineBytes <= transport::Batch::kMaxInlineBytes);

// The kernel counts whole pages of locked memory for each registration, and a page may be 64 KiB.
// So the small things share a ring's region. They come first, and the ring starts on a cache line.
constexpr std::size_t ring_offset(std::size_t bytes_before) {
  return (bytes_before + 63) / 64 * 64;
}

std::size_t first_size(std::size_t chosen, std::size_t automatic) {
  return chosen == Options::kAutomatic ? automatic : chosen;
}

}  // namespace

// The adapter must have let go of the regions before they are freed.
StreamResources::~StreamResources() { queue_pair_->disconnect(); }

Result<protocol::Setup> StreamResources::provide(Progress& progress,
                                                 const QueuePool::Applicant& owner,
                                                 Settings& settings) {
  WEIR_ASSERT(!inbox_);
  Options& options = settings.options;
  const bool is_local = queue_pair_->shared_memory() != nullptr;
  if (is_local) {
    // Only a few wake-ups and last messages are ever under way.
    options.send_queue_size = 4 * Options::kMinQueueSize;
    options.receive_queue_size = Options::kMinQueueSize;
    options.inline_bytes = 0;
    settings.iomap_slots = 0;
  }
  const Result<transport::QueueSizes> granted = create_queues(progress, owner, options);
  if (!granted) return granted.error();

  const transport::DeviceLimits limits = queue_pair_->info().device->limits();
  peer_mappings_.resize(settings.iomap_slots);
  protocol::Setup setup{.queues = queue_pair_.get(),
                        .completions = inbox_.get(),
                        .framing = {limits.is_iwarp, granted->inline_bytes, {}},
                        .inline_data_bytes = options.inline_bytes,
                        .send_depth = options.send_queue_size,
                        .signals_all = !limits.flushes_exactly,
                        .grant = static_cast<std::uint16_t>(options.receive_queue_size),
                        .first_sequence = progress.tuning().first_sequence,
                        .receive_words = {},
                        .table = {},
                        .mappings = peer_mappings_};
  if (is_local) {
    Result<std::unique_ptr<LocalRings>> rings = LocalRings::make(*queue_pair_, options, setup);
    if (!rings) return rings.error();
    local_rings_ = std::move(*rings);
    return setup;
  }
  const BufferPolicy& policy = progress.tuning().buffers;
  Status status = provide_local_memory(policy, settings, setup);
  if (status) status = provide_exposed_memory(policy, settings, setup);
  if (!status) return status.error();
  rings_.emplace(progress, *queue_pair_, settings, setup);
  if (options.receive_buffer_bytes == Options::kAutomatic) setup.receive_supply = &*rings_;
  return setup;
}

void StreamResources::close() {
  unmap_all();
  if (inbox_) inbox_->close();
}

Result<transport::QueueSizes> StreamResources::create_queues(Progress& progress,
                                                             const QueuePool::Applicant& owner,
                                                             Options& options) {
  transport::Device& device = *queue_pair_->info().device;
  const std::uint32_t deepest = device.limits().max_queue_depth;
  if (deepest < Options::kMinQueueSize) return kQueuesTooSmall;
  const transport::QueueSizes wanted{std::min(options.send_queue_size, deepest),
                                     std::min(options.receive_queue_size + kSpare, deepest),
                                     std::max(options.inline_bytes, kEntryBytes)};
  Result<std::unique_ptr<Inbox>> inbox =
      progress.queues().join(owner, device, wanted.send_depth + wanted.receive_depth);
  if (!inbox) return inbox.error();
  inbox_ = std::move(*inbox);

  const Result<transport::QueueSizes> granted = queue_pair_->create(wanted, inbox_->queue());
  if (!granted) return granted;
  if (std::min(granted->send_depth, granted->receive_depth) < Options::kMinQueueSize) {
    return kQueuesTooSmall;
  }
  if (const Status opened = inbox_->open(queue_pair_->info().number); !opened)
    return opened.error();
  options.send_queue_size = std::min(wanted.send_depth, granted->send_depth);
  options.receive_queue_size = std::min(wanted.receive_depth, granted->receive_depth) - kSpare;
  options.inline_bytes = std::min(options.inline_bytes, granted->inline_bytes);
  return granted;
}

Status StreamResources::provide_local_memory(const BufferPolicy& policy, const Settings& settings,
                                             protocol::Setup& setup) {
  const std::uint32_t scratch =
      setup.framing.max_inline_bytes < kEntryBytes ? setup.send_depth * kEntryBytes : 0;
  const std::uint32_t words =
      setup.framing.is_iwarp ? (setup.grant + kSpare) * protocol::ReceiveQueue::kWordBytes : 0;
  const std::size_t offset = ring_offset(scratch + words);
  const std::size_t ring = first_size(settings.options.send_buffer_bytes, policy.first_send_bytes);
  const Result<Region*> region = allocate(offset + ring, Access::kLocal, settings.ring_ordering());
  if (!region) return region.error();

  const transport::LocalBuffer all = local_buffer(**region);
  setup.framing.slot_scratch = {all.data, scratch, all.key};
  setup.receive_words = {all.data + scratch, words, all.key};
  setup.send_ring = {all.data + offset, static_cast<std::uint32_t>(ring), all.key};
  return {};
}

Status StreamResources::provide_exposed_memory(const BufferPolicy& policy, const Settings& settings,
                                               protocol::Setup& setup) {
  const std::size_t table =
      protocol::PeerBuffers::kTableBytes + settings.iomap_slots * protocol::Mapping::kBytes;
  const std::size_t ring =
      first_size(settings.options.receive_buffer_bytes, policy.first_receive_bytes);
  // The peer may write an iomap slot twice in a row, so the table is never relaxed.
  const bool is_table_apart = settings.ring_ordering() == Ordering::kRelaxed;
  const std::size_t offset = is_table_apart ? 0 : ring_offset(table);
  Result<Region*> region = allocate(offset + ring, Access::kRemoteWrite, settings.ring_ordering());
  if (!region) return region.error();
  setup.receive_ring = {(*region)->bytes().subspan(offset), (*region)->remote_key()};

  if (is_table_apart) region = allocate(table, Access::kRemoteWrite, Ordering::kStrict);
  if (!region) return region.error();
  setup.table = {(*region)->bytes().first(table), (*region)->remote_key()};
  return {};
}

Result<Region*> StreamResources::allocate(std::size_t bytes, Access access, Ordering ordering) {
  Result<std::unique_ptr<Region>> region = queue_pair_->allocate(bytes, access, ordering);
  if (!region) return region.error();
  return regions_.emplace_back(std::move(*region)).get();
}

Result<std::uint32_t> StreamResources::map(std::span<std::byte> memory, std::uint32_t slots) {
  if (local_rings_) return protocol::kNoMappings;
  if (memory.empty() || memory.size() > UINT32_MAX) return kBadMapping;
  const auto slot = static_cast<std::uint32_t>(std::find(mapped_.begin(), mapped_.end(), nullptr) -
                                               mapped_.begin());
  if (slot >= slots) return kNoIomapSlot;
  Result<std::unique_ptr<Region>> region = queue_pair_->expose(memory);
  if (!region) return region.error();
  if (slot == mapped_.size()) mapped_.emplace_back();
  mapped_[slot] = std::move(*region);
  return slot;
}

std::optional<protocol::Entry> StreamResources::mapped_at(std::uint32_t slot) const {
  if (!mapped_.at(slot)) return std::nullopt;
  return exposed_buffer(*mapped_[slot]).entry();
}

Status StreamResources::unmap(std::span<std::byte> memory) {
  for (std::unique_ptr<Region>& region : mapped_) {
    if (region && region->bytes().data() == memory.data() &&
        region->bytes().size() == memory.size()) {
      region.reset();
      return {};
    }
  }
  return kNotMapped;
}

}  // namespace weir::sockets
