// Credit counts DATA, RECALL and RETURN, each of which uses up one of the peer's receives. The
// counters wrap at 16 bits and a window reaches 65,534, so only their differences are compared.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/transport/assert.h"

namespace weir::protocol {

constexpr std::uint16_t distance(std::uint16_t from, std::uint16_t to) {
  return static_cast<std::uint16_t>(to - from);
}

// What the peer lets this end send.
class SendCredit {
 public:
  SendCredit() = default;
  SendCredit(std::uint16_t grant, std::uint16_t first_sequence)
      : sent_(first_sequence),
        limit_(static_cast<std::uint16_t>(first_sequence + grant)),
        grant_(grant),
        unused_(std::min<std::uint16_t>(kMostUnused, grant / 4)) {}

  [[nodiscard]] int available() const { return distance(sent_, limit_); }

  // rsockets grants every receive that it posts, and a message that finds none waits 655 ms. So a
  // few credits stay unused, for the messages that take none.
  [[nodiscard]] bool can_send() const { return available() > unused_; }

  void spend() {
    WEIR_ASSERT(can_send());
    ++sent_;
  }

  // False if `limit` is behind the last one, which would read as a huge step forward.
  [[nodiscard]] bool raise_to(std::uint16_t limit) {
    if (available() + distance(limit_, limit) > std::max<int>(grant_, kHalfRange)) return false;
    limit_ = limit;
    return true;
  }

 private:
  static constexpr int kMostUnused = 4;
  static constexpr int kHalfRange = 0x7fff;

  std::uint16_t sent_ = 0;
  std::uint16_t limit_ = 0;
  std::uint16_t grant_ = 0;
  std::uint16_t unused_ = 0;
};

// What this end lets the peer send. Credit returns when a message is reaped, not when its bytes are
// read: the advertised buffers already bound those.
class ReceiveCredit {
 public:
  // Receives beyond the grant, for messages that take no credit. Until this end polls, the peer can
  // send two UPDATEs with entries, two without, and each of the three CONTROLs.
  static constexpr std::uint32_t kSpareReceives = 7;

  ReceiveCredit(std::uint16_t grant, std::uint16_t first_sequence)
      : received_(first_sequence), returned_(first_sequence), grant_(grant) {
    WEIR_ASSERT(grant != 0);
  }

  [[nodiscard]] std::uint16_t grant() const { return grant_; }

  // Counts a DATA message. False if the peer had no credit for it.
  [[nodiscard]] bool spend() {
    if (owed() == grant_) return false;
    ++received_;
    return true;
  }

  // A peer is willing to use half its credit before it waits.
  [[nodiscard]] bool is_update_due() const { return 2 * owed() >= grant_; }

  // Returns all that is owed, as the limit to announce. Its receives must have been reposted.
  std::uint16_t raise() {
    returned_ = received_;
    return static_cast<std::uint16_t>(returned_ + grant_);
  }

 private:
  [[nodiscard]] int owed() const { return distance(returned_, received_); }

  std::uint16_t received_;
  std::uint16_t returned_;
  std::uint16_t grant_;
};

}  // namespace weir::protocol
