#pragma once

#include <cerrno>
#include <mutex>
#include <set>
#include <utility>

#include "backends/shm/errors.h"
#include "weir/result.h"

namespace weir::shm {

class Descriptors;

// An open descriptor, or none.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(Descriptor&& other) noexcept
      : owner_(other.owner_), number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(owner_, other.owner_);
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int operator*() const { return number_; }

  void keep_in_children() const;

 private:
  friend class Descriptors;
  Descriptor(Descriptors& owner, int number) : owner_(&owner), number_(number) {}

  Descriptors* owner_ = nullptr;
  int number_ = -1;
};

// All of a transport's descriptors. A forked child closes its copies, or the parent's ports would
// outlive the parent, and its peers would not see it die. Any task may call it.
class Descriptors {
 public:
  // For a library inside a program that counts on having the low numbers. It gets each descriptor,
  // and returns the number that it moved it to. It gets one again if a forked child is to keep it.
  using Place = int (*)(int descriptor, bool is_inherited);
  void place_with(Place place) { place_ = place; }

  // `call` returns a new descriptor, or -1 and sets errno.
  template <typename Call>
  Result<Descriptor> open(Call call) {
    const auto no_fork = delay_forks();
    const int number = call();
    if (number < 0) return failure(errno);
    return adopt(number);
  }

  // For a descriptor that was opened while forks were delayed.
  Descriptor adopt(int number);
  [[nodiscard]] std::unique_lock<std::recursive_mutex> delay_forks() {
    return std::unique_lock(mutex_);
  }

  void before_fork() { mutex_.lock(); }
  void after_fork_in_parent() { mutex_.unlock(); }
  void after_fork_in_child();

 private:
  friend class Descriptor;

  Place place_ = nullptr;
  std::recursive_mutex mutex_;
  std::set<int> open_;
};

// Closes a descriptor that a stranger sent. That can take for as long as the stranger likes, as for
// a lingering socket, so it gets a thread of its own.
void close_apart(int number);

}  // namespace weir::shm
