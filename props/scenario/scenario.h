// One run as plain data. Every scenario within the ranges of fields.h is a fair test, however its
// steps fit together: the checkers work out for themselves which calls may wait or fail.
//
// A saved file leaves out fields that have their default, so the defaults are part of its format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sim/adversity.h"

namespace weir::props {

enum class Action : std::uint8_t {
  kSend,
  kReceive,
  kPeek,
  kReceiveAll,
  kReceiveToEnd,  // Until the stream ends or fails, whatever `times` says.
  kAsk,           // Sends, then receives as many.
  kAnswer,        // Receives, then sends as many.
  kPollInput,
  kPollOutput,
  kDrain,
  kShutOutput,
  kShutInput,
  kSleep,  // Nothing but the pause.
};

struct Step {
  Action action = Action::kSleep;
  std::uint32_t bytes = 1;
  std::uint32_t times = 1;
  std::uint32_t pieces = 1;      // More than one makes it a vector call.
  std::uint32_t timeout_us = 0;  // Zero is none.
  std::uint32_t pause_us = 0;    // After each call.
  bool dont_wait = false;
  bool vary = false;  // Each call draws its size, from 1 to `bytes`.

  bool operator==(const Step&) const = default;
};

struct Task {
  std::vector<Step> steps;

  bool operator==(const Task&) const = default;
};

// What an end does once all its tasks are done.
enum class Ending : std::uint8_t {
  kIdle,  // It never calls Weir again.
  kClose,
  kAbort,
  kExit,  // Its whole host's program does.
};

struct End {
  std::uint32_t send_buffer_bytes = 0;  // Zero lets it grow and shrink.
  std::uint32_t receive_buffer_bytes = 0;
  std::uint32_t send_queue_size = 128;
  std::uint32_t receive_queue_size = 128;
  std::uint32_t inline_bytes = 128;
  std::vector<Task> tasks{};
  Ending ending = Ending::kIdle;

  bool operator==(const End&) const = default;
};

// The hosts of the connector and of the acceptor.
enum class Route : std::uint8_t { kAToB, kBToA, kAToA };

struct Connection {
  Route route = Route::kAToB;
  std::uint32_t start_us = 0;
  bool nobody_listens = false;
  bool nonblocking_connect = false;
  std::uint32_t give_up_us = 0;  // Then a non-blocking connect is aborted. Zero is never.
  bool accept_late = false;      // Only once connect has returned.
  End connector{};
  End acceptor{};

  bool operator==(const Connection&) const = default;
};

// How buffers of no fixed size follow the load.
struct Growth {
  std::uint32_t first_send_bytes = 16384;
  std::uint32_t first_receive_bytes = 32768;
  std::uint32_t most_bytes = 1048576;
  std::uint32_t quick_us = 100'000;
  std::uint32_t idle_us = 1'000'000;
  std::uint32_t most_intake_bytes = 4194304;
  std::uint32_t intake_chunk_bytes = 65536;

  bool operator==(const Growth&) const = default;
};

struct Host {
  std::uint32_t max_queue_depth = 32768;
  std::uint32_t max_inline_bytes = 828;
  std::uint32_t locked_memory_kib = 0;  // Zero is no limit.
  std::uint32_t spin_us = 0;
  Growth growth{};
  std::uint32_t memory_kib = 0;  // Of which intake may have a sixteenth. Zero is ample.
  bool inexact_flush = false;
  bool stale_completions = false;  // They outlast their queue pair, whose number is used again.

  bool operator==(const Host&) const = default;
};

enum class Blow : std::uint8_t { kNone, kKill, kDeviceFatal, kLinkDown, kRefuseRegistration };

// A fault that connections need not survive.
struct FatalFault {
  Blow kind = Blow::kNone;
  bool on_b = false;
  std::uint32_t at_us = 0;
  std::uint32_t lasts_us = 0;       // Of kLinkDown. Zero is for good.
  std::uint32_t registrations = 0;  // Of kRefuseRegistration: those that succeed first.

  bool operator==(const FatalFault&) const = default;
};

enum class Mishap : std::uint8_t {
  kDepart,  // The host's connections go back to TCP for good, as for an exec.
  kStop,
  kKill,
  kFailQueuePairs,
  kOutage,
  kRdmaOutage,  // TCP still works.
  kSquatter,    // Another program takes the RDMA ports of the host's connectors, if they are free.
  kStranger,    // A third host dials them.
};

struct Incident {
  Mishap kind = Mishap::kDepart;
  bool on_b = false;
  std::uint32_t at_call = 0;  // It follows so many calls of the programs, and then `after_us`.
  std::uint32_t after_us = 0;
  std::uint32_t lasts_us = 0;

  bool operator==(const Incident&) const = default;
};

// With `is_on`, each connection is a TCP connection that opens a bypass.
struct BypassPlan {
  bool is_on = false;
  bool shared_memory = false;  // In place of RDMA, whichever the hosts.
  bool opens_late = false;     // The programs do not wait for it.
  bool wrong_key = false;
  std::uint32_t tcp_buffer_bytes = 65536;
  std::uint32_t tcp_delay_us = 0;
  std::uint32_t detour_one_in = 0;  // Of the sends. Zero is none.
  std::vector<Incident> incidents{};

  bool operator==(const BypassPlan&) const = default;
};

struct Scenario {
  std::uint32_t seed = 0;  // For the simulator's choices, and for sizes that vary.
  std::uint32_t first_sequence = 0;
  bool iwarp = false;
  std::vector<Connection> connections{};
  FatalFault fatal{};
  sim::Adversity adversity{};
  Host a{};
  Host b{};
  bool slow_set_up = false;  // The firmware and registration take their time.
  BypassPlan bypass{};

  bool operator==(const Scenario&) const = default;
};

inline std::size_t count_steps(const Scenario& scenario) {
  std::size_t steps = 0;
  for (const Connection& connection : scenario.connections) {
    for (const Task& task : connection.connector.tasks) steps += task.steps.size();
    for (const Task& task : connection.acceptor.tasks) steps += task.steps.size();
  }
  return steps;
}

}  // namespace weir::props
