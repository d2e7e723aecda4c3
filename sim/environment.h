#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "sim/adversity.h"
#include "sim/observer.h"
#include "sim/profile.h"
#include "sim/random.h"

namespace weir::sim {

inline constexpr Picoseconds kNoTime = std::numeric_limits<Picoseconds>::max();

// What all parts of one run share: the parameters, the time, the seed's choices and the record.
class Environment {
 public:
  using Frequency = std::uint32_t Adversity::*;

  Environment(std::uint64_t seed, Profile profile, Observer observer);

  [[nodiscard]] const Profile& profile() const { return profile_; }
  [[nodiscard]] const Observer& observer() const { return observer_; }

  [[nodiscard]] Picoseconds cycles(std::uint32_t count) const {
    return count * profile_.adapter.clock_period;
  }

  // The model's time. It is the kernel's, or later while a stage runs ahead of the kernel.
  [[nodiscard]] Picoseconds now() const { return now_; }
  void advance_to(Picoseconds time) { now_ = std::max(now_, time); }

  // No stage runs ahead as far as this, because the kernel is to return first.
  [[nodiscard]] Picoseconds horizon() const { return horizon_; }
  void set_horizon(Picoseconds time) { horizon_ = time; }

  void set_adversity(const Adversity& adversity) {
    adversity_ = adversity;
    has_adversary_ = adversity != Adversity{};
  }
  [[nodiscard]] bool has_adversary() const { return has_adversary_; }
  Random& random() { return random_; }

  // Whether the adversary takes this occasion to use that freedom.
  bool chooses(Frequency rate) {
    return adversity_.*rate != 0 && random_.below(Adversity::kAlways) < adversity_.*rate;
  }

  // From 16 ns to 131 us, evenly over the powers of two, so that it races with steps of any length.
  Picoseconds any_delay() {
    const std::uint32_t least = 16U << random_.below(13);
    return (least + random_.below(least)) * kNanosecond;
  }

  Picoseconds delay(Frequency rate = &Adversity::delay) { return chooses(rate) ? any_delay() : 0; }

  // Adds an event to the digest. Its facts must not depend on an address of this process.
  void record(HostId host, std::uint64_t subject, std::uint64_t detail) {
    digest_ = mix(mix(mix(digest_, now_), subject << 16 | host), detail);
  }
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  void set_observer(Observer observer) { observer_ = std::move(observer); }
  [[nodiscard]] bool is_tracing() const { return static_cast<bool>(observer_.span); }

  void trace(const Span& span) const;

  void busy(HostId host, Track track, const char* stage, Picoseconds start, Picoseconds end,
            RequestTag request, std::uint32_t bytes = 0) const {
    if (is_tracing()) [[unlikely]] {
      trace({host, track, Span::Kind::kBusy, stage, start, end, request, bytes});
    }
  }

  void in_flight(HostId host, Track track, const char* stage, Picoseconds start, Picoseconds end,
                 RequestTag request, std::uint32_t bytes = 0) const {
    if (is_tracing()) [[unlikely]] {
      trace({host, track, Span::Kind::kInFlight, stage, start, end, request, bytes});
    }
  }

  [[nodiscard]] bool is_logging() const { return static_cast<bool>(observer_.log); }

  template <typename... Args>
  void log(HostId host, fmt::format_string<Args...> format, Args&&... args) const {
    if (is_logging()) [[unlikely]] {
      write_log(host, format, fmt::make_format_args(args...));
    }
  }

  // Software broke a rule of the hardware.
  template <typename... Args>
  void report_violation(HostId host, fmt::format_string<Args...> format, Args&&... args) {
    add_violation(host, format, fmt::make_format_args(args...));
  }
  [[nodiscard]] const std::vector<std::string>& violations() const { return violations_; }

 private:
  void write_log(HostId host, fmt::string_view format, fmt::format_args args) const;
  void add_violation(HostId host, fmt::string_view format, fmt::format_args args);

  Profile profile_;
  Observer observer_;
  Adversity adversity_;
  bool has_adversary_ = false;
  Random random_;
  Picoseconds now_ = 0;
  Picoseconds horizon_ = 0;
  std::uint64_t digest_ = 0;
  std::vector<std::string> violations_;
};

}  // namespace weir::sim
