#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "props/stand_in/spin_lock.h"
#include "props/stand_in/timing.h"

namespace weir::stand_in {

// How many of a work queue's requests have given back their slots. As on an adapter, that happens
// only when their completion, or a later one, is polled.
using Retired = std::atomic<std::uint64_t>;

class CompletionQueue : public ibv_cq {
 public:
  explicit CompletionQueue(const ibv_cq& description);

  // It can be polled from `due` on, which sets `retired` to `count`. An overrun ends the process,
  // or as a quirk only the queue.
  void push(const ibv_wc& completion, Clock::time_point due, Retired& retired, std::uint64_t count);
  int poll(int most, ibv_wc* completions);
  void arm();

  // For a work queue that is going. Its completions stay, as on Soft-RoCE.
  void forget(const Retired& retired);

  std::atomic<unsigned> work_queues = 0;  // That complete here.

 private:
  friend class CompletionChannel;

  struct Entry {
    ibv_wc completion;
    Clock::time_point due;
    Retired* retired;
    std::uint64_t count;
  };

  Entry& entry(std::uint64_t number) { return entries_[number & mask_]; }
  [[gnu::cold]] void overrun();

  SpinLock lock_;
  std::vector<Entry> entries_;  // A power of two of them.
  std::uint64_t mask_;
  std::uint64_t pushed_ = 0;
  std::uint64_t polled_ = 0;
  bool is_armed_ = false;
  bool has_overrun_ = false;

  // The channel's, under its lock.
  CompletionQueue* next_in_channel_ = nullptr;
  Clock::time_point event_due_;
  unsigned events_to_give_ = 0;
  unsigned events_to_acknowledge_ = 0;
};

}  // namespace weir::stand_in
