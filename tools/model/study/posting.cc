// The comparisons of how a request is described, and how it reaches the adapter.
#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <variant>

#include "sim/profile_keys.h"
#include "tools/model/study/study.h"
#include "tools/model/study/traffic.h"
#include "weir/options.h"

namespace weir::study {
namespace {

using Scale = plot::Axis::Scale;

constexpr std::uint32_t kMessages = 4000;

// The alternative to one type for each verb: a tagged union of the same types.
using AnyVerb =
    std::variant<transport::Send, transport::Write, transport::WriteWithImm, transport::Read,
                 transport::CompareSwap, transport::FetchAdd, transport::DatagramSend>;

// What a lone write with no data costs if the driver does not send it by BlueFlame.
sim::Profile without_blueflame_for_no_data(sim::Profile profile) {
  if (profile.driver.blueflame == sim::BlueFlame::kMlx4) {
    profile.driver.blueflame_without_data = false;
  } else {
    profile.driver.blueflame = sim::BlueFlame::kOff;
  }
  return profile;
}

std::string_view rule_of(const sim::Profile& profile) {
  return sim::kBlueFlameNames.at(static_cast<std::size_t>(profile.driver.blueflame));
}

}  // namespace

Comparison compare_request_types(const sim::Profile& /*profile*/) {
  Figures figures{"requests",
                  "Bytes that describe one request, without its data",
                  {{"verb", "verb", Unit::kText},
                   {"own_type_bytes", "own type", Unit::kBytes},
                   {"union_bytes", "union", Unit::kBytes},
                   {"saved_bytes", "saved", Unit::kBytes},
                   {"ibv_send_wr_bytes", "ibv_send_wr", Unit::kBytes}}};
  const auto add = [&](const char* verb, std::size_t bytes) {
    figures.add_row(verb, bytes, sizeof(AnyVerb), sizeof(AnyVerb) - bytes, sizeof(ibv_send_wr));
  };
  add("send", sizeof(transport::Send));
  add("write", sizeof(transport::Write));
  add("write+imm", sizeof(transport::WriteWithImm));
  add("read", sizeof(transport::Read));
  add("swap", sizeof(transport::CompareSwap));
  add("add", sizeof(transport::FetchAdd));
  add("datagram", sizeof(transport::DatagramSend));

  return {
      "One type for each verb against a union",
      "The sizes are the compiler's. The alternative is a tagged union of the same seven types. "
      "libibverbs' own union stands beside it, and also holds list pointers and rarer verbs.",
      fmt::format("A type of its own saves {} a request. The adapter reads the same WQE either "
                  "way, and the model has no CPU caches, so no simulated time is gained.",
                  figures.range("saved_bytes")),
      {figures},
      {plot::BarChart{
          "Bytes of one request",
          "bytes",
          figures.texts("verb"),
          {figures.bars("own_type_bytes", "own type"), figures.bars("union_bytes", "union"),
           figures.bars("ibv_send_wr_bytes", "ibv_send_wr")}}}};
}

Comparison compare_inline_data(const sim::Profile& profile) {
  Figures figures{"sizes",
                  "One-way latency, and message rate",
                  {{"bytes", "message", Unit::kBytes},
                   {"inline_ns", "latency: inline", Unit::kNanoseconds},
                   {"dma_ns", "DMA", Unit::kNanoseconds},
                   {"latency_change", "change", Unit::kChange},
                   {"inline_per_second", "rate: inline", Unit::kPerSecond},
                   {"dma_per_second", "DMA", Unit::kPerSecond},
                   {"rate_change", "change", Unit::kChange}}};
  // 220 bytes are the most that BlueFlame takes.
  for (const std::uint32_t bytes : {8U, 16U, 32U, 64U, 128U, 220U, 256U, 512U, 768U}) {
    const Traffic inlined = messages(profile, bytes, Data::kInline);
    const Traffic fetched = messages(profile, bytes, Data::kByDma);
    const double inline_ns = latency_ns(inlined);
    const double dma_ns = latency_ns(fetched);
    const double inline_rate = messages_per_second(inlined, kMessages);
    const double dma_rate = messages_per_second(fetched, kMessages);
    figures.add_row(bytes, inline_ns, dma_ns, inline_ns / dma_ns - 1, inline_rate, dma_rate,
                    inline_rate / dma_rate - 1);
  }
  const plot::Axis size{"message", Scale::kBytes};
  return {
      "Inline data against DMA",
      fmt::format("Each message is one write with a doorbell of its own. Its bytes travel inside "
                  "the request, as Weir's do up to {}, or the adapter reads them from memory.",
                  Options{}.inline_bytes),
      fmt::format("Inline data changes latency by {}, and message rate by {}.",
                  figures.range("latency_change"), figures.range("rate_change")),
      {figures},
      {plot::LinePlot{"One-way latency",
                      size,
                      {"ns"},
                      {figures.series("bytes", "inline_ns", "inline"),
                       figures.series("bytes", "dma_ns", "DMA")}},
       plot::LinePlot{"Message rate",
                      size,
                      {"million messages a second"},
                      {figures.series("bytes", "inline_per_second", "inline"),
                       figures.series("bytes", "dma_per_second", "DMA")}}}};
}

Comparison compare_doorbells(const sim::Profile& profile) {
  Figures figures{"batches",
                  "Time until the last of a burst has arrived, and message rate",
                  {{"requests", "requests", Unit::kCount},
                   {"batched_ns", "time: one doorbell", Unit::kNanoseconds},
                   {"each_ns", "one each", Unit::kNanoseconds},
                   {"latency_change", "change", Unit::kChange},
                   {"batched_per_second", "rate: one doorbell", Unit::kPerSecond},
                   {"each_per_second", "one each", Unit::kPerSecond},
                   {"rate_change", "change", Unit::kChange}}};
  for (std::uint32_t count = 1; count <= transport::Batch::kMaxRequests; count *= 2) {
    const Traffic batched = messages(profile, 64, Data::kInline, count, count);
    const Traffic each = messages(profile, 64, Data::kInline, count, 1);
    const double batched_ns = latency_ns(batched);
    const double each_ns = latency_ns(each);
    const double batched_rate = messages_per_second(batched, kMessages);
    const double each_rate = messages_per_second(each, kMessages);
    figures.add_row(count, batched_ns, each_ns, batched_ns / each_ns - 1, batched_rate, each_rate,
                    batched_rate / each_rate - 1);
  }
  const plot::Axis size{"requests in a burst", Scale::kPowersOfTwo};
  return {
      "One doorbell for a batch against one for each request",
      "Bursts of 64-byte inline writes. A batch rings once, and the adapter fetches its requests. "
      "A request that is posted alone may go by BlueFlame.",
      fmt::format("One doorbell changes message rate by {}, and the time that a burst takes by {}.",
                  figures.range("rate_change"), figures.range("latency_change")),
      {figures},
      {plot::LinePlot{"Until the last of a burst has arrived",
                      size,
                      {"ns"},
                      {figures.series("requests", "batched_ns", "one doorbell"),
                       figures.series("requests", "each_ns", "one each")}},
       plot::LinePlot{"Message rate",
                      size,
                      {"million messages a second"},
                      {figures.series("requests", "batched_per_second", "one doorbell"),
                       figures.series("requests", "each_per_second", "one each")}}}};
}

Comparison compare_blueflame(const sim::Profile& profile) {
  Figures figures{"adapters",
                  "One-way latency, and message rate",
                  {{"profile", "profile", Unit::kText},
                   {"rule", "rule", Unit::kText},
                   {"with_ns", "latency: with", Unit::kNanoseconds},
                   {"without_ns", "without", Unit::kNanoseconds},
                   {"latency_change", "change", Unit::kChange},
                   {"with_per_second", "rate: with", Unit::kPerSecond},
                   {"without_per_second", "without", Unit::kPerSecond},
                   {"rate_change", "change", Unit::kChange}}};
  std::vector<sim::Profile> profiles;
  for (const std::string_view name : sim::Profile::names()) {
    if (name != profile.name) profiles.push_back(sim::Profile::named(name));
  }
  profiles.insert(std::ranges::upper_bound(profiles, profile.name, {}, &sim::Profile::name),
                  profile);

  for (const sim::Profile& adapter : profiles) {
    const Traffic with = messages(adapter, 0, Data::kByDma);
    const Traffic without = messages(without_blueflame_for_no_data(adapter), 0, Data::kByDma);
    const double with_ns = latency_ns(with);
    const double without_ns = latency_ns(without);
    const double with_rate = messages_per_second(with, kMessages);
    const double without_rate = messages_per_second(without, kMessages);
    figures.add_row(adapter.name, rule_of(adapter), with_ns, without_ns, with_ns / without_ns - 1,
                    with_rate, without_rate, with_rate / without_rate - 1);
  }
  const std::vector<std::string> names = figures.texts("profile");
  return {
      "BlueFlame for a write with no data",
      "A credit update is a write with immediate and no data. Under mlx4's rule, the alternative "
      "drops only the rule's case for such a write. Under mlx5's, it turns BlueFlame off.",
      fmt::format("BlueFlame changes its latency by {}, and its rate by {}.",
                  figures.range("latency_change"), figures.range("rate_change")),
      {figures},
      {plot::BarChart{
           "One-way latency",
           "ns",
           names,
           {figures.bars("with_ns", "with BlueFlame"), figures.bars("without_ns", "without")}},
       plot::BarChart{"Message rate",
                      "million messages a second",
                      names,
                      {figures.bars("with_per_second", "with BlueFlame"),
                       figures.bars("without_per_second", "without")}}}};
}

}  // namespace weir::study
