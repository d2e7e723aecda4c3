// Runs the contract on the shared-memory backend, with both sides in this process.
#include "backends/linux/runtime.h"
#include "backends/shm/transport.h"
#include "props/contract/testbed.h"

namespace weir::contract {
namespace {

class SharedMemory final : public Testbed {
 public:
  explicit SharedMemory(const char* address) : address_(Address::parse(address).value()) {}

  transport::Transport& transport(Side side) override {
    return side == Side::kClient ? client_ : server_;
  }
  transport::Runtime& runtime(Side /*side*/) override { return runtime_; }
  Address address(Side /*side*/) const override { return address_; }

  // Nothing is locked. The size of an arena is the limit that the suite meets.
  void limit_locked_memory(Side /*side*/, std::size_t /*bytes*/) override {}
  bool has_unreliable_services() const override { return false; }

 private:
  os::Runtime runtime_;
  shm::Transport client_;
  shm::Transport server_;
  const Address address_;
};

}  // namespace

std::vector<Backend> backends() {
  return {{"ipv4", [] { return std::make_unique<SharedMemory>("127.0.0.1:0"); }},
          {"ipv6", [] { return std::make_unique<SharedMemory>("[::1]:0"); }}};
}

}  // namespace weir::contract
