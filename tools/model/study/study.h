// Each design decision against its alternative, through the driver and the model.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "sim/profile.h"
#include "tools/model/study/figures.h"

namespace weir::study {

struct Comparison {
  std::string title;
  std::string method;
  std::string finding{};  // It quotes the figures, and presumes no winner.
  std::vector<Figures> figures{};
  std::vector<std::variant<plot::LinePlot, plot::BarChart>> plots{};
};

Comparison compare_scatter_entries(const sim::Profile& profile);
Comparison compare_queue_depths(const sim::Profile& profile);
Comparison compare_request_types(const sim::Profile& profile);
Comparison compare_inline_data(const sim::Profile& profile);
Comparison compare_doorbells(const sim::Profile& profile);
Comparison compare_blueflame(const sim::Profile& profile);

struct Topic {
  const char* name;
  Comparison (*compare)(const sim::Profile& profile);
};

inline constexpr std::array<Topic, 6> kTopics{{
    {"scatter", compare_scatter_entries},
    {"depth", compare_queue_depths},
    {"types", compare_request_types},
    {"inline", compare_inline_data},
    {"doorbells", compare_doorbells},
    {"blueflame", compare_blueflame},
}};

// How rdma-core's providers size the send ring of a reliable queue pair.
enum class Provider : std::uint8_t { kMlx4, kMlx5Plain, kMlx5Named, kMlx5NamedWithAtomics };
std::uint32_t send_ring_bytes(Provider provider, std::uint32_t depth, std::uint32_t entries,
                              std::uint32_t inline_bytes);

}  // namespace weir::study
