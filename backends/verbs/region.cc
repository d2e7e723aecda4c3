#include "backends/verbs/region.h"

#include <sys/mman.h>

#include <cerrno>
#include <utility>

#include "backends/verbs/failures.h"
#include "backends/verbs/handles.h"

namespace weir::verbs {
namespace {

constexpr Error kCannotMap{std::errc::not_enough_memory,
                           "no memory is left for RDMA buffers; use smaller buffers"};
constexpr Error kCannotRegister{
    std::errc::no_buffer_space,
    "the RDMA device refused to register a buffer; use smaller buffers"};

constexpr Error kNotWritable{std::errc::bad_address,
                             "only mapped, writable memory can be exposed to a peer"};

struct Unmap {
  std::size_t bytes;
  void operator()(void* start) const { munmap(start, bytes); }
};
using Pages = std::unique_ptr<void, Unmap>;

class Region final : public transport::Region {
 public:
  Region(std::span<std::byte> bytes, Pages pages, Handle<ibv_mr> registration)
      : bytes_(bytes), pages_(std::move(pages)), registration_(std::move(registration)) {}

  std::span<std::byte> bytes() const override { return bytes_; }
  std::uint32_t local_key() const override { return registration_->lkey; }
  std::uint32_t remote_key() const override { return registration_->rkey; }

 private:
  std::span<std::byte> bytes_;
  Pages pages_;                  // Null if they are the caller's.
  Handle<ibv_mr> registration_;  // Goes first, so the adapter never has a key to freed pages.
};

Result<std::unique_ptr<transport::Region>> register_region(ibv_pd& domain,
                                                           std::span<std::byte> bytes,
                                                           transport::Access access, Pages pages) {
  // No relaxed ordering, so a completion never overtakes the bytes of an earlier write.
  unsigned rights = IBV_ACCESS_LOCAL_WRITE;
  if (access != transport::Access::kLocal) rights |= IBV_ACCESS_REMOTE_WRITE;
  if (access == transport::Access::kRemoteAll)
    rights |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  Handle<ibv_mr> registration(ibv_reg_mr(&domain, bytes.data(), bytes.size(), rights));
  if (!registration)
    return errno == EFAULT ? kNotWritable : pinning_failure(errno, kCannotRegister);
  return {std::make_unique<Region>(bytes, std::move(pages), std::move(registration))};
}

}  // namespace

Result<std::unique_ptr<transport::Region>> allocate_region(ibv_pd& domain, std::size_t bytes,
                                                           transport::Access access) {
  void* const start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return kCannotMap;
  Pages pages(start, Unmap{bytes});

  // After a fork, copy-on-write could move the parent off the pages that the adapter uses.
  if (madvise(start, bytes, MADV_DONTFORK) != 0) return kCannotMap;
  return register_region(domain, {static_cast<std::byte*>(start), bytes}, access, std::move(pages));
}

Result<std::unique_ptr<transport::Region>> expose_region(ibv_pd& domain,
                                                         std::span<std::byte> memory) {
  return register_region(domain, memory, transport::Access::kRemoteWrite, nullptr);
}

}  // namespace weir::verbs
