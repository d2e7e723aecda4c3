#include "tools/cli/records.h"

#include <fmt/core.h>

#include <filesystem>
#include <utility>

#include "backends/sim/simulation.h"
#include "backends/sim/trace/recording.h"
#include "core/settings/units.h"
#include "tools/model/plot/plot.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;

Command::Store store_file(std::optional<std::string>& path) {
  return [&path](const std::string& text) {
    if (text.empty() || text == kStandardStream) {
      throw std::invalid_argument("name a file; standard output carries the command's own report");
    }
    path = text;
  };
}

// By whatever links, and even if neither exists yet. Devices such as /dev/null may be shared.
bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code error;
  if (fs::exists(a, error)) return fs::is_regular_file(a, error) && fs::equivalent(a, b, error);
  const fs::path full = fs::weakly_canonical(fs::absolute(a, error), error);
  return !error && full == fs::weakly_canonical(fs::absolute(b, error), error);
}

void claim(Command command, const char* option, const std::string& path) {
  std::vector<std::string> taken = command.claimed_files();
  taken.insert(taken.end(), {"/dev/stdin", "/dev/stdout"});
  for (const std::string& file : taken) {
    if (is_same_file(path, file)) {
      throw UsageError(
          fmt::format("{}: '{}' would overwrite '{}'; choose another name", option, path, file));
    }
  }
  command.claim_file(path);
}

// A trace's file is made at once, and stays empty until something is simulated.
class RemoveIfLeftEmpty {
 public:
  explicit RemoveIfLeftEmpty(fs::path path) : path_(std::move(path)) {
    std::error_code error;
    is_new_ = !fs::exists(fs::symlink_status(path_, error));
  }
  RemoveIfLeftEmpty(const RemoveIfLeftEmpty&) = delete;
  RemoveIfLeftEmpty& operator=(const RemoveIfLeftEmpty&) = delete;
  ~RemoveIfLeftEmpty() {
    std::error_code error;
    if (is_new_ && is_empty()) fs::remove(path_, error);
  }

  [[nodiscard]] bool is_empty() const {
    std::error_code error;
    return fs::file_size(path_, error) == 0;
  }

 private:
  fs::path path_;
  bool is_new_ = false;
};

class RecordAll {
 public:
  explicit RecordAll(sim::Recorder& recorder) { sim::Simulation::record_all(&recorder); }
  RecordAll(const RecordAll&) = delete;
  RecordAll& operator=(const RecordAll&) = delete;
  ~RecordAll() { sim::Simulation::record_all(nullptr); }
};

}  // namespace

TraceOption& TraceOption::add_to(Command command) {
  static TraceOption option(command);  // One, so that it may also be typed before the subcommand.
  command.option("--trace", "FILE", store_file(option.path_),
                 "Write a timeline for Perfetto, or waveforms if it ends in .vcd");
  return option;
}

int TraceOption::around(const Command::Action& action,
                        const std::vector<std::string>& files) const {
  if (!path_) return action();
  for (const std::string& path : files) command_.claim_file(path);
  claim(command_, "--trace", *path_);

  const RemoveIfLeftEmpty file(*path_);
  sim::Recording recording(*path_);
  const RecordAll scope(recording);
  const int status = action();
  recording.save();
  if (file.is_empty()) fmt::print(stderr, "weir: nothing was simulated, so there is no trace\n");
  if (recording.is_full()) {
    fmt::print(stderr, "weir: the trace ends early, at its limit of {}; trace a shorter run\n",
               units::format_size(sim::Recording::kMostBytes));
  }
  return status;
}

ReportOption& ReportOption::add_to(Command command, const std::string& help) {
  auto& option = command.make<ReportOption>();
  option.command_ = command;
  command.option("--report", "FILE.html", store_file(option.path_), help);
  return option;
}

bool ReportOption::wants_picture() const {
  return path_ && units::to_lower(*path_).ends_with(".svg");
}

void ReportOption::open() {
  if (!path_ || !command_) return;
  claim(*command_, "--report", *path_);
  plot::require_gnuplot();
  output_ = std::make_unique<Output>(*path_);
}

void ReportOption::write(const std::function<std::string()>& render) {
  if (!output_) return;
  const std::string text = render();
  output_->write(std::as_bytes(std::span(text)));
  output_->commit();
}

}  // namespace weir::cli
