// Runs the contract on the stand-in, on which the native figures and the tests of real threads
// rest.
#include <cerrno>

#include "props/contract/this_host.h"
#include "props/stand_in/device_address.h"
#include "props/stand_in/quirks.h"

namespace weir::contract {
namespace {

using stand_in::Quirks;

class StandIn final : public ThisHost {
 public:
  explicit StandIn(const Quirks& quirks)
      : ThisHost(verbs::PostPath::kBest, {stand_in::any_port(), stand_in::any_port()}) {
    stand_in::quirks = quirks;
  }

  // The stand-in refuses, and the backend asks the kernel for the reason.
  void limit_locked_memory(Side side, std::size_t bytes) override {
    obey_locked_memory_limit();
    ThisHost::limit_locked_memory(side, bytes);
    stand_in::quirks.locked_memory_bytes = bytes;
  }
  bool has_unreliable_services() const override { return false; }
};

Backend backend(std::string name, const Quirks& quirks) {
  return {std::move(name), [quirks] { return std::make_unique<StandIn>(quirks); }};
}

}  // namespace

std::vector<Backend> backends() {
  constexpr std::uint32_t kChelsio = 0x1425;
  return {backend("plain", {}),
          backend("builder", {.link = stand_in::Link::kInfiniBand,
                              .builder = stand_in::Builder::kWorks,
                              .rounds_depths_up = true,
                              .reuses_numbers = true}),
          backend("iwarp", {.vendor_id = kChelsio,
                            .link = stand_in::Link::kIwarp,
                            .answer_to_posts_in_error = -EINVAL,
                            .flushes_in_software = true})};
}

}  // namespace weir::contract
