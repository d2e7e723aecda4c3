#include "tools/bench/harness/bursts.h"

#include <cstring>
#include <stdexcept>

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
      step_(kStepBytes),
      period_(kSteps * kStepBytes),
      table_(props::pattern(burst_bytes_ + period_)) {}

Bursts::Bursts(std::size_t message_bytes, props::Pattern::Shape shape)
    : message_bytes_(message_bytes),
      burst_bytes_(message_bytes),
      step_(message_bytes),
      period_(shape.period),
      table_(props::Pattern(message_bytes, shape).table()) {}

ConstBytes Bursts::next() {
  const ConstBytes burst = ConstBytes(table_).subspan(offset_, burst_bytes_);
  offset_ += step_;
  if (offset_ >= period_) offset_ %= period_;
  return burst;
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
  if (!is_right) {
    throw std::runtime_error(
        "a message arrived with wrong bytes; check the adapter and the link, or report a bug");
  }
}

}  // namespace weir::bench
