// Writes with immediate on bare verbs, in the patterns that the comparisons share.
#pragma once

#include <cstdint>
#include <functional>

#include "backends/sim/rig.h"

namespace weir::study {

struct Traffic {
  // Posts the next messages, and says how many. Each request is made by `next_verb()`.
  using NextVerb = std::function<transport::WriteWithImm()>;
  using Post = std::function<std::uint32_t(sim::Rig::End& end, const NextVerb& next_verb)>;

  sim::Profile profile;
  Post post;
  std::uint32_t most_requests = 1;  // That one call of `post` makes.
  std::uint32_t depth = 128;
  std::uint32_t inline_bytes = 128;
};

enum class Data : std::uint8_t { kInline, kByDma };

// `count` messages, with a doorbell for every `per_doorbell` of them.
Traffic messages(const sim::Profile& profile, std::uint32_t bytes, Data data,
                 std::uint32_t count = 1, std::uint32_t per_doorbell = 1);

// With the send queue kept full, over at least `count` messages after it first filled.
double messages_per_second(const Traffic& traffic, std::uint32_t count);

// On an idle system: from the start of one call of `post` until the peer has polled all of it.
double latency_ns(const Traffic& traffic);

}  // namespace weir::study
