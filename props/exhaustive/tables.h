// The containers of the search. Node-based ones would take most of its time and memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weir::props::exhaustive {

// A short queue with no pointer in it. Equal queues have equal bytes.
template <typename Item, std::size_t kCapacity>
class Queue {
 public:
  [[nodiscard]] std::uint8_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const Item* begin() const { return items_.data(); }
  [[nodiscard]] const Item* end() const { return begin() + size_; }
  const Item& operator[](std::size_t index) const { return items_[index]; }

  void push(const Item& item) { items_.at(size_++) = item; }

  Item pop() {
    const Item first = items_[0];
    std::copy(begin() + 1, end(), items_.begin());
    items_[--size_] = {};
    return first;
  }

  bool operator==(const Queue&) const = default;

  void truncate(std::size_t size) {
    while (size_ > size) items_[--size_] = {};
  }

 private:
  std::array<Item, kCapacity> items_{};
  std::uint8_t size_ = 0;
};

// Gives each distinct value a number, from 0 up. Values are told apart by all their bytes,
// padding too.
template <typename Value>
class Numbering {
  static_assert(std::is_trivially_copyable_v<Value>);

 public:
  std::uint32_t number_of(const Value& value) {
    if (const auto known = numbers_.find(bytes_of(value)); known != numbers_.end()) {
      return known->second;
    }
    Value& kept = values_.emplace_back();
    std::memcpy(static_cast<void*>(&kept), &value, sizeof value);
    return numbers_[bytes_of(kept)] = static_cast<std::uint32_t>(values_.size() - 1);
  }

  const Value& operator[](std::uint32_t number) const { return values_[number]; }

 private:
  static std::string_view bytes_of(const Value& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
  }

  std::deque<Value> values_;
  std::unordered_map<std::string_view, std::uint32_t> numbers_;
};

// Maps pairs of numbers to numbers, by open addressing.
class PairMap {
 public:
  static constexpr std::uint32_t kAbsent = ~std::uint32_t{0};

  // A new pair has kAbsent, which the caller must replace. The next call may move it.
  std::uint32_t& at(std::uint32_t first, std::uint32_t second) {
    if (3 * used_ > 2 * slots_.size()) grow();
    Slot& slot = find(first, second);
    if (slot.value == kAbsent) {
      slot = {first, second, kAbsent};
      ++used_;
    }
    return slot.value;
  }

 private:
  struct Slot {
    std::uint32_t first = 0;
    std::uint32_t second = 0;
    std::uint32_t value = kAbsent;
  };

  Slot& find(std::uint32_t first, std::uint32_t second) {
    constexpr std::uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;
    std::uint64_t index = (first * kGoldenRatio + second) * kGoldenRatio >> 32;
    for (;; ++index) {
      Slot& slot = slots_[index & (slots_.size() - 1)];
      if (slot.value == kAbsent || (slot.first == first && slot.second == second)) return slot;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.value != kAbsent) find(slot.first, slot.second) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1024);
  std::size_t used_ = 0;
};

}  // namespace weir::props::exhaustive
