#include "props/fuzz/fuzz.h"

#include "props/fuzz/campaign.h"
#include "props/run/simulate.h"

namespace weir::props {

FuzzReport fuzz(const FuzzOptions& options, const FuzzProgress& progress) {
  // A generated scenario takes milliseconds, so one that takes this long is spinning.
  constexpr auto kCpuLimit = std::chrono::seconds(5);
  return run_campaign(simulate, kCpuLimit, options, progress);
}

}  // namespace weir::props
