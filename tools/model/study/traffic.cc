#include "tools/model/study/traffic.h"

#include <algorithm>
#include <vector>

namespace weir::study {
namespace {

using End = sim::Rig::End;
using sim::Picoseconds;

// So many that the receiver never holds the sender back.
constexpr std::uint32_t kReceives = 4096;

sim::RigSettings settings_for(const Traffic& traffic) {
  return {.simulation = {.profile = traffic.profile},
          .sizes = {.send_depth = traffic.depth,
                    .receive_depth = kReceives,
                    .inline_bytes = traffic.inline_bytes}};
}

// Notes when each request is polled, for as long as the sender runs.
[[noreturn]] void receive(End& end, std::vector<Picoseconds>& arrivals) {
  for (;;) {
    const std::size_t count = end.spin().size();
    arrivals.insert(arrivals.end(), count, end.now());
    end.post_receives(static_cast<std::uint32_t>(count));
  }
}

}  // namespace

Traffic messages(const sim::Profile& profile, std::uint32_t bytes, Data data, std::uint32_t count,
                 std::uint32_t per_doorbell) {
  const auto post = [=](End& end, const Traffic::NextVerb& next_verb) {
    transport::ReliableBatch batch = end.batch();
    for (std::uint32_t added = 1; added <= count; ++added) {
      if (data == Data::kInline) {
        batch.add(next_verb(), transport::Inline{end.memory().first(bytes)});
      } else {
        batch.add(next_verb(), end.local(0, bytes));
      }
      if (added % per_doorbell == 0 || added == count) batch.commit().value();
    }
    return count;
  };
  return {.profile = profile,
          .post = post,
          .most_requests = count,
          .inline_bytes = data == Data::kInline ? bytes : 0};
}

double messages_per_second(const Traffic& traffic, std::uint32_t count) {
  // After each call of `post`, how many of each had been posted.
  struct Mark {
    std::uint64_t requests;
    std::uint64_t messages;
  };
  std::vector<Mark> marks{{0, 0}};
  std::vector<Picoseconds> arrivals;
  std::size_t first = 0;
  std::size_t last = 0;

  const auto send = [&](End& end) {
    const std::uint32_t signal_interval = std::min(traffic.depth / 4, 16U);
    std::uint64_t posted = 0;
    std::uint64_t freed = 0;
    const Traffic::NextVerb next_verb = [&] {
      ++posted;
      return transport::WriteWithImm{posted, end.remote(0), 0, posted % signal_interval == 0};
    };
    // It posts on past the last message that counts, so the queue is as full then as at the first.
    while (last == 0 || arrivals.size() < marks[last].requests) {
      while (posted - freed + traffic.most_requests > traffic.depth) freed = end.spin().back().id;
      const std::uint64_t messages = marks.back().messages + traffic.post(end, next_verb);
      marks.push_back({posted, messages});
      if (first == 0 && posted >= std::uint64_t{4} * traffic.depth) first = marks.size() - 1;
      if (first != 0 && last == 0 && messages >= marks[first].messages + count)
        last = marks.size() - 1;
    }
  };
  sim::Rig rig(settings_for(traffic));
  rig.server().post_receives(kReceives);
  rig.run(send, [&](End& end) { receive(end, arrivals); });

  const Picoseconds time = arrivals[marks[last].requests - 1] - arrivals[marks[first].requests - 1];
  return static_cast<double>(marks[last].messages - marks[first].messages) * sim::kSecond /
         static_cast<double>(time);
}

double latency_ns(const Traffic& traffic) {
  constexpr auto kRest = std::chrono::microseconds(200);
  std::vector<Picoseconds> arrivals;
  std::size_t requests = 0;
  Picoseconds start = 0;

  sim::Rig rig(settings_for(traffic));
  const auto send = [&](End& end) {
    rig.simulation().sleep_for(kRest);
    start = end.now();
    traffic.post(end, [&] { return transport::WriteWithImm{++requests, end.remote(0)}; });
    while (arrivals.size() < requests) {
      rig.simulation().sleep_for(kRest);
      end.poll();  // It throws if a request has failed.
    }
  };
  rig.server().post_receives(kReceives);
  rig.run(send, [&](End& end) { receive(end, arrivals); });
  return static_cast<double>(arrivals.at(requests - 1) - start) / sim::kNanosecond;
}

}  // namespace weir::study
