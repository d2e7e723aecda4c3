#include "props/checkers/findings.h"

#include <iterator>

namespace weir::props {
namespace {

constexpr std::string_view kInvariantNames[] = {
    "stream-integrity",
    "clean-end",
    "data-before-error",
    "socket-semantics",
    "time-out",
    "credit-conservation",
    "data-finds-receive",
    "queue-slots",
    "ring-bytes",
    "scatter-entry",
    "stable-buffer",
    "advertised-buffer",
    "completion-queue-room",
    "wire-format",
    "transport-contract",
    "held-bytes-wake",
    "right-connection",
    "intake",
    "intake-limit",
    "idle-rest",
    "idle-size",
    "patient-drain",
    "prompt-burst",
    "takes-bypass",
    "liveness",
    "no-leak",
    "no-crash",
};
static_assert(std::size(kInvariantNames) == static_cast<std::size_t>(Invariant::kCount));

constexpr std::string_view kRareNames[] = {
    "ring-wrap",
    "wrap-cut",
    "ends-on-ring-end",
    "vector-cut",
    "inline-after-copied",
    "inline-wraps-queue",
    "gathered",
    "send-ring-grown",
    "grown-in-flight",
    "send-ring-shrunk",
    "receive-buffer-grown",
    "receive-buffer-shrunk",
    "growth-refused",
    "recall-granted",
    "recall-declined",
    "taken-in",
    "intake-full",
    "budget-spent",
    "shared-queue",
    "prompt-burst",
    "long-drain",
    "drain-given-up",
    "inexact-flush",
    "credit-stall",
    "buffer-stall",
    "both-directions-full",
    "send-queue-full",
    "counter-wrap",
    "receiver-not-ready",
    "retransmission",
    "iwarp",
    "inline-reduced",
    "queue-clamped",
    "registration-refused",
    "connect-refused",
    "connect-abandoned",
    "self-connect",
    "half-close",
    "close-with-held-bytes",
    "simultaneous-close",
    "exit-with-held-bytes",
    "reset",
    "failed-completion",
    "late-event",
    "error-cuts-wait-all",
    "time-out-under-traffic",
    "peer-killed",
    "device-fatal",
    "link-down",
    "bypass-carried",
    "bypass-in-shared-memory",
    "bypass-left-and-resumed",
    "bypass-beside-kernel-call",
    "bypass-reopened",
    "bypass-leftovers",
    "bypass-redialled",
    "bypass-outlasted-outage",
    "bypass-given-up",
    "bypass-small-ring",
    "bypass-wrong-key",
    "bypass-squatted",
};
static_assert(std::size(kRareNames) == kRareStates);

}  // namespace

std::string_view name_of(Invariant invariant) {
  return kInvariantNames[static_cast<std::size_t>(invariant)];
}

std::string_view name_of(Rare state) { return kRareNames[static_cast<std::size_t>(state)]; }

void Judge::convict(Invariant invariant, fmt::string_view text, fmt::format_args args) {
  if (findings_.violation) return;
  findings_.violation = Violation{invariant, subject_ + ": " + fmt::vformat(text, args)};
  tell("BREAKS {}: {}", name_of(invariant), fmt::vformat(text, args));
}

void Judge::narrate(fmt::string_view text, fmt::format_args args) {
  findings_.narrator(subject_ + ": " + fmt::vformat(text, args));
}

}  // namespace weir::props
