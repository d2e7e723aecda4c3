#include "tools/cli/sim_copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "core/settings/units.h"
#include "props/pattern/pattern.h"
#include "tools/cli/endpoint.h"
#include "tools/cli/files.h"
#include "tools/cli/progress_bar.h"

namespace weir::cli {
namespace {

using units::format_size;

// Both ends take the stream in pieces of this size, so they can compare hashes piece by piece.
constexpr std::size_t kPieceBytes = std::size_t{64} << 10;

constexpr std::uint64_t kDemoBytes = std::uint64_t{32} << 20;

struct Digest {
  std::uint64_t bytes = 0;
  std::size_t hash = 0;

  void add(ConstBytes piece) {
    const std::string_view text(reinterpret_cast<const char*>(piece.data()), piece.size());
    bytes += piece.size();
    hash = hash * 31 + std::hash<std::string_view>{}(text);
  }

  bool operator==(const Digest&) const = default;
};

struct Ends {
  std::function<ConstBytes()> source;  // Whole pieces, then a short or empty one.
  std::function<void(ConstBytes)> sink;
  std::optional<std::uint64_t> expected_bytes;
};

void show(ProgressBar& bar, std::uint64_t bytes, std::optional<std::uint64_t> expected) {
  if (!bar.due()) return;
  if (!expected) return bar.draw(std::nullopt, format_size(bytes));
  bar.draw(static_cast<double>(bytes) / static_cast<double>(*expected),
           format_size(bytes) + " of " + format_size(*expected));
}

CopyReport stream(const Ends& ends, const PairSettings& settings) {
  CopyReport report;
  report.settings = settings;
  Digest sent;
  Digest received;
  Duration start{};
  Duration end{};
  ProgressBar bar;

  const auto tally = [&](const Statistics& statistics) {
    report.ring_wraps += statistics.send_ring_wraps;
    report.credit_updates += statistics.credit_updates_sent;
    report.credit_stalls += statistics.credit_stalls;
  };
  const auto sender = [&](Stack& stack, Socket& socket) {
    start = stack.now();
    for (bool more = true; more;) {
      const ConstBytes piece = ends.source();
      more = piece.size() == kPieceBytes;
      if (piece.empty()) break;
      sent.add(piece);
      socket.send(piece).value();
    }
    finish_sending(socket).value();
    tally(socket.statistics());
    report.settings.sizes = socket.options();
  };
  const auto receiver = [&](Stack& stack, Socket& socket) {
    std::vector<std::byte> buffer(kPieceBytes);
    while (const std::size_t count = socket.receive(buffer, {.wait_all = true}).value()) {
      received.add({buffer.data(), count});
      ends.sink({buffer.data(), count});
      show(bar, received.bytes, ends.expected_bytes);
    }
    end = stack.now();
    tally(socket.statistics());
  };

  report.adapters = run_pair(settings, sender, receiver);
  if (received != sent) {
    throw std::logic_error(fmt::format("the {} bytes received differ from the {} bytes sent",
                                       received.bytes, sent.bytes));
  }
  report.bytes = received.bytes;
  report.simulated_time = end - start;
  return report;
}

}  // namespace

CopyReport sim_copy(const std::string& in, const std::string& out, const PairSettings& settings) {
  Input input(in);
  if (input.is_same_file(out)) {
    throw std::runtime_error(
        fmt::format("'{}' and '{}' are the same file; choose another OUT", in, out));
  }
  Output output(out);
  std::vector<std::byte> buffer(kPieceBytes);
  const Ends ends{.source = [&] { return ConstBytes(buffer.data(), input.read_fully(buffer)); },
                  .sink = [&](ConstBytes piece) { output.write(piece); },
                  .expected_bytes = input.size()};
  CopyReport report = stream(ends, settings);
  output.commit();
  report.took_standard_output = output.is_standard_output();
  return report;
}

CopyReport sim_demo() {
  std::uint64_t left = kDemoBytes;
  const auto source = [&] {
    const std::size_t bytes = std::min<std::uint64_t>(left, kPieceBytes);
    left -= bytes;
    return props::pattern_at(0, kDemoBytes - left - bytes, bytes);
  };
  return stream({.source = source, .sink = [](ConstBytes) {}, .expected_bytes = kDemoBytes}, {});
}

}  // namespace weir::cli
