// perftest's tests, by its method, through the driver and the model.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/observer.h"
#include "sim/profile.h"

namespace weir::calibration {

struct Test {
  enum class Verb : std::uint8_t { kWrite, kSend, kRead, kAtomic };

  Verb verb = Verb::kWrite;
  bool is_latency = true;
  bool blueflame = true;    // By the profile's rule, or never.
  bool inline_data = true;  // Where perftest uses it, or never.

  // From "ib_write_lat" and the like. Throws std::invalid_argument, which lists the names.
  static Test named(std::string_view name);
  [[nodiscard]] std::string name() const;

  // The sizes that perftest's --all takes.
  [[nodiscard]] std::vector<std::uint32_t> sweep() const;

  bool operator==(const Test&) const = default;
};

inline constexpr std::uint32_t kMaxMessageBytes = 8 << 20;

struct Figures {
  std::uint32_t bytes = 0;
  bool was_inline = false;
  bool was_blueflame = false;

  // Of a latency test: half the round trip of a write or a send, and all of a read's or atomic's.
  double latency_us = 0;

  // Of a bandwidth test.
  double bytes_per_second = 0;
  double messages_per_second = 0;
};

// Throws std::invalid_argument for a size that the test does not take.
Figures perftest(const Test& test, std::uint32_t bytes, const sim::Profile& profile,
                 const sim::Observer& observer = {});

}  // namespace weir::calibration
