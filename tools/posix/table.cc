#include "tools/posix/table.h"

#include <algorithm>
#include <map>

#include "tools/posix/libc.h"
#include "tools/posix/signals.h"

namespace weir::posix::table {
namespace {

// For every change. It is never on the path of a transfer.
constinit std::mutex mutex;
constinit Description* first_free = nullptr;
constinit std::atomic<bool> was_used = false;

// These need the mutex.

Slot* slot_of(int fd) {
  const auto number = static_cast<unsigned>(fd);
  if (number >= kPages * kPageSize) return nullptr;
  std::atomic<Page*>& page = pages[number / kPageSize];
  if (page == nullptr) page = new Page{};
  was_used = true;
  return &(*page.load())[number % kPageSize];
}

Description* describe(std::shared_ptr<File> file) {
  Description* description = first_free != nullptr ? first_free : new Description;
  first_free = description->next_free;
  file->lane = &description->lane;
  description->file = std::move(file);
  return description;
}

// Returns what the number referred to.
Reference replace(int fd, Description* description) {
  Slot* const slot = slot_of(fd);
  if (slot == nullptr) return {};
  if (description != nullptr && !is_own(description)) {
    description->file->numbers.push_back(fd);
    ++description->references;
  }
  Description* const old = slot->exchange(description);
  if (old == nullptr || is_own(old)) return {};
  std::vector<int>& numbers = old->file->numbers;
  numbers.erase(std::ranges::find(numbers, fd));
  return Reference(old);
}

}  // namespace

void Reference::close(Description& description) {
  const Inside inside;
  const std::shared_ptr<File> file = std::move(description.file);
  file->close();
  const std::scoped_lock lock(mutex);
  description.next_free = std::exchange(first_free, &description);
}

Reference find(int fd) {
  for (;;) {
    Description* const description = peek(fd);
    if (description == nullptr || is_own(description)) return {};
    Reference reference = refer_to(*description);
    if (reference && peek(fd) == description) return reference;
  }
}

bool refers_to(int fd, File& file) {
  const std::scoped_lock lock(mutex);
  return std::ranges::find(file.numbers, fd) != file.numbers.end();
}

bool install(int fd, std::shared_ptr<File> file) {
  Reference stale;  // The number was closed behind Weir's back.
  const std::scoped_lock lock(mutex);
  if (slot_of(fd) == nullptr) return false;
  stale = replace(fd, describe(std::move(file)));
  return true;
}

Reference remove(int fd) {
  const std::scoped_lock lock(mutex);
  return replace(fd, nullptr);
}

int duplicate(int fd, const std::function<int()>& duplicate) {
  Reference replaced;
  const std::scoped_lock lock(mutex);
  const int copy = duplicate();
  if (copy >= 0 && copy != fd) replaced = replace(copy, has_file(fd) ? peek(fd) : nullptr);
  return copy;
}

void with_numbers(File& file, const std::function<void(const std::vector<int>&)>& use) {
  const std::scoped_lock lock(mutex);
  use(file.numbers);
}

void mark_own(int fd, Description* mark) {
  const std::scoped_lock lock(mutex);
  // The caller holds locks, so a file whose number was closed behind Weir's back must stay open.
  replace(fd, mark).release();
}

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

void before_fork() { mutex.lock(); }

void after_fork_in_parent() { mutex.unlock(); }

void after_fork_in_child(const std::vector<Reference>& locked) {
  std::map<Description*, std::vector<int>> inherited;
  for (const int fd : known_numbers()) {
    if (peek(fd) == &inherited_mark) continue;
    Description* const old = slot_of(fd)->exchange(nullptr);
    if (old == &private_mark) {
      libc::close(fd);
    } else {
      ++old->references;  // For good: no call of the parent's may close it here.
      inherited[old].push_back(fd);
    }
  }
  mutex.unlock();

  // Sockets first, so that an epoll set finds the heirs of its members.
  std::for_each(locked.rbegin(), locked.rend(), [](const Reference& file) { file->bequeath(); });
  const std::scoped_lock lock(mutex);
  for (const auto& [old, numbers] : inherited) {
    if (!old->file->heir()) continue;
    Description* const description = describe(old->file->heir());
    for (const int fd : numbers) replace(fd, description);
  }
}

}  // namespace weir::posix::table
