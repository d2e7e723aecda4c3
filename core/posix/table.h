// Which descriptor numbers are Weir's. Looking one up takes no lock.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "core/posix/file.h"

namespace weir::posix::table {

// Counts a file's numbers and the calls that are using it, as the kernel does. Descriptions are
// reused but never freed, which makes it safe to touch one that has just been closed.
struct alignas(64) Description {
  std::atomic<unsigned> references = 0;
  FastPaths paths;
  std::shared_ptr<File> file;
  std::vector<int> numbers;  // They need the table's lock.
};

inline constexpr unsigned kPageSize = 1024;
inline constexpr unsigned kPages = 1024;  // A higher number is left to the kernel.

using Slot = std::atomic<Description*>;
using Page = std::array<Slot, kPageSize>;

inline constinit std::array<std::atomic<Page*>, kPages> pages{};

// What the slots of Weir's own descriptors point to. A forked child keeps only the second kind.
// They are never destroyed, as calls may come while the process exits.
union Mark {
  constexpr Mark() : unused() {}
  ~Mark() {}  // NOLINT(modernize-use-equals-default): that would be a deleted one.
  char unused;
  Description description;
};
inline constinit Mark private_mark;
inline constinit Mark inherited_mark;

// Null for a descriptor that Weir has nothing to do with.
inline Description* peek(int fd) {
  const auto number = static_cast<unsigned>(fd);
  if (number >= kPages * kPageSize) return nullptr;
  const Page* const page = pages[number / kPageSize].load(std::memory_order_acquire);
  return page == nullptr ? nullptr : (*page)[number % kPageSize].load(std::memory_order_acquire);
}

inline bool is_own(const Description* slot) {
  return slot == &private_mark.description || slot == &inherited_mark.description;
}
inline bool is_own(int fd) { return is_own(peek(fd)); }

inline bool has_file(const Description* slot) { return slot != nullptr && !is_own(slot); }
inline bool has_file(int fd) { return has_file(peek(fd)); }

// Keeps a file open. The last one closes it, so hold no lock when it goes. One from before a fork
// counts for nothing in the child.
class Reference {
 public:
  Reference() = default;
  explicit Reference(Description* counted) : description_(counted) {}
  Reference(Reference&& other) noexcept : description_(other.release()), era_(other.era_) {}
  Reference& operator=(Reference other) noexcept {
    std::swap(description_, other.description_);
    std::swap(era_, other.era_);
    return *this;
  }
  ~Reference() {
    if (description_ != nullptr && era_ == fork_era() && --description_->references == 0) {
      close(*description_);
    }
  }

  explicit operator bool() const { return description_ != nullptr; }
  File* operator->() const { return description_->file.get(); }
  File& operator*() const { return *description_->file; }

  // The file if it is a `Kind`, and otherwise null.
  template <typename Kind>
  [[nodiscard]] Kind* as() const {
    return *this && Kind::is((*this)->kind()) ? static_cast<Kind*>(&**this) : nullptr;
  }

  Description* release() { return std::exchange(description_, nullptr); }

 private:
  static void close(Description& description);

  Description* description_ = nullptr;
  unsigned era_ = fork_era();
};

// Empty if its last reference has gone.
inline Reference refer_to(Description& description) {
  unsigned count = description.references.load(std::memory_order_relaxed);
  while (count != 0 && !description.references.compare_exchange_weak(count, count + 1)) {
  }
  return Reference(count != 0 ? &description : nullptr);
}

// Empty unless `fd` has a file.
inline Reference find(int fd) {
  for (;;) {
    Description* const description = peek(fd);
    if (!has_file(description)) return {};
    Reference reference = refer_to(*description);
    if (reference && peek(fd) == description) return reference;
  }
}

// The rest needs the thread to be inside Weir, and to hold no file's lock unless it says otherwise.

// Gives a new file its first number. False if the number is too high.
bool install(int fd, std::shared_ptr<File> file);

// The kernel has just made `copy` from `fd`.
void duplicate(int fd, int copy);

// Call it before the kernel closes `fd`.
void remove(int fd);

// For Weir's own descriptors, with any lock. `mark` is one of the two above, or null.
void mark_own(int fd, Mark* mark);
unsigned own_count();

// The numbers in a range that have a file or a mark, in rising order.
std::vector<int> known_numbers(unsigned first = 0, unsigned last = ~0U);

// Each file once, in the order of their locks.
std::vector<Reference> all_files();

// Whether any number was ever entered.
bool was_ever_used();

// No file is added from the first on, and nothing changes from the second on. In the child, Weir's
// private descriptors are closed.
void stop_growth_for_fork();
void before_fork();
void after_fork_in_parent();
void after_fork_in_child();

}  // namespace weir::posix::table
