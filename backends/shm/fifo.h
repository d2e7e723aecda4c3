#pragma once

#include <cstddef>
#include <vector>

#include "core/transport/assert.h"

namespace weir::shm {

// A queue that allocates only when it is made.
template <typename Item>
class Fifo {
 public:
  explicit Fifo(std::size_t capacity) : items_(capacity) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] bool is_full() const { return size_ == items_.size(); }

  // Where the next item will lie, counted from 0. No other lies there until it is popped.
  [[nodiscard]] std::size_t next_place() const {
    WEIR_ASSERT(!is_full());
    return (head_ + size_) % items_.size();
  }

  void push(const Item& item) {
    items_[next_place()] = item;
    ++size_;
  }

  [[nodiscard]] const Item& front() const {
    WEIR_ASSERT(!empty());
    return items_[head_];
  }

  Item pop() {
    const Item item = front();
    head_ = (head_ + 1) % items_.size();
    --size_;
    return item;
  }

 private:
  std::vector<Item> items_;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace weir::shm
