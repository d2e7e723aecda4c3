#include "props/fuzz/apart.h"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <string>
#include <system_error>

#include "backends/linux/child.h"
#include "props/fuzz/process.h"

namespace weir::props {
namespace {

// Marks the story's lines among whatever else the child prints.
constexpr char kStoryMark = '|';

// A Run without pointers, for shared memory.
struct FlatRun {
  bool is_complete;
  std::optional<Invariant> invariant;
  std::array<char, 1024> detail;
  std::array<std::uint32_t, kRareStates> rare;
  std::uint64_t work_requests;
  std::uint64_t digest;
};

FlatRun flatten(const Run& run) {
  FlatRun flat{true, std::nullopt, {}, run.rare, run.work_requests, run.digest};
  if (run.violation) {
    flat.invariant = run.violation->invariant;
    run.violation->detail.copy(flat.detail.data(), flat.detail.size() - 1);
  }
  return flat;
}

Run restore(const FlatRun& flat) {
  Run run{std::nullopt, flat.rare, flat.work_requests, flat.digest};
  if (flat.invariant) run.violation = Violation{*flat.invariant, flat.detail.data()};
  return run;
}

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

// Hands the story on, and returns the first line of the rest that has words in it.
std::string listen(std::FILE* input, const Narrator& narrator) {
  std::string complaint;
  std::array<char, 4096> buffer{};
  while (std::feof(input) == 0) {
    if (std::fgets(buffer.data(), buffer.size(), input) == nullptr) continue;  // Or interrupted.
    std::string_view line(buffer.data());
    line = line.substr(0, line.find('\n'));
    if (narrator) narrator(line.substr(line.starts_with(kStoryMark) ? 1 : 0));
    if (complaint.empty() && !line.starts_with(kStoryMark) && line.find(' ') != line.npos) {
      complaint = line;
    }
  }
  return complaint;
}

Violation explain_death(int status, const std::string& complaint,
                        std::chrono::milliseconds cpu_limit) {
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF) {
    return {Invariant::kLiveness,
            fmt::format("the run was still busy after {} ms of CPU time", cpu_limit.count())};
  }
  const std::string cause = WIFSIGNALED(status)
                                ? strsignal(WTERMSIG(status))
                                : fmt::format("exit status {}", WEXITSTATUS(status));
  return {Invariant::kNoCrash,
          fmt::format("the run died ({}){}{}", cause, complaint.empty() ? "" : ": ", complaint)};
}

}  // namespace

Run play_apart(const Player& play, const Scenario& scenario, std::chrono::milliseconds cpu_limit,
               const Narrator& narrator) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  }
  const File input(fdopen(ends[0], "r"));
  File output(fdopen(ends[1], "w"));

  const auto flat = make_shared_with_children<FlatRun>();
  os::Child child(
      [&] {
        // Unbuffered, so that a crash loses none of the story.
        const Narrator print = [](std::string_view line) {
          while (!line.empty()) {
            const std::string_view first = line.substr(0, line.find('\n'));
            fmt::print(stderr, "{}{}\n", kStoryMark, first);
            line.remove_prefix(std::min(line.size(), first.size() + 1));
          }
        };
        limit_cpu_time(cpu_limit);
        *flat = flatten(play(scenario, narrator ? print : Narrator{}));
      },
      {.out = ends[1], .err = ends[1]});
  output.reset();

  const std::string complaint = listen(input.get(), narrator);
  const int status = child.wait();
  if (flat->is_complete) return restore(*flat);
  return {.violation = explain_death(status, complaint, cpu_limit)};
}

}  // namespace weir::props
