#include "backends/verbs/region.h"

#include <cerrno>
#include <utility>

#include "backends/verbs/failures.h"

namespace weir::verbs {
namespace {

constexpr Error kCannotMap{std::errc::not_enough_memory,
                           "no memory is left for RDMA buffers; use smaller buffers"};
constexpr Error kCannotRegister{
    std::errc::no_buffer_space,
    "the RDMA device refused to register a buffer; use smaller buffers"};

constexpr Error kNotWritable{std::errc::bad_address,
                             "only mapped, writable memory can be exposed to a peer"};

class Region final : public transport::Region {
 public:
  Region(std::span<std::byte> bytes, Pages pages, PagePool* pool, ibv_mr* registration)
      : bytes_(bytes), pages_(std::move(pages)), pool_(pool), registration_(registration) {}
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

  // Pages to which the adapter may still have a key never go to another connection.
  ~Region() override {
    if (ibv_dereg_mr(registration_) == 0 && pool_ != nullptr) pool_->give_back(std::move(pages_));
  }

  std::span<std::byte> bytes() const override { return bytes_; }
  std::uint32_t local_key() const override { return registration_->lkey; }
  std::uint32_t remote_key() const override { return registration_->rkey; }

 private:
  std::span<std::byte> bytes_;
  Pages pages_;  // Null, and the pool too, if they are the caller's.
  PagePool* pool_;
  ibv_mr* registration_;
};

unsigned rights_for(transport::Access access, bool has_atomics) {
  unsigned rights = IBV_ACCESS_LOCAL_WRITE;
  if (access != transport::Access::kLocal) rights |= IBV_ACCESS_REMOTE_WRITE;
  if (access != transport::Access::kRemoteAll) return rights;
  rights |= IBV_ACCESS_REMOTE_READ;
  return has_atomics ? rights | IBV_ACCESS_REMOTE_ATOMIC : rights;
}

Result<std::unique_ptr<transport::Region>> register_region(ibv_pd& domain,
                                                           std::span<std::byte> bytes,
                                                           unsigned rights, Pages pages,
                                                           PagePool* pool) {
  ibv_mr* const registration = ibv_reg_mr(&domain, bytes.data(), bytes.size(), rights);
  if (registration == nullptr) {
    return errno == EFAULT ? kNotWritable : pinning_failure(errno, kCannotRegister);
  }
  return {std::make_unique<Region>(bytes, std::move(pages), pool, registration)};
}

}  // namespace

Result<std::unique_ptr<transport::Region>> allocate_region(ibv_pd& domain, Device& device,
                                                           std::size_t bytes,
                                                           transport::Access access,
                                                           transport::Ordering ordering) {
  Pages pages = device.pages().take(bytes);
  if (!pages) return kCannotMap;
  const std::span memory(static_cast<std::byte*>(pages.get()), bytes);
  unsigned rights = rights_for(access, device.limits().has_atomics);
  // A kernel or a device that lacks it ignores it.
  if (ordering == transport::Ordering::kRelaxed) rights |= IBV_ACCESS_RELAXED_ORDERING;
  return register_region(domain, memory, rights, std::move(pages), &device.pages());
}

Result<std::unique_ptr<transport::Region>> expose_region(ibv_pd& domain,
                                                         std::span<std::byte> memory) {
  return register_region(domain, memory, rights_for(transport::Access::kRemoteWrite, false),
                         nullptr, nullptr);
}

}  // namespace weir::verbs
