#include "props/stand_in/memory.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/transport/assert.h"
#include "props/stand_in/device.h"
#include "props/stand_in/queue_pair.h"
#include "props/stand_in/quirks.h"

#undef ibv_reg_mr

namespace weir::stand_in {
namespace {

// A key is a slot's index under a serial number, so a stale one opens nothing.
constexpr std::uint32_t kSlots = 1U << 17;

struct Slot {
  std::atomic<std::uint32_t> key;  // Zero unless the rest is valid.
  bool is_taken;
  unsigned rights;
  const ibv_pd* domain;
  std::uint64_t start;
  std::uint64_t length;
};

std::array<Slot, kSlots> slots;
std::mutex slots_mutex;
std::uint32_t last_key = kSlots;
std::size_t locked_bytes = 0;

}  // namespace

bool may_access(const ibv_pd* domain, std::uint32_t key, std::uint64_t address,
                std::uint64_t length, unsigned rights) {
  const Slot& slot = slots[key % kSlots];
  return key != 0 && slot.key.load(std::memory_order_acquire) == key && slot.domain == domain &&
         (slot.rights & rights) == rights && length <= slot.length &&
         address - slot.start <= slot.length - length;
}

std::ptrdiff_t regions_with(unsigned rights) {
  const std::scoped_lock lock(slots_mutex);
  return std::ranges::count_if(
      slots, [&](const Slot& slot) { return slot.is_taken && (slot.rights & rights) == rights; });
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  auto* domain = new Domain{};
  domain->context = context;
  ++users_of(context);
  return domain;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  auto* domain = static_cast<Domain*>(pd);
  WEIR_ASSERT(domain->pairs.empty() && domain->regions == 0);
  --users_of(pd->context);
  delete domain;
  return 0;
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  note_slow_call(__func__);
  const bool only_peer_writes =
      (access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)) == IBV_ACCESS_REMOTE_WRITE;
  const bool needs_atomics = (access & IBV_ACCESS_REMOTE_ATOMIC) != 0;  // The device has none.
  if (only_peer_writes || needs_atomics) return fail_with(EINVAL, nullptr);
  const std::scoped_lock lock(slots_mutex);
  if (locked_bytes + length > quirks.locked_memory_bytes) return fail_with(ENOMEM, nullptr);
  for (std::uint32_t tried = 0; tried < kSlots; ++tried) {
    const std::uint32_t key = ++last_key;
    Slot& slot = slots[key % kSlots];
    if (slot.is_taken || key == 0) continue;
    slot.is_taken = true;
    slot.rights = static_cast<unsigned>(access);
    slot.domain = pd;
    slot.start = reinterpret_cast<std::uintptr_t>(addr);
    slot.length = length;
    locked_bytes += length;
    slot.key.store(key, std::memory_order_release);
    ++static_cast<Domain*>(pd)->regions;
    return new ibv_mr{pd->context, pd, addr, length, 0, key, key};
  }
  return fail_with(ENOMEM, nullptr);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova,
                         unsigned access) {
  if (iova != reinterpret_cast<std::uintptr_t>(addr)) return fail_with(EOPNOTSUPP, nullptr);
  return ibv_reg_mr(pd, addr, length, static_cast<int>(access));
}

int ibv_dereg_mr(ibv_mr* mr) {
  Slot& slot = slots[mr->lkey % kSlots];
  slot.key = 0;
  {
    auto& domain = static_cast<Domain&>(*mr->pd);
    const std::scoped_lock lock(domain.mutex);
    for (QueuePair* pair : domain.pairs) pair->wait_for_copies();
    --domain.regions;
  }
  delete mr;
  const std::scoped_lock lock(slots_mutex);
  slot.is_taken = false;
  locked_bytes -= slot.length;
  return 0;
}

}  // extern "C"

}  // namespace weir::stand_in
