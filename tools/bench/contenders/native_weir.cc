// Weir's C++ API, through its real verbs backend.
#include "tools/bench/contenders/native.h"
#include "tools/bench/harness/weir_end.h"
#include "weir/verbs.h"

namespace weir::bench {
namespace {

auto connect_ends(std::size_t /*message_bytes*/) {
  Listener listener = verbs_stack().listen(stand_in::any_port()).value();
  return std::pair{
      std::make_unique<WeirEnd<>>(verbs_stack().connect(listener.local_address()).value()),
      std::make_unique<WeirEnd<>>(listener.accept().value())};
}

}  // namespace
}  // namespace weir::bench

int main(int argc, char** argv) {
  return weir::bench::run_native(argc, argv, weir::bench::connect_ends);
}
