// Every field of a scenario, with its name and range. Reading, writing and shrinking all walk this
// one description. A visitor has these members, each taking a name and a pointer to member:
//
//   number(name, field, Range)   flag(name, field)   choice(name, field, Names)
//   record(name, field)          list(name, field, max_size)
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

#include "props/pattern/pattern.h"
#include "props/scenario/scenario.h"
#include "sim/adversity.h"
#include "weir/options.h"

namespace weir::props {

struct Range {
  std::uint32_t min;
  std::uint32_t max;
  bool or_zero = false;

  [[nodiscard]] bool contains(std::uint64_t value) const {
    return (value >= min && value <= max) || (value == 0 && or_zero);
  }
};

// By the enumerator's value.
using Names = std::span<const std::string_view>;

inline constexpr std::string_view kActionNames[] = {
    "send",       "receive",     "peek",  "receive_all", "receive_to_end", "ask",  "answer",
    "poll_input", "poll_output", "drain", "shut_output", "shut_input",     "sleep"};
inline constexpr std::string_view kEndingNames[] = {"idle", "close", "abort", "exit"};
inline constexpr std::string_view kRouteNames[] = {"a_to_b", "b_to_a", "a_to_a"};
inline constexpr std::string_view kBlowNames[] = {"none", "kill", "device_fatal", "link_down",
                                                  "refuse_registration"};

inline constexpr std::string_view kMishapNames[] = {
    "depart", "stop", "kill", "fail_queue_pairs", "outage", "rdma_outage", "squatter", "stranger"};

inline constexpr Range kMicroseconds{0, 10'000'000};
inline constexpr Range kBufferBytes{Options::kMinBufferBytes, 16 << 20, true};
inline constexpr Range kQueueSize{Options::kMinQueueSize, Options::kMaxQueueSize};

void visit_fields(const Step&, auto&& visitor) {
  visitor.choice("action", &Step::action, kActionNames);
  visitor.number("times", &Step::times, {1, 100'000});
  visitor.number("bytes", &Step::bytes, {0, kPatternPeriod});
  visitor.number("pieces", &Step::pieces, {1, 16});
  visitor.number("timeout_us", &Step::timeout_us, kMicroseconds);
  visitor.number("pause_us", &Step::pause_us, {0, 600'000'000});
  visitor.flag("dont_wait", &Step::dont_wait);
  visitor.flag("vary", &Step::vary);
}

void visit_fields(const Task&, auto&& visitor) { visitor.list("steps", &Task::steps, 64); }

void visit_fields(const End&, auto&& visitor) {
  visitor.list("tasks", &End::tasks, 4);
  visitor.choice("ending", &End::ending, kEndingNames);
  visitor.number("send_buffer_bytes", &End::send_buffer_bytes, kBufferBytes);
  visitor.number("receive_buffer_bytes", &End::receive_buffer_bytes, kBufferBytes);
  visitor.number("send_queue_size", &End::send_queue_size, kQueueSize);
  visitor.number("receive_queue_size", &End::receive_queue_size, kQueueSize);
  visitor.number("inline_bytes", &End::inline_bytes, {0, Options::kMaxInlineBytes});
}

void visit_fields(const Connection&, auto&& visitor) {
  visitor.choice("route", &Connection::route, kRouteNames);
  visitor.number("start_us", &Connection::start_us, kMicroseconds);
  visitor.flag("nobody_listens", &Connection::nobody_listens);
  visitor.flag("nonblocking_connect", &Connection::nonblocking_connect);
  visitor.number("give_up_us", &Connection::give_up_us, kMicroseconds);
  visitor.flag("accept_late", &Connection::accept_late);
  visitor.record("connector", &Connection::connector);
  visitor.record("acceptor", &Connection::acceptor);
}

void visit_fields(const Growth&, auto&& visitor) {
  constexpr Range kBytes{kBufferBytes.min, kBufferBytes.max};
  visitor.number("first_send_bytes", &Growth::first_send_bytes, kBytes);
  visitor.number("first_receive_bytes", &Growth::first_receive_bytes, kBytes);
  visitor.number("most_bytes", &Growth::most_bytes, kBytes);
  visitor.number("quick_us", &Growth::quick_us, kMicroseconds);
  visitor.number("idle_us", &Growth::idle_us, {10, kMicroseconds.max});
  visitor.number("most_intake_bytes", &Growth::most_intake_bytes, {0, kBytes.max});
  visitor.number("intake_chunk_bytes", &Growth::intake_chunk_bytes, {16, kBytes.max});
}

void visit_fields(const Host&, auto&& visitor) {
  visitor.number("max_queue_depth", &Host::max_queue_depth, {8, 32768});
  visitor.number("max_inline_bytes", &Host::max_inline_bytes, {0, 828});
  visitor.number("locked_memory_kib", &Host::locked_memory_kib, {0, 1 << 20});
  visitor.number("spin_us", &Host::spin_us, {0, 1000});
  visitor.record("growth", &Host::growth);
  visitor.number("memory_kib", &Host::memory_kib, {0, 1 << 30});
  visitor.flag("inexact_flush", &Host::inexact_flush);
  visitor.flag("stale_completions", &Host::stale_completions);
}

void visit_fields(const FatalFault&, auto&& visitor) {
  visitor.choice("kind", &FatalFault::kind, kBlowNames);
  visitor.flag("on_b", &FatalFault::on_b);
  visitor.number("at_us", &FatalFault::at_us, kMicroseconds);
  visitor.number("lasts_us", &FatalFault::lasts_us, kMicroseconds);
  visitor.number("registrations", &FatalFault::registrations, {0, 1000});
}

void visit_fields(const sim::Adversity&, auto&& visitor) {
  for (const sim::Freedom& freedom : sim::kFreedoms) {
    visitor.number(freedom.name, freedom.rate, {0, sim::Adversity::kAlways});
  }
}

void visit_fields(const Incident&, auto&& visitor) {
  visitor.choice("kind", &Incident::kind, kMishapNames);
  visitor.flag("on_b", &Incident::on_b);
  visitor.number("at_call", &Incident::at_call, {0, 1'000'000});
  visitor.number("after_us", &Incident::after_us, kMicroseconds);
  visitor.number("lasts_us", &Incident::lasts_us, {0, 100'000'000});
}

void visit_fields(const BypassPlan&, auto&& visitor) {
  visitor.flag("is_on", &BypassPlan::is_on);
  visitor.list("incidents", &BypassPlan::incidents, 8);
  visitor.flag("shared_memory", &BypassPlan::shared_memory);
  visitor.flag("opens_late", &BypassPlan::opens_late);
  visitor.flag("wrong_key", &BypassPlan::wrong_key);
  visitor.number("tcp_buffer_bytes", &BypassPlan::tcp_buffer_bytes, {16, kBufferBytes.max});
  visitor.number("tcp_delay_us", &BypassPlan::tcp_delay_us, {0, 1000});
  visitor.number("detour_one_in", &BypassPlan::detour_one_in, {0, 1000});
}

void visit_fields(const Scenario&, auto&& visitor) {
  visitor.record("bypass", &Scenario::bypass);
  visitor.record("adversity", &Scenario::adversity);
  visitor.record("fatal", &Scenario::fatal);
  visitor.list("connections", &Scenario::connections, 16);
  visitor.record("a", &Scenario::a);
  visitor.record("b", &Scenario::b);
  visitor.flag("iwarp", &Scenario::iwarp);
  visitor.flag("slow_set_up", &Scenario::slow_set_up);
  visitor.number("first_sequence", &Scenario::first_sequence, {0, 65535});
  visitor.number("seed", &Scenario::seed, {0, std::numeric_limits<std::uint32_t>::max()});
}

}  // namespace weir::props
