// The model's queues and tables. None allocates once it has reached its working size.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "sim/environment.h"

namespace weir::sim {

template <typename T>
class Fifo {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }

  T& operator[](std::size_t index) { return slots_[(head_ + index) & mask_]; }
  T& front() { return (*this)[0]; }
  T& back() { return (*this)[size_ - 1]; }

  // A slot for the caller to fill, which holds whatever its last user left.
  T& push() {
    if (slots_.empty() || size_ > mask_) grow();
    return (*this)[size_++];
  }

  // What the slot still owns is released only when the slot is used again.
  void pop() {
    ++head_;
    --size_;
  }
  void pop_back() { --size_; }

 private:
  void grow() {
    std::vector<T> larger(std::max<std::size_t>(8, 2 * size_));
    for (std::size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    slots_ = std::move(larger);
    mask_ = slots_.size() - 1;
    head_ = 0;
  }

  std::vector<T> slots_;
  std::size_t mask_ = 0;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

// Items that come due in the order in which they entered: a late one holds up those behind it.
template <typename T>
class Pipeline {
 public:
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] Picoseconds next_due() { return entries_.empty() ? kNoTime : entries_.front().due; }

  T& push(Picoseconds due) {
    Entry& entry = entries_.push();
    entry.due = due;
    return entry.item;
  }

  T& front() { return entries_.front().item; }
  void pop() { entries_.pop(); }

 private:
  struct Entry {
    Picoseconds due;
    T item;
  };

  Fifo<Entry> entries_;
};

// Items that come due by their times, and in the order in which they entered if those are equal.
template <typename T>
class Agenda {
 public:
  [[nodiscard]] bool empty() const { return heap_.empty(); }
  [[nodiscard]] Picoseconds next_due() const { return heap_.empty() ? kNoTime : heap_.front().due; }

  void push(Picoseconds due, T item) {
    heap_.push_back({due, entered_++, std::move(item)});
    std::push_heap(heap_.begin(), heap_.end());
  }

  T pop() {
    std::pop_heap(heap_.begin(), heap_.end());
    T item = std::move(heap_.back().item);
    heap_.pop_back();
    return item;
  }

 private:
  struct Entry {
    Picoseconds due;
    std::uint64_t order;
    T item;

    // The standard heap keeps its greatest on top.
    bool operator<(const Entry& other) const {
      return due != other.due ? due > other.due : order > other.order;
    }
  };

  std::vector<Entry> heap_;
  std::uint64_t entered_ = 0;
};

// Objects by number, from 1. No number is used twice, so work in flight may name one that is gone.
template <typename T>
class Table {
 public:
  [[nodiscard]] std::uint32_t next_number() const {
    return static_cast<std::uint32_t>(slots_.size() + 1);
  }

  T& add() { return *slots_.emplace_back(std::make_unique<T>()); }
  void remove(std::uint32_t number) { slots_[number - 1].reset(); }

  [[nodiscard]] T* find(std::uint32_t number) const {
    return number - 1 < slots_.size() ? slots_[number - 1].get() : nullptr;
  }

 private:
  std::vector<std::unique_ptr<T>> slots_;
};

}  // namespace weir::sim
