#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "sim/trace.h"

namespace weir::sim {

// A message that found no receive posted.
struct NotReady {
  HostId receiver;
  std::optional<std::uint32_t> immediate;  // In host order.
  std::span<const std::byte> payload;      // Of the refused packet.
};

// Optional views into a run. They must not throw or call the simulation, and never change the run.
struct Observer {
  // One line for each event, for people. Nothing is formatted while this is empty.
  std::function<void(std::chrono::nanoseconds time, HostId host, std::string_view text)> log{};

  // Each RNR NAK that was deserved, so not those of Adversity::false_not_ready.
  std::function<void(const NotReady&)> not_ready{};

  // Each stretch of time that a stage spends. None is empty.
  std::function<void(const Span&)> span{};

  // Credits, and how full rings and queues are. A report may repeat the last value.
  std::function<void(const Level&)> level{};
};

}  // namespace weir::sim
