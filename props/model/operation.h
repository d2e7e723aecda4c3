// What the reference model and the real sockets are both asked to do, and how they answer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>

namespace weir::props {

enum class Verb : std::uint8_t {
  kConnect,  // Connection N has the ends 2N, which connects, and 2N + 1, which is accepted.
  kAccept,
  kCloseListener,
  kPollAll,
  kSend,
  kReceive,  // Neither this nor a peek waits.
  kPeek,
  kDrain,
  kShutOutput,
  kShutInput,
  kClose,
  kAbort,
  kStartReader,  // A task that waits for one byte.
  kStartPoller,  // A task that waits until the end is readable.
  kStartFlood,   // Two tasks that each send more than the buffers hold.
  kDrinkFlood,
  kCount,
};

struct Operation {
  Verb verb = Verb::kConnect;
  std::size_t end = 0;
  std::size_t bytes = 1;
};

// One line for each call that returned between two moments of rest, in no order.
using Transcript = std::multiset<std::string>;

inline constexpr std::size_t kBacklog = 3;
inline constexpr std::size_t kMaxSendBytes = 40;

// With no more than this unread, every byte and message is sure of room at the peer.
inline constexpr std::size_t kMaxUnreadSends = 3;

std::string describe(const Operation& operation);

// "end 3: " and the text.
std::string line(std::size_t end, const std::string& text);

// What that end sends, from that offset on.
std::string letters(std::size_t end, std::size_t offset, std::size_t count);

}  // namespace weir::props
