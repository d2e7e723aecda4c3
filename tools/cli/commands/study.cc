// `weir sim study` and `weir sim explain`.
#include "tools/model/study/study.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/cli/commands/commands.h"
#include "tools/cli/options.h"
#include "tools/cli/progress_bar.h"
#include "tools/cli/records.h"
#include "tools/model/study/render.h"

namespace weir::cli {
namespace {

constexpr const char* kStudyExamples = R"(  weir sim study
  weir sim study --profile connectx-3 --report study.html
  weir sim study inline --json

Every figure is the model's.)";

constexpr const char* kExplainExamples = R"(  weir sim explain --bytes 64
  weir sim explain --bytes 4k --profile connectx-3 --trace message.json

The stages are those that the message waited for, so they add up to its latency.)";

struct StudyPlan {
  std::vector<study::Topic> topics{study::kTopics.begin(), study::kTopics.end()};
  sim::Profile profile;
};

struct ExplainPlan {
  std::uint32_t bytes = 64;
  sim::Profile profile;
  Options sizes;
};

std::string topic_names() {
  std::vector<const char*> names(study::kTopics.size());
  std::ranges::transform(study::kTopics, names.begin(), &study::Topic::name);
  return fmt::to_string(fmt::join(names, ", "));
}

study::Topic topic_named(const std::string& text) {
  for (const study::Topic& topic : study::kTopics) {
    if (units::to_lower(units::trim(text)) == topic.name) return topic;
  }
  throw std::invalid_argument(fmt::format("cannot use '{}'; give one of {}", text, topic_names()));
}

study::Study run(const StudyPlan& plan) {
  study::Study results{plan.profile.name};
  ProgressBar bar;
  for (const study::Topic& topic : plan.topics) {
    bar.draw(
        static_cast<double>(results.comparisons.size()) / static_cast<double>(plan.topics.size()),
        topic.name);
    results.comparisons.emplace_back(topic.name, topic.compare(plan.profile));
  }
  return results;
}

}  // namespace

void add_study(Command sim) {
  const Command command =
      sim.subcommand("study", "Measure each design decision against its alternative");
  command.examples(kStudyExamples);
  auto& plan = command.make<StudyPlan>();
  command.positional(
      "TOPIC", [&plan](const std::string& text) { plan.topics = {topic_named(text)}; },
      "Only one of " + topic_names());
  add_profile_option(command, plan.profile);
  command.offer_json();
  ReportOption& report = ReportOption::add_to(command, "Also write a page with the plots");
  const TraceOption& trace = TraceOption::add_to(command);
  const auto action = [command, &plan, &report] {
    if (report.wants_picture())
      throw UsageError("--report: the study is a page; name it FILE.html");
    report.open();
    const study::Study results = run(plan);
    report.write([&] { return as_html(results); });
    print(command.wants_json() ? as_json(results) : as_text(results));
    return 0;
  };
  command.action([action, &trace] { return trace.around(action); });
}

void add_explain(Command sim) {
  const Command command = sim.subcommand("explain", "Show where one message's nanoseconds go");
  command.examples(kExplainExamples);
  auto& plan = command.make<ExplainPlan>();
  add_size(command, "--bytes", plan.bytes, {1, study::Explanation::kMaxBytes},
           fmt::format("The message's size (default {})", plan.bytes));
  add_profile_option(command, plan.profile);
  command.offer_json();
  const TraceOption& trace = TraceOption::add_to(command);
  add_socket_sizes(command, plan.sizes);
  const auto action = [command, &plan] {
    const study::Explanation explanation = study::explain(plan.profile, plan.sizes, plan.bytes);
    print(command.wants_json() ? as_json(explanation) : as_text(explanation));
    return 0;
  };
  command.action([action, &trace] { return trace.around(action); });
}

}  // namespace weir::cli
