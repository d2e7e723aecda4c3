#pragma once

#include <array>
#include <cstdint>

namespace weir::sim {

// How often the model uses each freedom that the rules of a reliable connection leave it, in
// thousandths of the occasions. All zero is the timed model. No mix ever breaks a connection.
struct Adversity {
  static constexpr std::uint32_t kAlways = 1000;

  std::uint32_t delay = 0;              // A doorbell, fetch, packet, write or event comes late.
  std::uint32_t lose_packet = 0;        // The requester recovers by go-back-N.
  std::uint32_t duplicate_packet = 0;   // The copy comes later.
  std::uint32_t reorder_packet = 0;     // Later packets overtake it.
  std::uint32_t hold_ack = 0;           // It comes late, or merges into the next.
  std::uint32_t false_not_ready = 0;    // An RNR NAK although a receive is posted.
  std::uint32_t ignore_blueflame = 0;   // The adapter fetches the request instead.
  std::uint32_t early_fetch = 0;        // Requests start once the doorbell record covers them.
  std::uint32_t late_payload_read = 0;  // Long after the post.
  std::uint32_t resend = 0;             // Unacknowledged payload is read and sent again, unasked.
  std::uint32_t tear_placement = 0;     // A message's bytes reach memory out of order.
  std::uint32_t hold_completion = 0;    // The other queue's completions overtake it.
  std::uint32_t early_event = 0;        // Arming gives an event with no new completion.
  std::uint32_t preempt_task = 0;       // At a mutex, a wake-up or a call of the driver.
  std::uint32_t spurious_wake = 0;      // A condition's wait returns for no reason.

  // A mix of its own for each seed: some freedoms off, some rare, some common.
  static Adversity draw(std::uint64_t seed);

  bool operator==(const Adversity&) const = default;
};

struct Freedom {
  const char* name;
  std::uint32_t Adversity::*rate;
};

// Every field, for code that stores, prints or shrinks a mix.
inline constexpr std::array kFreedoms{
    Freedom{"delay", &Adversity::delay},
    Freedom{"lose_packet", &Adversity::lose_packet},
    Freedom{"duplicate_packet", &Adversity::duplicate_packet},
    Freedom{"reorder_packet", &Adversity::reorder_packet},
    Freedom{"hold_ack", &Adversity::hold_ack},
    Freedom{"false_not_ready", &Adversity::false_not_ready},
    Freedom{"ignore_blueflame", &Adversity::ignore_blueflame},
    Freedom{"early_fetch", &Adversity::early_fetch},
    Freedom{"late_payload_read", &Adversity::late_payload_read},
    Freedom{"resend", &Adversity::resend},
    Freedom{"tear_placement", &Adversity::tear_placement},
    Freedom{"hold_completion", &Adversity::hold_completion},
    Freedom{"early_event", &Adversity::early_event},
    Freedom{"preempt_task", &Adversity::preempt_task},
    Freedom{"spurious_wake", &Adversity::spurious_wake},
};
static_assert(sizeof(Adversity) == kFreedoms.size() * sizeof(std::uint32_t));

}  // namespace weir::sim
