// A value change dump, which SystemC writes. It wants every signal named beforehand, and every
// change made at its time, while the model reports spans ahead of theirs. So changes are spooled to
// a file, and a kernel of their own plays them back. The run's kernel is never disturbed.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <system_error>
#include <systemc>
#include <utility>
#include <vector>

#include "backends/sim/trace/timeline.h"
#include "backends/sim/trace/trace_file.h"

namespace weir::sim {
namespace {

namespace fs = std::filesystem;

// SystemC compares every signal at every step.
constexpr std::size_t kMostLevels = 512;

// A span raises its signal by one while it lasts. A level sets it.
struct Change {
  Picoseconds reported;
  Picoseconds start;
  std::uint64_t end_or_value;
  bool is_level;
  std::array<char, 103> signal;
};

std::string identifier(std::string_view text) {
  std::string word;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    word += std::isalnum(byte) != 0 && byte < 128 ? static_cast<char>(std::tolower(byte)) : '_';
  }
  return word;
}

// The current kernel for as long as it lives, even if a Simulation has one too.
class OwnKernel {
 public:
  OwnKernel() { sc_core::sc_curr_simcontext = sc_core::sc_default_global_context = context_.get(); }
  OwnKernel(const OwnKernel&) = delete;
  OwnKernel& operator=(const OwnKernel&) = delete;
  ~OwnKernel() {
    context_.reset();
    sc_core::sc_curr_simcontext = sc_core::sc_default_global_context = previous_;
  }

  void advance_to(Picoseconds time) {
    const Picoseconds now = context_->time_stamp().value();
    if (time > now) sc_core::sc_start(sc_core::sc_time::from_value(time - now));
  }

 private:
  sc_core::sc_simcontext* previous_ = sc_core::sc_curr_simcontext;
  std::unique_ptr<sc_core::sc_simcontext> context_ = std::make_unique<sc_core::sc_simcontext>();
};

template <typename Visit>
void for_each_change(const std::string& spool, Visit visit) {
  std::ifstream in(spool, std::ios::binary);
  for (Change change{}; in.read(reinterpret_cast<char*>(&change), sizeof change);) visit(change);
}

// SystemC adds ".vcd" to the stem.
void play_back(const std::string& spool, const fs::path& stem) {
  std::map<std::string, std::uint32_t, std::less<>> signals;
  std::size_t levels = 0;
  Picoseconds longest_lag = 0;
  for_each_change(spool, [&](const Change& change) {
    longest_lag = std::max(longest_lag, change.reported - std::min(change.reported, change.start));
    if (change.is_level && levels == kMostLevels) return;
    if (signals.try_emplace(change.signal.data()).second && change.is_level) ++levels;
  });

  OwnKernel kernel;
  // It would announce the time unit on standard output.
  sc_core::sc_report_handler::set_actions("tracing timescale unit set", sc_core::SC_DO_NOTHING);
  const std::unique_ptr<sc_core::sc_trace_file, void (*)(sc_core::sc_trace_file*)> dump(
      sc_core::sc_create_vcd_trace_file(stem.c_str()), sc_core::sc_close_vcd_trace_file);
  dump->set_time_unit(1, sc_core::SC_PS);
  for (const auto& [name, value] : signals) sc_core::sc_trace(dump.get(), value, name);

  struct Edge {
    std::uint32_t* signal;
    bool sets;
    std::uint32_t amount;
  };
  std::multimap<Picoseconds, Edge> edges;
  const auto play_before = [&](Picoseconds limit) {
    for (; !edges.empty() && edges.begin()->first < limit; edges.erase(edges.begin())) {
      const auto& [time, edge] = *edges.begin();
      kernel.advance_to(time);
      *edge.signal = (edge.sets ? 0 : *edge.signal) + edge.amount;
    }
  };
  for_each_change(spool, [&](const Change& change) {
    play_before(change.reported - std::min(change.reported, longest_lag));
    const auto found = signals.find(std::string_view(change.signal.data()));
    if (found == signals.end()) return;
    std::uint32_t* signal = &found->second;
    if (change.is_level) {
      edges.emplace(change.start,
                    Edge{signal, true, static_cast<std::uint32_t>(change.end_or_value)});
    } else {
      edges.emplace(change.start, Edge{signal, false, 1});
      edges.emplace(change.end_or_value, Edge{signal, false, ~0U});
    }
  });
  play_before(~Picoseconds{0});
  kernel.advance_to(sc_core::sc_time_stamp().value() + 1);  // A step records what came before it.
}

[[noreturn]] void fail_in_temporary_folder(int error) {
  throw std::system_error(error, std::generic_category(),
                          "waveforms need room in the temporary folder; make some, or set TMPDIR");
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code error;
    path_ = fs::temp_directory_path(error) / "weir-XXXXXX";
    if (error) fail_in_temporary_folder(error.value());
    if (mkdtemp(path_.data()) == nullptr) fail_in_temporary_folder(errno);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] fs::path path() const { return path_; }

 private:
  std::string path_;
};

class Waveforms final : public Timeline {
 public:
  // The spool's folder goes at once, so that nothing is left however the process ends.
  explicit Waveforms(const std::string& path)
      : file_(path), spool_(TemporaryFolder().path() / "changes") {}

  void begin_run() override { saved_.reset(); }
  void add_host(std::string_view address) override { hosts_.push_back(identifier(address)); }

  void add(Picoseconds now, const Span& span) override {
    const std::string part = identifier(name_of(span.track));
    if (span.kind == Span::Kind::kBusy)
      spool({now, span.start, span.end, false, {}}, span.host, part, "busy");
    spool({now, span.start, span.end, false, {}}, span.host, part, identifier(span.stage));
  }

  void add(Picoseconds now, const Level& level) override {
    spool({now, level.time, level.value, true, {}}, level.host,
          fmt::format("{}_{}", level.owner, level.number), identifier(level.name));
  }

  void add_event(Picoseconds /*now*/, HostId /*host*/, std::string_view /*text*/) override {}

  [[nodiscard]] std::uint64_t size() const override { return spool_.size(); }

  void save() override {
    spool_.flush();
    if (spool_.size() != saved_) convert();
    saved_ = spool_.size();
    file_.check();
    spool_.check();
  }

 private:
  void spool(Change change, HostId host, std::string_view scope, std::string_view name) {
    fmt::format_to_n(change.signal.data(), change.signal.size() - 1, "host_{}.{}.{}", hosts_[host],
                     scope, name);
    spool_.append({reinterpret_cast<const char*>(&change), sizeof change});
  }

  // By way of a copy, because SystemC chooses its file's suffix and ignores a failed write.
  void convert() {
    const TemporaryFolder folder;
    play_back(spool_.path_to_read(), folder.path() / "trace");
    if (fs::space(folder.path()).available == 0) fail_in_temporary_folder(ENOSPC);

    file_.restart();
    std::ifstream dump(folder.path() / "trace.vcd");
    for (std::string line; std::getline(dump, line);) file_.append(line + '\n');
    file_.flush();
  }

  TraceFile file_;
  TraceFile spool_;
  std::optional<std::uint64_t> saved_ = 0;  // The spool's size when the file was last up to date.
  std::vector<std::string> hosts_;
};

}  // namespace

std::unique_ptr<Timeline> make_waveforms(const std::string& path) {
  return std::make_unique<Waveforms>(path);
}

}  // namespace weir::sim
