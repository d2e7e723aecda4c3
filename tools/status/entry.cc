#include "tools/status/entry.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "tools/status/segment.h"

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
    if (seen != nullptr && seen->is_ours()) return *seen;
    auto fresh = std::make_unique<Table>(seen);
    return current_.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
  }

  explicit Table(Table* parents) : parents_(parents) {}

  [[nodiscard]] bool is_ours() const { return owner_ == getpid(); }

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
  // The process number alone would do, but a descendant may be given a dead ancestor's.
  static void disown_in_child() {
    for (Table* table = current_.load(); table != nullptr; table = table->parents_) {
      if (!table->is_ours()) table->owner_ = 0;
    }
  }

  static inline std::atomic<Table*> current_ = nullptr;
  static inline const int kHandlerStatus = pthread_atfork(nullptr, nullptr, disown_in_child);

  Table* const parents_;
  pid_t owner_ = getpid();
  std::mutex mutex_;
  Segment* segment_ = nullptr;  // The newest.
  std::vector<Record*> free_;
};

bool Entry::is_published() const { return record_ != nullptr && table_->is_ours(); }

void Entry::publish(const Description& description) {
  if (!is_published()) {
    table_ = &Table::of_this_process();
    record_ = table_->take();
    if (record_ == nullptr) return;
    std::construct_at(&record_->gauges);
  }
  Label label{};
  label.descriptor = description.descriptor;
  label.state = description.state;
  label.path = description.path;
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

sockets::Gauges* Entry::gauges() const { return is_published() ? &record_->gauges : nullptr; }

}  // namespace weir::status
