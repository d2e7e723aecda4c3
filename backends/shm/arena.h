#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "backends/linux/sparse_file.h"
#include "backends/shm/control_page.h"
#include "backends/shm/descriptors.h"
#include "core/transport/requests.h"
#include "weir/result.h"

namespace weir::shm {

// A mapping of one end's memory: its control page, and then its regions. The memory is a memfd that
// cannot shrink, so no part of the mapping can vanish. It is sparse, and of one size, so a region
// costs no descriptor and no message.
class Arena {
 public:
  static constexpr std::size_t kBytes = std::size_t{5} * 1024 * 1024;

  static Result<Descriptor> make_file(Descriptors& descriptors);

  // Whether a stranger's descriptor is such a file. It asks nothing of any other file system.
  static bool is_file(int descriptor);

  // A bypass's is kept, and has no use for the control page.
  enum class InChild : std::uint8_t { kGone, kKept };
  static Result<Arena> map(Descriptors& descriptors, const Descriptor& file,
                           InChild in_child = InChild::kGone);

  [[nodiscard]] ControlPage& control() const { return *static_cast<ControlPage*>(pages_.get()); }

  // Nothing unless all of them lie behind the control page.
  [[nodiscard]] std::optional<std::span<std::byte>> at(std::uint64_t offset,
                                                       std::size_t bytes) const;

  // Nothing unless all of them lie in the window that has this key.
  [[nodiscard]] std::optional<std::span<std::byte>> at(transport::RemoteAddress start,
                                                       std::size_t bytes) const;

  [[nodiscard]] std::uint32_t offset_of(const std::byte* place) const {
    return static_cast<std::uint32_t>(place - static_cast<const std::byte*>(pages_.get()));
  }

 private:
  explicit Arena(os::Pages pages) : pages_(std::move(pages)) {}

  os::Pages pages_;
};

inline Status back_pages(std::span<std::byte> bytes) {
  return os::back_pages(bytes) ? Status{} : kNoMemory;
}

}  // namespace weir::shm
