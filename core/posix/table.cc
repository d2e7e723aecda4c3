#include "core/posix/table.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include "core/posix/libc.h"
#include "core/posix/signals.h"
#include "core/transport/assert.h"

namespace weir::posix::table {
namespace {

// Neither is ever on the path of a transfer.
constinit std::mutex growth_mutex;
constinit std::mutex mutex;
constinit std::atomic<bool> was_used = false;
constinit std::atomic<unsigned> marks = 0;

// These need the mutex.

std::deque<Description*>& free_descriptions() {
  static auto& all = *new std::deque<Description*>;
  return all;
}

Slot* slot_of(int fd) {
  const auto number = static_cast<unsigned>(fd);
  if (number >= kPages * kPageSize) return nullptr;
  std::atomic<Page*>& page = pages[number / kPageSize];
  if (page == nullptr) page = new Page{};
  was_used = true;
  return &(*page.load())[number % kPageSize];
}

// One whose last file still has a call in the kernel would pass that call on to the next.
Description* take_description() {
  std::deque<Description*>& free = free_descriptions();
  if (free.empty()) return new Description;
  Description* const oldest = free.front();
  free.pop_front();
  const KernelPath& path = oldest->paths.kernel;
  if (!path.has_calls(Direction::kInput) && !path.has_calls(Direction::kOutput)) return oldest;
  free.push_back(oldest);
  return new Description;
}

// The caller takes over the reference of what the number referred to.
Description* exchange(int fd, Description* description) {
  Slot* const slot = slot_of(fd);
  if (slot == nullptr) return nullptr;
  if (has_file(description)) {
    description->numbers.push_back(fd);
    ++description->references;
  }
  Description* const old = slot->exchange(description);
  marks += (is_own(description) ? 1U : 0U) - (is_own(old) ? 1U : 0U);
  if (!has_file(old)) return nullptr;
  std::erase(old->numbers, fd);
  return old;
}

}  // namespace

void Reference::close(Description& description) {
  const Inside inside;
  const std::shared_ptr<File> file = std::move(description.file);
  file->close();
  const std::scoped_lock lock(mutex);
  free_descriptions().push_back(&description);
}

bool install(int fd, std::shared_ptr<File> file) {
  WEIR_ASSERT(is_inside());
  if (has_file(fd)) remove(fd);  // It was closed behind Weir's back.
  const std::scoped_lock no_fork(growth_mutex);
  std::unique_lock lock(mutex);
  if (slot_of(fd) == nullptr) return false;
  Description* const description = take_description();
  lock.unlock();
  file->open(fd, description->paths);
  description->file = std::move(file);
  lock.lock();
  exchange(fd, description);
  return true;
}

void duplicate(int fd, int copy) {
  WEIR_ASSERT(is_inside() && fd != copy);
  if (has_file(copy)) remove(copy);
  const std::scoped_lock lock(mutex);
  exchange(copy, has_file(fd) ? peek(fd) : nullptr);
}

void remove(int fd) {
  WEIR_ASSERT(is_inside());
  std::unique_lock lock(mutex);
  Description* const old = exchange(fd, nullptr);
  if (old == nullptr) return;
  const int other = old->numbers.empty() ? -1 : old->numbers.front();
  lock.unlock();
  const Reference file(old);
  file->on_closing(fd, other, other < 0 && old->references != 1);
}

// The caller holds locks, so a file whose number was closed behind Weir's back stays as it is.
void mark_own(int fd, Mark* mark) {
  const std::scoped_lock lock(mutex);
  exchange(fd, mark != nullptr ? &mark->description : nullptr);
}

unsigned own_count() { return marks.load(std::memory_order_relaxed); }

std::vector<int> known_numbers(unsigned first, unsigned last) {
  std::vector<int> numbers;
  for (unsigned number = first; number <= std::min(last, kPages * kPageSize - 1); ++number) {
    if (pages[number / kPageSize] == nullptr) {
      number += kPageSize - 1 - number % kPageSize;
    } else if (peek(static_cast<int>(number)) != nullptr) {
      numbers.push_back(static_cast<int>(number));
    }
  }
  return numbers;
}

std::vector<Reference> all_files() {
  std::vector<Reference> files;
  for (const int fd : known_numbers()) {
    if (Reference file = find(fd)) files.push_back(std::move(file));
  }
  const auto rank = [](const Reference& file) { return std::pair(file->kind(), &*file); };
  std::sort(files.begin(), files.end(),
            [&](const Reference& a, const Reference& b) { return rank(a) < rank(b); });
  const auto same = [](const Reference& a, const Reference& b) { return &*a == &*b; };
  files.erase(std::unique(files.begin(), files.end(), same), files.end());
  return files;
}

bool was_ever_used() { return was_used; }

void stop_growth_for_fork() { growth_mutex.lock(); }

void before_fork() { mutex.lock(); }

void after_fork_in_parent() {
  mutex.unlock();
  growth_mutex.unlock();
}

void after_fork_in_child() {
  for (const int fd : known_numbers()) {
    Description* const description = peek(fd);
    if (description == &private_mark.description) {
      exchange(fd, nullptr);
      libc::close(fd);
    } else if (has_file(description) && fd == description->numbers.front()) {
      // A signal handler may have forked, and may return to a call that still uses the file.
      const auto numbers = static_cast<unsigned>(description->numbers.size());
      if (description->references.exchange(numbers) > numbers + 1) {
        static auto& in_use = *new std::vector<std::shared_ptr<File>>;
        in_use.push_back(description->file);
      }
    }
  }
  after_fork_in_parent();
}

}  // namespace weir::posix::table
