#include "props/scenario/generate.h"

#include <utility>

#include "props/scenario/conversation.h"
#include "props/scenario/dice.h"
#include "weir/options.h"

namespace weir::props {
namespace {

std::uint32_t draw_buffer_bytes(Dice& dice, std::uint32_t low, std::uint32_t high) {
  if (dice.one_in(16)) return dice.between(Options::kMinBufferBytes, 9);
  if (dice.one_in(6)) return (1U << dice.between(6, 12)) + dice.between(0, 2) - 1;
  return dice.scale(low, high);
}

std::uint32_t draw_queue_size(Dice& dice, Family family) {
  if (dice.one_in(1024)) return Options::kMaxQueueSize;
  if (dice.one_in(family == Family::kCredits ? 2 : 5)) return Options::kMinQueueSize;
  return dice.scale(Options::kMinQueueSize, dice.one_in(8) ? 511 : 63);
}

End draw_end(Dice& dice, Family family) {
  End end;
  if (!dice.one_in(64)) {
    // Credit runs out only where the buffers hold more messages than the queue.
    end.send_buffer_bytes = draw_buffer_bytes(dice, 16, 4095);
    end.receive_buffer_bytes = draw_buffer_bytes(dice, family == Family::kCredits ? 128 : 32, 8191);
  }
  end.send_queue_size = draw_queue_size(dice, family);
  end.receive_queue_size = draw_queue_size(dice, family);
  end.inline_bytes = dice.pick({0U, 0U, 16U, 64U, dice.between(1, 64), dice.between(64, 256),
                                dice.scale(1, Options::kMaxInlineBytes)});
  end.ending = dice.pick({Ending::kIdle, Ending::kIdle, Ending::kClose});
  if (family == Family::kLifecycle || (family > Family::kLifecycle && dice.one_in(2))) {
    end.ending = dice.pick({Ending::kIdle, Ending::kClose, Ending::kClose, Ending::kClose,
                            Ending::kAbort, Ending::kExit});
  }
  return end;
}

bool has_small_policy(Family family) {
  return family == Family::kGrowth || family == Family::kAbsence;
}

Connection draw_connection(Dice& dice, Family family, std::uint32_t messages) {
  Connection connection;
  connection.route = dice.pick({Route::kAToB, Route::kBToA});
  connection.nonblocking_connect = dice.one_in(3);
  connection.accept_late = dice.one_in(3);
  if (dice.one_in(3)) connection.start_us = dice.scale(1, 500);
  if (family == Family::kLifecycle) {
    if (dice.one_in(6)) connection.route = Route::kAToA;
    connection.nobody_listens = dice.one_in(12);
    if (connection.nonblocking_connect && dice.one_in(3))
      connection.give_up_us = dice.between(1, 200);
  }
  connection.connector = draw_end(dice, family);
  connection.acceptor = draw_end(dice, family);
  draw_conversation(dice, family, messages, connection.connector, connection.acceptor);
  if (has_small_policy(family)) {
    // The sizes that were drawn have served to scale the conversation.
    for (End* end : {&connection.connector, &connection.acceptor}) {
      if (!dice.one_in(4)) end->send_buffer_bytes = Options::kAutomatic;
      if (!dice.one_in(4)) end->receive_buffer_bytes = Options::kAutomatic;
    }
  }
  if (dice.one_in(2)) std::swap(connection.connector, connection.acceptor);
  return connection;
}

Host draw_host(Dice& dice, Family family) {
  const std::uint32_t odds = family == Family::kFaults ? 4 : 16;
  Host host;
  if (dice.one_in(odds)) host.max_queue_depth = dice.scale(8, 63);
  if (dice.one_in(odds)) host.max_inline_bytes = dice.pick({0U, 0U, 12U, 28U, 60U});
  if (family == Family::kFaults && dice.one_in(10)) host.locked_memory_kib = dice.scale(4, 64);
  host.spin_us = dice.pick({0U, 0U, 0U, 1U, 3U});
  if (dice.one_in(32)) host.spin_us = 50;
  host.inexact_flush = dice.one_in(odds);
  host.stale_completions = dice.one_in(2);
  if (has_small_policy(family)) {
    host.growth = {dice.scale(16, 511),  dice.scale(16, 511),  dice.scale(512, 16'383),
                   dice.scale(16, 4095), dice.scale(32, 4095), dice.scale(256, 65'535),
                   dice.scale(16, 1023)};
    if (dice.one_in(3)) host.memory_kib = dice.scale(1, 255);
    if (dice.one_in(6)) host.locked_memory_kib = 4 * dice.between(4, 12);
  }
  return host;
}

FatalFault draw_fatal_fault(Dice& dice) {
  FatalFault fault;
  fault.kind =
      dice.pick({Blow::kNone, Blow::kKill, Blow::kKill, Blow::kDeviceFatal, Blow::kDeviceFatal,
                 Blow::kLinkDown, Blow::kLinkDown, Blow::kRefuseRegistration});
  if (fault.kind == Blow::kNone) return fault;
  fault.on_b = dice.one_in(2);
  if (fault.kind == Blow::kRefuseRegistration) {
    fault.registrations = dice.between(0, 7);
    return fault;
  }
  fault.at_us = dice.one_in(4) ? dice.scale(1, 255) : dice.scale(64, 2047);
  if (fault.kind == Blow::kLinkDown && dice.one_in(2)) fault.lasts_us = dice.scale(8, 4'000'000);
  return fault;
}

// Whatever was aimed at set-up, or at the traffic behind it, moves with it.
void slow_down_set_up(Dice& dice, Scenario& scenario) {
  constexpr std::uint32_t kFactor = 12;
  scenario.slow_set_up = true;
  scenario.fatal.at_us *= dice.between(1, kFactor);
  for (Connection& connection : scenario.connections) {
    connection.start_us *= kFactor;
    connection.give_up_us *= kFactor;
  }
}

Incident draw_incident(Dice& dice) {
  using enum Mishap;
  Incident incident{
      .kind = dice.pick({kDepart, kDepart, kStop, kKill, kFailQueuePairs, kFailQueuePairs, kOutage,
                         kRdmaOutage, kSquatter, kStranger}),
      .on_b = dice.one_in(2),
      .at_call = dice.scale(1, 255)};
  if (incident.kind >= kSquatter && dice.one_in(2)) incident.at_call = 0;
  if (dice.one_in(2)) incident.after_us = dice.scale(1, 4095);
  if (incident.kind == kStop || (incident.kind >= kOutage && incident.kind != kStranger)) {
    incident.lasts_us =
        dice.pick({dice.scale(1, 1'000'000), 5'000'000U, 30'000'000U, 30'000'000U, 80'000'000U});
  }
  return incident;
}

// One short stream whose queue pair breaks under it. Its reader may stay busy without sending, may
// shut its output meanwhile, and may be stopped in the middle of the redial.
void aim_at_redial(Dice& dice, Scenario& scenario) {
  const std::uint32_t pause_us = dice.pick({0U, 1U, 20U, 200U});
  End sender{
      .tasks = {{{{Action::kSend, dice.scale(1, 255), dice.between(1, 6), 1, 0, pause_us}}}}};
  std::vector<Step> steps{{.action = Action::kSleep, .pause_us = dice.scale(1, 255)}};
  if (dice.one_in(2)) steps.push_back({.action = Action::kShutOutput});
  const bool is_outage = dice.one_in(2);
  if (is_outage && dice.one_in(2)) {
    steps.push_back(
        {.action = Action::kPeek, .times = 70, .pause_us = 1'000'000, .dont_wait = true});
  }
  steps.push_back({.action = Action::kReceiveToEnd, .bytes = 64});
  Connection connection{.connector = std::move(sender),
                        .acceptor = {.tasks = {{std::move(steps)}}}};
  if (dice.one_in(4)) std::swap(connection.connector, connection.acceptor);
  scenario.connections = {std::move(connection)};
  scenario.slow_set_up = false;

  const std::uint32_t call = dice.between(1, 2);
  scenario.bypass = {.is_on = true, .detour_one_in = dice.between(2, 4)};
  if (is_outage) {
    scenario.bypass.incidents = {{Mishap::kRdmaOutage, false, call, 0, 30'000'000}};
  } else {
    scenario.bypass.incidents = {{Mishap::kFailQueuePairs, false, call},
                                 {Mishap::kStop, true, call, dice.between(100, 300), 5000}};
  }
}

// The first move to the bypass: beside a send that sleeps in the kernel, or with the news of it
// slower than the bytes that TCP carries behind it.
void aim_at_move(Dice& dice, Scenario& scenario) {
  const bool is_beside_kernel = dice.one_in(2);
  End sender{.tasks = {{{{.action = Action::kSend, .bytes = 300, .times = 8}}}}};
  End reader{.tasks = {{{{.action = Action::kReceiveToEnd, .bytes = 64}}}}};
  if (is_beside_kernel) {
    sender.tasks.push_back(
        {{{.action = Action::kSend, .times = 8, .pause_us = 2000, .dont_wait = true}}});
    std::vector<Step>& steps = reader.tasks[0].steps;
    steps.insert(steps.begin(), {.action = Action::kPeek, .pause_us = 20'000});
  } else {
    scenario.adversity = {.hold_completion = dice.between(100, 900)};
  }
  scenario.connections = {{.connector = std::move(sender), .acceptor = std::move(reader)}};
  scenario.bypass = {
      .is_on = true, .opens_late = is_beside_kernel, .tcp_buffer_bytes = 256, .detour_one_in = 2};
}

// The programs are those of another family.
Scenario draw_bypass(Dice& dice) {
  const Family family = dice.pick({Family::kWraparound, Family::kCredits, Family::kLifecycle,
                                   Family::kLifecycle, Family::kAbsence});
  Scenario scenario;
  scenario.seed = static_cast<std::uint32_t>(dice.bits());
  scenario.iwarp = dice.one_in(100);
  scenario.slow_set_up = dice.one_in(4);
  if (dice.one_in(2)) scenario.adversity = sim::Adversity::draw(dice.bits());
  for (Host* host : {&scenario.a, &scenario.b}) {
    if (dice.one_in(8)) host->max_inline_bytes = 0;
    if (dice.one_in(16)) host->locked_memory_kib = dice.scale(4, 255);
    host->inexact_flush = dice.one_in(8);
    host->stale_completions = dice.one_in(2);
  }
  for (std::uint32_t left = dice.one_in(5) ? dice.between(2, 3) : 1; left != 0; --left) {
    Connection drawn = draw_connection(dice, family, dice.scale(4, 255));
    scenario.connections.push_back({.route = drawn.route,
                                    .start_us = drawn.start_us,
                                    .connector = std::move(drawn.connector),
                                    .acceptor = std::move(drawn.acceptor)});
  }

  BypassPlan& plan = scenario.bypass;
  plan.is_on = true;
  plan.opens_late = dice.one_in(4);
  plan.wrong_key = dice.one_in(40);
  plan.tcp_buffer_bytes = dice.scale(256, 262'143);
  if (dice.one_in(2)) plan.tcp_delay_us = dice.scale(1, 511);
  if (dice.one_in(2)) plan.detour_one_in = dice.scale(2, 63);
  for (std::uint32_t left = dice.pick({0U, 0U, 1U, 1U, 2U, 2U, 3U, 5U}); left != 0; --left) {
    plan.incidents.push_back(draw_incident(dice));
  }
  plan.shared_memory = dice.one_in(4);
  if (dice.one_in(6)) {
    aim_at_redial(dice, scenario);
  } else if (dice.one_in(10)) {
    aim_at_move(dice, scenario);
  }
  return scenario;
}

}  // namespace

Scenario generate(Family family, std::uint64_t seed) {
  Dice dice(seed);
  if (family == Family::kBypass || (family == Family::kAny && seed % 4 == 3)) {
    return draw_bypass(dice);
  }
  if (family == Family::kAny) {
    family =
        dice.pick({Family::kWraparound, Family::kWraparound, Family::kCredits, Family::kCredits,
                   Family::kLifecycle, Family::kFaults, Family::kGrowth, Family::kAbsence});
  }

  Scenario scenario;
  scenario.seed = static_cast<std::uint32_t>(dice.bits());
  if (dice.one_in(family == Family::kCredits ? 2 : 4)) {
    scenario.first_sequence = 65'536 - dice.scale(1, 255);
  }
  scenario.iwarp = dice.one_in(6);
  if (!dice.one_in(4)) scenario.adversity = sim::Adversity::draw(dice.bits());
  if (family == Family::kFaults || (has_small_policy(family) && dice.one_in(6))) {
    scenario.fatal = draw_fatal_fault(dice);
  }
  scenario.a = draw_host(dice, family);
  scenario.b = draw_host(dice, family);

  const bool is_brief = family == Family::kLifecycle;
  const bool is_absence = family == Family::kAbsence;
  const bool is_crowded = dice.one_in(is_brief || is_absence || family == Family::kFaults ? 2 : 6);
  const std::uint32_t connections = is_crowded ? dice.between(2, dice.one_in(3) ? 8 : 4) : 1;
  const std::uint32_t messages = is_brief     ? dice.scale(2, 511)
                                 : is_absence ? dice.between(64, 600)
                                              : dice.between(64, 1600);
  for (std::uint32_t i = 0; i < connections; ++i) {
    scenario.connections.push_back(draw_connection(dice, family, messages / connections + 2));
  }
  if (dice.one_in(6)) slow_down_set_up(dice, scenario);
  return scenario;
}

}  // namespace weir::props
