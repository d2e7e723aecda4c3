// The comparisons that weigh a queue's memory against its throughput.
#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "tools/bench/harness/weir_bench.h"
#include "tools/cli/simulated_pair.h"
#include "tools/model/study/study.h"
#include "tools/model/study/traffic.h"

namespace weir::study {
namespace {

using Scale = plot::Axis::Scale;

constexpr std::uint32_t kRingBytes = 64 << 10;

// What a receive queue keeps of its power of two for Weir and the device, as the default does.
constexpr std::uint32_t kSpareSlots = 8;

constexpr std::uint32_t round_up(std::uint32_t bytes, std::uint32_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

enum class AtTheEnd : std::uint8_t { kTwoRequests, kTwoEntries };

// Messages lie one after another in a ring, or if `always_crosses`, each across its end.
double ring_throughput(const sim::Profile& profile, std::uint32_t bytes, AtTheEnd way,
                       bool always_crosses) {
  std::uint32_t position = 0;
  const auto post = [&](sim::Rig::End& end, const Traffic::NextVerb& next_verb) {
    if (always_crosses) position = kRingBytes - bytes / 2;
    const transport::LocalBuffer head = end.local(position, std::min(bytes, kRingBytes - position));
    const transport::LocalBuffer tail = end.local(0, bytes - head.length);
    position = (position + bytes) % kRingBytes;
    if (tail.length != 0 && way == AtTheEnd::kTwoEntries) {
      end.post_gathered(next_verb(), head, tail);
    } else {
      transport::ReliableBatch batch = end.batch();
      batch.add(next_verb(), head);
      if (tail.length != 0) batch.add(next_verb(), tail);
      batch.commit().value();
    }
    return 1U;
  };
  const Traffic traffic{.profile = profile, .post = post, .most_requests = 2, .depth = 64};
  return bytes * messages_per_second(traffic, std::max(400U, 8 * kRingBytes / bytes));
}

Figures scatter_throughput(const sim::Profile& profile) {
  Figures figures{"throughput",
                  "Throughput, and the same if every message crossed the end",
                  {{"bytes", "message", Unit::kBytes},
                   {"one_entry_bytes_per_second", "one entry", Unit::kBytesPerSecond},
                   {"two_entries_bytes_per_second", "two entries", Unit::kBytesPerSecond},
                   {"change", "one against two", Unit::kChange},
                   {"crossing_one_entry_bytes_per_second", "all cross: one", Unit::kBytesPerSecond},
                   {"crossing_two_entries_bytes_per_second", "two", Unit::kBytesPerSecond},
                   {"crossing_change", "one against two", Unit::kChange}}};
  // None divides the ring, or no message would cross its end.
  for (const std::uint32_t bytes : {192U, 768U, 3U << 10, 12U << 10, 48U << 10}) {
    const double one = ring_throughput(profile, bytes, AtTheEnd::kTwoRequests, false);
    const double two = ring_throughput(profile, bytes, AtTheEnd::kTwoEntries, false);
    const double worst_one = ring_throughput(profile, bytes, AtTheEnd::kTwoRequests, true);
    const double worst_two = ring_throughput(profile, bytes, AtTheEnd::kTwoEntries, true);
    figures.add_row(bytes, one, two, one / two - 1, worst_one, worst_two,
                    worst_one / worst_two - 1);
  }
  return figures;
}

Figures scatter_memory() {
  const Options weir;
  Figures figures{
      "send_ring",
      fmt::format("The send queue's ring at depth {}, by rdma-core's rules", weir.send_queue_size),
      {{"provider", "provider", Unit::kText},
       {"inline_bytes", "inline", Unit::kBytes},
       {"one_entry_bytes", "one entry", Unit::kBytes},
       {"two_entries_bytes", "two entries", Unit::kBytes},
       {"saved_bytes", "saved", Unit::kBytes}}};
  const auto add = [&](Provider provider, const char* name) {
    for (const std::uint32_t inline_bytes : {0U, weir.inline_bytes}) {
      const std::uint32_t one = send_ring_bytes(provider, weir.send_queue_size, 1, inline_bytes);
      const std::uint32_t two = send_ring_bytes(provider, weir.send_queue_size, 2, inline_bytes);
      figures.add_row(name, inline_bytes, one, two, two - one);
    }
  };
  add(Provider::kMlx4, "mlx4");
  add(Provider::kMlx5Plain, "mlx5, ibv_create_qp");
  add(Provider::kMlx5Named, "mlx5, sends and writes");
  add(Provider::kMlx5NamedWithAtomics, "mlx5, and atomics");
  return figures;
}

double socket_throughput(const sim::Profile& profile, const Options& sizes, std::uint32_t bytes,
                         std::uint32_t count) {
  double bytes_per_second = 0;
  const auto client = [&](Stack& stack, Socket& socket) {
    const bench::Test test{.kind = bench::Kind::kBandwidth, .message_bytes = bytes, .count = count};
    bench::measure(stack, socket, test);  // The buffers grow meanwhile.
    const bench::Measurement measured = bench::measure(stack, socket, test);
    bytes_per_second = static_cast<double>(measured.bytes()) /
                       std::chrono::duration<double>(measured.elapsed).count();
  };
  cli::PairSettings settings;
  settings.profile = profile;
  settings.sizes = sizes;
  cli::run_pair(settings, client, [](Stack&, Socket& socket) { bench::serve(socket); });
  return bytes_per_second;
}

// Of the send, receive and completion rings that the driver makes for one end of a connection.
std::size_t queue_bytes(const sim::Profile& profile, const Options& sizes) {
  sim::Rig rig({.simulation = {.profile = profile},
                .sizes = {sizes.send_queue_size, sizes.receive_queue_size + kSpareSlots,
                          sizes.inline_bytes}});
  return rig.simulation().resources(rig.client().host()).queue_bytes;
}

// The first depth that comes within 5% of the best.
std::string enough_for(const Figures& figures, std::string_view column) {
  const std::vector<double> rates = figures.values(column);
  const double near_best = 0.95 * std::ranges::max(rates);
  const auto row = static_cast<std::size_t>(
      std::ranges::find_if(rates, [&](double rate) { return rate >= near_best; }) - rates.begin());
  return fmt::format("{} ({})", figures.texts("send_queue")[row],
                     figures.texts("queue_bytes")[row]);
}

}  // namespace

std::uint32_t send_ring_bytes(Provider provider, std::uint32_t depth, std::uint32_t entries,
                              std::uint32_t inline_bytes) {
  constexpr std::uint32_t kSegment = 16;
  constexpr std::uint32_t kBlock = 64;
  constexpr std::uint32_t kInlineHeader = 4;
  if (provider == Provider::kMlx4) {
    // Every WQE has one stride, and inline data has a header in each of its blocks.
    std::uint32_t stride = kBlock;
    while (stride < 2 * kSegment + std::max(kSegment * entries,
                                            inline_bytes + stride / kBlock * kInlineHeader)) {
      stride *= 2;
    }
    constexpr std::uint32_t kPrefetchedBytes = 2048;
    return stride * std::bit_ceil(depth + kPrefetchedBytes / stride + 1);
  }
  // The slot has room for the longest header of any verb that the queue pair may post.
  const std::uint32_t header = provider == Provider::kMlx5Plain   ? 12 * kSegment
                               : provider == Provider::kMlx5Named ? 2 * kSegment
                                                                  : 3 * kSegment;
  const std::uint32_t payload =
      std::max(kSegment * entries, round_up(kInlineHeader + inline_bytes, kSegment));
  return std::bit_ceil(depth * round_up(header + payload, kBlock));
}

Comparison compare_scatter_entries(const sim::Profile& profile) {
  const Figures speed = scatter_throughput(profile);
  const Figures memory = scatter_memory();
  const std::vector<double> saved = memory.values("saved_bytes");

  plot::LinePlot lines{
      "Throughput from a 64 KiB ring",
      {"message", Scale::kBytes},
      {"GB/s"},
      {speed.series("bytes", "one_entry_bytes_per_second", "one entry"),
       speed.series("bytes", "two_entries_bytes_per_second", "two entries"),
       speed.series("bytes", "crossing_one_entry_bytes_per_second", "one, all cross"),
       speed.series("bytes", "crossing_two_entries_bytes_per_second", "two, all cross")}};
  lines.series[1].style = plot::Series::Style::kHollowMarkers;
  for (const std::size_t index : {2U, 3U}) {
    lines.series[index].style = plot::Series::Style::kDashedLine;
    lines.series[index].colour = index - 2;
  }

  plot::BarChart bars{"The send queue's ring, with no inline data",
                      "KiB",
                      {"mlx4", "mlx5, plain", "sends, writes", "and atomics"},
                      {{"one entry", {}}, {"two entries", {}}}};
  for (std::size_t row = 0; row < saved.size(); row += 2) {
    bars.groups[0].values.push_back(memory.values("one_entry_bytes")[row] / 1024);
    bars.groups[1].values.push_back(memory.values("two_entries_bytes")[row] / 1024);
  }

  return {"One scatter entry against two",
          "Messages are written from a 64 KiB ring. Weir cuts one that crosses the ring's end into "
          "two requests. The alternative gives one request a second scatter entry.",
          fmt::format("Cutting changes throughput by {}, or by {} if every message is cut. It "
                      "saves queue memory in {} of {} configurations.",
                      speed.range("change"), speed.range("crossing_change"),
                      std::ssize(saved) - std::ranges::count(saved, 0.0), saved.size()),
          {speed, memory},
          {lines, bars}};
}

Comparison compare_queue_depths(const sim::Profile& profile) {
  Figures figures{"depths",
                  "Throughput of a socket, and of bare writes with one request for each message",
                  {{"send_queue", "send queue", Unit::kCount},
                   {"receive_queue", "receive queue", Unit::kCount},
                   {"queue_bytes", "memory", Unit::kBytes},
                   {"socket_64_per_second", "socket, 64 B", Unit::kPerSecond},
                   {"bare_64_per_second", "bare, 64 B", Unit::kPerSecond},
                   {"socket_64k_bytes_per_second", "socket, 64 KiB", Unit::kBytesPerSecond},
                   {"bare_4k_bytes_per_second", "bare, 4 KiB", Unit::kBytesPerSecond}}};
  // Each is as deep as its power of two holds, in the proportion of the default.
  for (std::uint32_t slots = Options::kMinQueueSize; slots <= 512; slots *= 2) {
    const bool is_least = slots == Options::kMinQueueSize;
    const Options sizes{.send_queue_size = is_least ? slots : slots - 1,
                        .receive_queue_size = 2 * slots - kSpareSlots};
    const auto bare = [&](std::uint32_t bytes, Data data) {
      Traffic traffic = messages(profile, bytes, data);
      traffic.depth = sizes.send_queue_size;
      return messages_per_second(traffic, 2000);
    };
    figures.add_row(sizes.send_queue_size, sizes.receive_queue_size, queue_bytes(profile, sizes),
                    socket_throughput(profile, sizes, 64, 10'000) / 64, bare(64, Data::kInline),
                    socket_throughput(profile, sizes, 64 << 10, 100),
                    bare(4096, Data::kByDma) * 4096);
  }

  const plot::Axis memory{"memory of one end's queues", Scale::kBytes};
  return {"Queue depth",
          fmt::format("The queues grow from the least that Weir allows; the default send queue is "
                      "{}. Memory is the send, receive and completion rings of one end.",
                      Options{}.send_queue_size),
          fmt::format("To come within 5% of its best, a socket needs a send queue of {} for small "
                      "messages and {} for large ones. Bare 64-byte writes need {}.",
                      enough_for(figures, "socket_64_per_second"),
                      enough_for(figures, "socket_64k_bytes_per_second"),
                      enough_for(figures, "bare_64_per_second")),
          {figures},
          {plot::LinePlot{"Small messages",
                          memory,
                          {"million messages a second"},
                          {figures.series("queue_bytes", "socket_64_per_second", "socket, 64 B"),
                           figures.series("queue_bytes", "bare_64_per_second", "bare, 64 B")}},
           plot::LinePlot{
               "Large messages",
               memory,
               {"GB/s"},
               {figures.series("queue_bytes", "socket_64k_bytes_per_second", "socket, 64 KiB"),
                figures.series("queue_bytes", "bare_4k_bytes_per_second", "bare, 4 KiB")}}}};
}

}  // namespace weir::study
