#include "backends/linux/status/entry.h"

#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/linux/status/segment.h"

namespace weir::status {
namespace {

// Zero-filled, or null.
Segment* make_segment() {
  const int saved_errno = errno;
  Segment* segment = nullptr;
  if (const int id = shmget(IPC_PRIVATE, sizeof(Segment), IPC_CREAT | 0600); id >= 0) {
    void* const memory = shmat(id, nullptr, 0);
    shmctl(id, IPC_RMID, nullptr);
    if (memory != MAP_FAILED) segment = static_cast<Segment*>(memory);
  }
  if (segment != nullptr) {
    madvise(segment, sizeof(Segment), MADV_DONTFORK);  // Or a child would keep it alive.
    segment->version = Segment::kVersion;
    segment->magic.store(Segment::kMagic, std::memory_order_release);
  }
  errno = saved_errno;
  return segment;
}

void write_label(Record& record, const Label& label) {
  const auto words = std::bit_cast<Record::Words>(label);
  ++record.edits;
  for (std::size_t i = 0; i < words.size(); ++i) {
    record.label[i].store(words[i], std::memory_order_release);
  }
  ++record.edits;
}

}  // namespace

// The records of one process. A forked child leaves its parent's alone, lock and all.
class Entry::Table {
 public:
  static Table& of_this_process() {
    Table* seen = current_.load();
    if (seen != nullptr && (seen->is_ours() || &seen->is_ours_ == &kNever)) return *seen;
    auto fresh = std::make_unique<Table>(seen);
    return current_.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
  }

  explicit Table(Table* parents) : parents_(parents) {}

  [[nodiscard]] bool is_ours() const { return is_ours_; }

  Record* take() {
    const std::scoped_lock lock(mutex_);
    if (!free_.empty()) {
      Record* const record = free_.back();
      free_.pop_back();
      return record;
    }
    if (segment_ == nullptr || segment_->records_used == Segment::kRecords) {
      segment_ = make_segment();
    }
    return segment_ == nullptr ? nullptr : &segment_->records[segment_->records_used++];
  }

  void give_back(Record* record) {
    const std::scoped_lock lock(mutex_);
    free_.push_back(record);
  }

 private:
  // A flag that any kind of fork clears, before any handler runs, and that takes no system call to
  // read. Without one nothing is listed.
  static const bool& make_flag() {
    const int saved_errno = errno;
    void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const bool works = page != MAP_FAILED && madvise(page, 1, MADV_WIPEONFORK) == 0;
    errno = saved_errno;
    return works ? *std::construct_at(static_cast<bool*>(page), true) : kNever;
  }

  static constexpr bool kNever = false;
  static inline std::atomic<Table*> current_ = nullptr;

  [[maybe_unused]] Table* const parents_;  // Only so that a leak checker finds it.
  const bool& is_ours_ = make_flag();
  std::mutex mutex_;
  Segment* segment_ = nullptr;  // The newest.
  std::vector<Record*> free_;
};

bool Entry::is_published() const { return record_ != nullptr && table_->is_ours(); }

void Entry::publish(const Description& description) {
  if (!is_published()) {
    table_ = &Table::of_this_process();
    record_ = table_->is_ours() ? table_->take() : nullptr;
    if (record_ == nullptr) return;
    std::construct_at(&record_->gauges);
  }
  Label label{};
  label.descriptor = description.descriptor;
  label.state = description.state;
  label.path = description.path;
  label.bypass = description.bypass;
  std::memcpy(&label.local, description.local.as_sockaddr(), description.local.sockaddr_length());
  std::memcpy(&label.peer, description.peer.as_sockaddr(), description.peer.sockaddr_length());
  description.reason.copy(label.reason.data(), Description::kMaxReasonBytes);
  write_label(*record_, label);
}

void Entry::withdraw() {
  if (is_published()) {
    write_label(*record_, {});
    table_->give_back(record_);
  }
  record_ = nullptr;
}

transport::Gauges* Entry::gauges() const { return is_published() ? &record_->gauges : nullptr; }

}  // namespace weir::status
