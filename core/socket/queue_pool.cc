#include "core/socket/queue_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/transport/assert.h"

namespace weir::sockets {

Result<std::unique_ptr<Inbox>> QueuePool::join(const Applicant& applicant,
                                               transport::Device& device,
                                               std::uint32_t completions) {
  const auto admit = [&](std::shared_ptr<SharedQueue> queue) {
    return std::make_unique<Inbox>(std::move(queue), completions, applicant.member);
  };
  std::uint64_t total_capacity = 0;
  for (const auto& [key, known] : queues_) {
    std::shared_ptr<SharedQueue> queue = known.queue.lock();
    if (!queue || known.device != &device) continue;
    if (queue->reserve(completions)) return admit(std::move(queue));
    total_capacity += queue->capacity();
  }

  // Spare room is pinned too. With the rounding up, small queues double the room, and large ones
  // add at most half.
  constexpr std::uint64_t kSmallCapacity = 2048;
  std::uint64_t wanted = total_capacity < kSmallCapacity ? total_capacity : total_capacity / 3;
  if (!device.limits().shares_completion_queues) wanted = 0;

  // Where memory is short, a smaller queue may still be had.
  for (;; wanted /= 2) {
    Result<std::shared_ptr<SharedQueue>> queue = create(applicant, device, completions, wanted);
    if (queue) return admit(std::move(*queue));
    if (wanted <= completions) return queue.error();
  }
}

std::shared_ptr<SharedQueue> QueuePool::find(EventKey key) const {
  const Lock lock(*mutex_);
  const auto known = queues_.find(key);
  return known == queues_.end() ? nullptr : known->second.queue.lock();
}

Result<std::shared_ptr<SharedQueue>> QueuePool::create(const Applicant& applicant,
                                                       transport::Device& device,
                                                       std::uint32_t completions,
                                                       std::uint64_t capacity) {
  // Devices round one more than is asked for up to a power of two.
  capacity = std::bit_ceil(std::max<std::uint64_t>(capacity, completions) + 1) - 1;
  const auto size = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(capacity, device.limits().max_completions));
  auto created = device.create_completion_queue(size);
  if (!created) return created.error();

  const EventKey key{applicant.transport, (*created)->id()};
  // That holds for every queue that was made for just these completions.
  const bool is_exclusive = size / 2 < completions;
  auto queue = std::make_shared<SharedQueue>(runtime_, std::move(*created), size,
                                             is_exclusive ? applicant.mutex : nullptr);
  const bool has_room = queue->reserve(completions);
  WEIR_ASSERT(has_room);

  const Lock lock(*mutex_);
  std::erase_if(queues_, [](const auto& entry) { return entry.second.queue.expired(); });
  queues_.emplace(key, Known{&device, queue});
  reader_.list_channels_again();
  return queue;
}

}  // namespace weir::sockets
