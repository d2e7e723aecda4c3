#pragma once

#include <cstddef>
#include <span>

namespace weir::sim {

// Zeroed memory on pages of its own. Freed pages are kept for the next run, because mapping and
// faulting them in again would cost more than a short run does. Only the thread that holds the
// Kernel may use them.
class Pages {
 public:
  static constexpr std::size_t kPageBytes = 4096;

  explicit Pages(std::size_t bytes);  // Throws std::bad_alloc.
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

}  // namespace weir::sim
