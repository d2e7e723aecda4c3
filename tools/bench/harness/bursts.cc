#include "tools/bench/harness/bursts.h"

#include <cstring>
#include <stdexcept>

#include "props/pattern/pattern.h"

namespace weir::bench {
namespace {

constexpr std::size_t kSteps = 31;
constexpr std::size_t kStepBytes = 64;
constexpr std::size_t kLargeBytes = 1024;

bool are_equal(ConstBytes one, ConstBytes other) {
  return std::memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace

Bursts::Bursts(const Trial& trial)
    : message_bytes_(trial.bytes),
      burst_bytes_(message_bytes_ * trial.burst),
      table_(props::pattern(burst_bytes_ + kSteps * kStepBytes)) {}

ConstBytes Bursts::next() {
  if (++step_ == kSteps) step_ = 0;
  return ConstBytes(table_).subspan(step_ * kStepBytes, burst_bytes_);
}

void Bursts::verify(ConstBytes burst, Check check) {
  const ConstBytes right = next();
  bool is_right = true;
  if (check == Check::kEveryByte || message_bytes_ < kLargeBytes) {
    is_right = are_equal(burst, right);
  } else {
    for (std::size_t start = 0; start < burst.size(); start += message_bytes_) {
      for (const std::size_t at : {start, start + message_bytes_ - kStepBytes}) {
        is_right &= are_equal(burst.subspan(at, kStepBytes), right.subspan(at, kStepBytes));
      }
    }
  }
  if (!is_right) throw std::runtime_error("a message arrived with wrong bytes; report a bug");
}

}  // namespace weir::bench
