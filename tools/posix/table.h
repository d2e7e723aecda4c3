// Which descriptor numbers are Weir's. Looking one up takes no lock.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tools/posix/file.h"

namespace weir::posix::table {

// Counts a file's numbers and the calls that are using it, as the kernel does, so a socket that is
// closed during another thread's call stays open until that returns. Descriptions are reused but
// never freed, which makes it safe to count one that has just been closed.
struct alignas(64) Description {
  std::atomic<unsigned> references = 0;
  Lane lane;
  std::shared_ptr<File> file;
  Description* next_free = nullptr;
};

inline constexpr unsigned kPageSize = 1024;
inline constexpr unsigned kPages = 1024;  // A higher number is left to the kernel.

using Slot = std::atomic<Description*>;
using Page = std::array<Slot, kPageSize>;

inline constinit std::array<std::atomic<Page*>, kPages> pages{};

// What the slots of Weir's own descriptors point to. A forked child keeps only the second kind.
inline constinit Description private_mark;
inline constinit Description inherited_mark;

// Null for a descriptor that Weir has nothing to do with.
inline Description* peek(int fd) {
  const auto number = static_cast<unsigned>(fd);
  if (number >= kPages * kPageSize) return nullptr;
  const Page* const page = pages[number / kPageSize].load(std::memory_order_acquire);
  return page == nullptr ? nullptr : (*page)[number % kPageSize].load(std::memory_order_acquire);
}

inline bool is_own(const Description* slot) {
  return slot == &private_mark || slot == &inherited_mark;
}
inline bool is_own(int fd) { return is_own(peek(fd)); }

inline bool has_file(const Description* slot) { return slot != nullptr && !is_own(slot); }
inline bool has_file(int fd) { return has_file(peek(fd)); }

// Keeps a file open. The last one closes it, so hold no lock when it goes.
class Reference {
 public:
  Reference() = default;
  explicit Reference(Description* counted) : description_(counted) {}
  Reference(Reference&& other) noexcept : description_(other.release()) {}
  Reference& operator=(Reference other) noexcept {
    std::swap(description_, other.description_);
    return *this;
  }
  ~Reference() {
    if (description_ != nullptr && --description_->references == 0) close(*description_);
  }

  explicit operator bool() const { return description_ != nullptr; }
  File* operator->() const { return description_->file.get(); }
  File& operator*() const { return *description_->file; }

  // The file if it is a `Kind`, and otherwise null.
  template <typename Kind>
  [[nodiscard]] Kind* as() const {
    return *this && (*this)->kind() == Kind::kKind ? static_cast<Kind*>(&**this) : nullptr;
  }

  Description* release() { return std::exchange(description_, nullptr); }

 private:
  static void close(Description& description);

  Description* description_ = nullptr;
};

// Empty if its last reference has gone.
inline Reference refer_to(Description& description) {
  unsigned count = description.references.load(std::memory_order_relaxed);
  while (count != 0 && !description.references.compare_exchange_weak(count, count + 1)) {
  }
  return Reference(count != 0 ? &description : nullptr);
}

// Empty unless `fd` has a file.
Reference find(int fd);

// The rest needs the thread to be inside Weir.

bool refers_to(int fd, File& file);

// Gives a new file its first number. False if the number is too high.
bool install(int fd, std::shared_ptr<File> file);

// Call it before the kernel closes `fd`, and drop the result afterwards.
[[nodiscard]] Reference remove(int fd);

// Runs `duplicate`, which has the kernel copy `fd`, and returns its number or negated errno.
int duplicate(int fd, const std::function<int()>& duplicate);

// Runs `use` on the file's numbers, none of which is closed or added meanwhile.
void with_numbers(File& file, const std::function<void(const std::vector<int>&)>& use);

// `mark` is one of the two above, or null.
void mark_own(int fd, Description* mark);

// The numbers in a range that have a file or a mark, in rising order.
std::vector<int> known_numbers(unsigned first = 0, unsigned last = ~0U);

// Each file once, in the order of their locks.
std::vector<Reference> all_files();

// Whether any number was ever entered.
bool was_ever_used();

// In the child, each of `locked` gives way to its heir, and Weir's private descriptors are closed.
void before_fork();
void after_fork_in_parent();
void after_fork_in_child(const std::vector<Reference>& locked);

}  // namespace weir::posix::table
