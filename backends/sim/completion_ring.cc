#include "backends/sim/completion_ring.h"

#include <bit>

#include "backends/sim/driver.h"
#include "core/transport/assert.h"

namespace weir::sim {
namespace {

using mlx5::Cqe;
using mlx5::CqeOpcode;

constexpr std::uint32_t kCqeBytes = sizeof(Cqe);

// How much CPU time a task may owe and still look at a queue.
constexpr Picoseconds kSlack = 200 * kNanosecond;

}  // namespace

CompletionRing::CompletionRing(Environment& environment, Scheduler& scheduler, Adapter& adapter,
                               std::uint32_t capacity, bool purges)
    : environment_(environment),
      scheduler_(scheduler),
      adapter_(adapter),
      purges_(purges),
      memory_(std::size_t{std::bit_ceil(capacity + 1)} * kCqeBytes),
      cqn_(adapter.create_completion_queue(ring_, &record_)) {
  for (std::uint32_t count = 0; count < entries(); ++count) {
    mlx5::store(slot(count) + kCqeBytes - 1, Cqe::last_byte(CqeOpcode::kInvalid, 0, 0));
  }
}

CompletionRing::~CompletionRing() {
  WEIR_ASSERT(drivers_.empty());
  adapter_.destroy_completion_queue(cqn_);
}

std::byte* CompletionRing::slot(std::uint32_t count) const { return ring_.at(count * kCqeBytes); }

// The owner bit flips with each lap, so an entry of the lap before does not count.
bool CompletionRing::is_written(std::uint32_t count) const {
  const auto cqe = mlx5::load<Cqe>(slot(count));
  return cqe.opcode() != CqeOpcode::kInvalid &&
         cqe.opcode_owner == Cqe::last_byte(cqe.opcode(), count, entries());
}

void CompletionRing::attach(Driver& driver) { drivers_.emplace(driver.qpn(), &driver); }

void CompletionRing::detach(Driver& driver) {
  drivers_.erase(driver.qpn());
  std::uint32_t end = consumed_;
  for (; is_written(end); ++end) {
    const auto cqe = mlx5::load<Cqe>(slot(end));
    if (!purges_ && cqe.qpn() == driver.qpn()) orphans_.emplace(end, driver.complete(cqe));
  }
  if (purges_) purge(driver.qpn(), end);
}

// The adapter owns the ring's newer end, so the survivors move towards it.
void CompletionRing::purge(std::uint32_t qpn, std::uint32_t end) {
  std::uint32_t oldest_kept = end;
  while (end != consumed_) {
    auto cqe = mlx5::load<Cqe>(slot(--end));
    if (cqe.qpn() == qpn) continue;
    cqe.opcode_owner = Cqe::last_byte(cqe.opcode(), --oldest_kept, entries());
    mlx5::store(slot(oldest_kept), cqe);
  }
  consumed_ = oldest_kept;
  record_.consumed = consumed_ & mlx5::kMask24;
}

// Of the oldest CQE.
transport::Completion CompletionRing::translate(const Cqe& cqe) {
  if (const auto orphan = orphans_.extract(consumed_)) return orphan.mapped();
  return drivers_.at(cqe.qpn())->complete(cqe);
}

std::size_t CompletionRing::poll(std::span<transport::Completion> completions) {
  const Picoseconds cost = environment_.profile().cpu.poll;
  scheduler_.maybe_preempt();
  const Picoseconds start = scheduler_.task_time();
  scheduler_.spend(cost, kSlack);
  // A killed program must not live to see its own connections fail.
  if (scheduler_.current().is_killed) return 0;

  std::size_t found = 0;
  RequestTag first = kNoRequest;
  for (; found < completions.size() && is_written(consumed_); ++found, ++consumed_) {
    const auto cqe = mlx5::load<Cqe>(slot(consumed_));
    if (found == 0) first = cqe.request;
    scheduler_.work("read CQE", cost, kNoTime, cqe.request);
    completions[found] = translate(cqe);
  }
  scheduler_.trace(scheduler_.current(), "poll", start, cost, first);
  if (found != 0) {
    record_.consumed = consumed_ & mlx5::kMask24;
    scheduler_.current().idle_pauses = 0;
  }
  return found;
}

void CompletionRing::arm() {
  // A completion that lands here, after the caller's last poll, gives no event.
  scheduler_.maybe_preempt();
  scheduler_.work("arm", environment_.profile().cpu.arm, kSlack);
  record_.arm = (arm_sequence_ & 3) << 28 | (consumed_ & mlx5::kMask24);
  adapter_.write_arm_register({record_.arm, cqn_});
}

}  // namespace weir::sim
