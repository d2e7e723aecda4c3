// What the driver asks of a contender's program, and what it gets back.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tools/bench/harness/times.h"

namespace weir::bench {

struct Trial {
  enum class Kind : std::uint8_t {
    kStream,     // Bursts of messages, one way. Gives NAME, in messages a second.
    kRoundTrip,  // Gives NAME, NAME_p50 and NAME_p99, in nanoseconds.
    kTail,       // How long a burst's last message takes if its sender then sleeps. The same.
    kConnect,    // Connections that carry one message each way. Gives NAME, a second.
  };

  std::string name;
  Kind kind = Kind::kStream;
  std::uint32_t bytes = 0;       // Of a message.
  std::uint32_t burst = 1;       // Messages.
  std::uint32_t count = 0;       // Bursts.
  bool waits = false;            // Otherwise both ends spin on calls that do not wait.
  std::uint32_t chatter_ms = 0;  // Single bytes go to and fro first, while a bypass opens.

  // As one word of a command line.
  [[nodiscard]] std::string text() const;
  static Trial parse(const std::string& text);
};

using Figures = std::map<std::string, double>;

// One "NAME VALUE" a line.
std::string text_of(const Figures& figures);
Figures parse_figures(const std::string& text);

// The mean and the percentiles, as Kind::kRoundTrip names them.
Figures latency_figures(const std::string& name, const Times& times);

}  // namespace weir::bench
