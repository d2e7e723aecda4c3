#include <array>

#include "sim/adversity.h"
#include "sim/counters.h"
#include "sim/random.h"

namespace weir::sim {

Adversity Adversity::draw(std::uint64_t seed) {
  Random random(~seed);
  Adversity adversity;
  for (const Freedom& freedom : kFreedoms) {
    // Leaving freedoms out matters: with all of them on, each hides the states that another needs.
    constexpr std::array<std::uint32_t, 6> kRates{0, 0, 5, 30, 150, 600};
    adversity.*freedom.rate = kRates[random.below(kRates.size())];
  }
  // Each of these costs a whole window of packets, so a high rate adds time and no new states.
  for (const auto rate : {&Adversity::lose_packet, &Adversity::reorder_packet,
                          &Adversity::false_not_ready, &Adversity::resend}) {
    adversity.*rate = (adversity.*rate + 9) / 10;
  }
  return adversity;
}

Counters& Counters::operator+=(const Counters& other) {
  constexpr std::array kFields{
      &Counters::doorbells,       &Counters::blueflame_posts,   &Counters::blueflame_ignored,
      &Counters::work_requests,   &Counters::inline_wraps,      &Counters::packets,
      &Counters::retransmissions, &Counters::ack_timeouts,      &Counters::duplicates,
      &Counters::sequence_naks,   &Counters::rnr_naks,          &Counters::false_rnr_naks,
      &Counters::torn_placements, &Counters::completions,       &Counters::completion_events,
      &Counters::cq_overruns,     &Counters::protection_errors,
  };
  static_assert(sizeof(Counters) == kFields.size() * sizeof(std::uint64_t));
  for (const auto field : kFields) this->*field += other.*field;
  return *this;
}

}  // namespace weir::sim
