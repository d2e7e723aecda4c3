#include "props/fuzz/campaign.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <fstream>
#include <limits>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "backends/linux/child.h"
#include "props/fuzz/process.h"
#include "props/scenario/file.h"
#include "props/scenario/generate.h"
#include "props/scenario/shrink.h"

namespace weir::props {
namespace {

using Clock = std::chrono::steady_clock;
using Count = std::atomic<std::uint64_t>;
static_assert(Count::is_always_lock_free, "processes share them");

constexpr auto kLookInterval = std::chrono::milliseconds(10);
constexpr auto kProgressInterval = std::chrono::milliseconds(100);
constexpr auto kShrinkTime = std::chrono::seconds(30);
constexpr std::uint64_t kNoCase = std::numeric_limits<std::uint64_t>::max();

// What the workers share with the campaign.
struct Board {
  Count next_case;
  std::atomic<bool> is_stopped;
  Count scenarios;
  Count work_requests;
  Count digest;
  Count cpu_ticks;
  std::array<Count, kRareStates> rare;
  std::array<Count, FuzzOptions::kMaxJobs> playing;  // A worker that ends during a case failed it.
};

std::string shell_word(const std::string& word) {
  constexpr const char* kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";
  if (word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

class Campaign {
 public:
  Campaign(const Player& play, std::chrono::milliseconds cpu_limit, const FuzzOptions& options,
           const FuzzProgress& progress)
      : play_(play), cpu_limit_(cpu_limit), options_(options), progress_(progress) {}

  FuzzReport run() {
    std::vector<std::optional<os::Child>> workers(options_.jobs);
    const auto start = [&](unsigned job) {
      board_->playing[job] = kNoCase;
      workers[job].emplace([this, job] { work(board_->playing[job]); },
                           os::Streams{.out = os::Streams::kNull, .err = os::Streams::kNull});
    };
    for (unsigned job = 0; job < options_.jobs; ++job) start(job);

    for (unsigned running = options_.jobs; running != 0 && goes_on();) {
      std::this_thread::sleep_for(kLookInterval);
      for (unsigned job = 0; job < options_.jobs && goes_on(); ++job) {
        if (!workers[job] || !workers[job]->try_wait()) continue;
        workers[job].reset();
        if (board_->playing[job] == kNoCase) {
          --running;
        } else {
          on_failure(board_->playing[job]);
          start(job);
        }
      }
    }
    workers.clear();
    return tally();
  }

 private:
  void work(Count& playing) {
    while (!board_->is_stopped && (!options_.duration || elapsed() < *options_.duration)) {
      const std::uint64_t number = board_->next_case++;
      if (options_.runs && number >= *options_.runs) return;

      playing = number;
      limit_cpu_time(cpu_limit_);
      const std::clock_t start = std::clock();
      const Run run = play_(scenario_of(options_.seed, number), {});
      if (run.violation) return;
      playing = kNoCase;

      ++board_->scenarios;
      board_->work_requests += run.work_requests;
      board_->digest += run.digest;
      board_->cpu_ticks += static_cast<std::uint64_t>(std::clock() - start);
      for (std::size_t i = 0; i < kRareStates; ++i) {
        if (run.rare[i] != 0) ++board_->rare[i];
      }
    }
  }

  void on_failure(std::uint64_t number) {
    ++board_->scenarios;
    if (++report_.failures >= options_.max_failures) board_->is_stopped = true;

    const Scenario original = scenario_of(options_.seed, number);
    Violation violation =
        play_apart(play_, original, cpu_limit_)
            .violation.value_or(Violation{Invariant::kNoCrash,
                                          "its worker failed or was killed, but it passes alone"});
    const std::string_view name = name_of(violation.invariant);
    if (std::ranges::count(report_.saved, name, &FuzzFailure::invariant) != 0) return;

    const Scenario scenario = options_.shrink ? shrink_failure(original, violation) : original;
    FuzzFailure failure{std::string(name),
                        violation.detail,
                        number + 1,
                        count_steps(original),
                        count_steps(scenario),
                        {},
                        {}};
    save(scenario, failure);
    report_.saved.push_back(std::move(failure));
  }

  Scenario shrink_failure(const Scenario& scenario, Violation& violation) {
    const Clock::time_point deadline = Clock::now() + kShrinkTime;
    const auto fails_alike = [&](const Scenario& candidate, std::chrono::milliseconds limit) {
      std::optional<Violation> found = play_apart(play_, candidate, limit).violation;
      if (!found || found->invariant != violation.invariant) return false;
      violation = std::move(*found);
      return true;
    };
    // Candidates that spin would use up the time, so they get less. The result is tried in full.
    const Violation first = violation;
    Scenario small = shrink(scenario, [&](const Scenario& candidate) {
      return Clock::now() < deadline && is_wanted() && fails_alike(candidate, cpu_limit_ / 20);
    });
    if (fails_alike(small, cpu_limit_)) return small;
    violation = first;
    return scenario;
  }

  void save(const Scenario& scenario, FuzzFailure& failure) const {
    const std::filesystem::path file =
        (options_.directory /
         fmt::format("weir-{}-{}-{}.json", failure.invariant, options_.seed, failure.cases))
            .lexically_normal();
    std::ofstream output(file);
    output << to_text(scenario, failure.invariant + ": " + failure.detail);
    output.close();
    if (!output) {
      failure.detail += fmt::format(" (cannot write {}: {}; run it again in another folder)",
                                    file.string(), std::strerror(errno));
      return;
    }
    failure.file = file;
    failure.replay_command = "weir replay " + shell_word(file.string());
  }

  bool goes_on() { return is_wanted() && report_.failures < options_.max_failures; }

  bool is_wanted() {
    if (progress_ && is_wanted_ && Clock::now() >= next_progress_) {
      next_progress_ = Clock::now() + kProgressInterval;
      is_wanted_ = progress_(tally());
    }
    return is_wanted_;
  }

  const FuzzReport& tally() {
    report_.scenarios = board_->scenarios;
    report_.work_requests = board_->work_requests;
    report_.digest = board_->digest;
    report_.seconds = elapsed().count();
    report_.cpu_seconds = static_cast<double>(board_->cpu_ticks) / CLOCKS_PER_SEC;
    report_.rare_states.clear();
    for (std::size_t i = 0; i < kRareStates; ++i) {
      report_.rare_states.push_back({std::string(name_of(static_cast<Rare>(i))), board_->rare[i]});
    }
    return report_;
  }

  [[nodiscard]] std::chrono::duration<double> elapsed() const { return Clock::now() - start_; }

  const Player& play_;
  std::chrono::milliseconds cpu_limit_;
  const FuzzOptions& options_;
  const FuzzProgress& progress_;
  std::unique_ptr<Board, Unmap> board_ = make_shared_with_children<Board>();
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_progress_ = start_ + kProgressInterval;
  bool is_wanted_ = true;
  FuzzReport report_;
};

}  // namespace

Scenario scenario_of(std::uint64_t seed, std::uint64_t number) {
  // The golden ratio keeps the cases of neighbouring seeds far apart.
  return generate(Family::kAny, seed * 0x9e37'79b9'7f4a'7c15 + number);
}

FuzzReport run_campaign(const Player& play, std::chrono::milliseconds cpu_limit,
                        const FuzzOptions& options, const FuzzProgress& progress) {
  if (options.jobs == 0 || options.jobs > FuzzOptions::kMaxJobs) {
    throw std::runtime_error(fmt::format("{} jobs are impossible; choose from 1 to {}",
                                         options.jobs, FuzzOptions::kMaxJobs));
  }
  if (options.max_failures == 0) {
    throw std::runtime_error("a campaign cannot end after 0 failures; choose 1 or more");
  }
  return Campaign(play, cpu_limit, options, progress).run();
}

}  // namespace weir::props
