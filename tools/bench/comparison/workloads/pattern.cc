#include "tools/bench/comparison/workloads/pattern.h"

#include <cstring>
#include <random>
#include <stdexcept>

namespace weir::comparison {
namespace {

constexpr std::size_t kSteps = 31;
constexpr std::size_t kStepBytes = 64;
constexpr std::size_t kLargeBytes = 1024;

bool are_equal(ConstBytes one, ConstBytes other) {
  return std::memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace

Pattern::Pattern(std::size_t message_bytes, std::size_t messages)
    : message_bytes_(message_bytes),
      burst_bytes_(message_bytes * messages),
      table_(burst_bytes_ + kSteps * kStepBytes) {
  std::minstd_rand random;  // The standard fixes its sequence.
  for (std::byte& byte : table_) byte = static_cast<std::byte>(random() >> 8);
}

ConstBytes Pattern::next() {
  if (++step_ == kSteps) step_ = 0;
  return ConstBytes(table_).subspan(step_ * kStepBytes, burst_bytes_);
}

void Pattern::verify(ConstBytes burst, Check check) {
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

}  // namespace weir::comparison
