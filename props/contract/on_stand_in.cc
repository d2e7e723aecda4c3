// Runs the contract on the stand-in, which the native figures and the tests of real threads rest
// on.
#include "props/contract/this_host.h"

namespace weir::contract {
namespace {

class StandIn final : public ThisHost {
 public:
  using ThisHost::ThisHost;

  bool has_unreliable_services() const override { return false; }
};

}  // namespace

std::vector<Backend> backends() {
  static const Address kLoopback = Address::parse("127.0.0.1:0").value();
  static const Addresses kAddresses{kLoopback, kLoopback};
  return through_both_post_paths<StandIn>(kAddresses);
}

}  // namespace weir::contract
