#include "props/exhaustive/rules.h"

namespace weir::props::exhaustive {
namespace {

bool output_ended(const Facts& end) { return end.program.has_shut_down || end.program.has_closed; }

const char* broken_safety_rule(const Facts& end, const Facts& peer) {
  // So between two Weirs, receiver-not-ready is never more than a delay.
  if (end.lacks_receives) return "a message is on its way that has no receive";
  if (end.program.has_closed) return nullptr;

  const bool has_all = end.program.received + end.unread_bytes == peer.program.accepted;
  if (end.input_ended && !(has_all && output_ended(peer))) return "a clean end hides lost bytes";

  const bool may_fail = peer.program.has_aborted ||
                        (peer.program.has_closed && end.program.accepted > peer.program.received);
  if (end.has_failed && !may_fail) return "a connection failed for no reason";
  return nullptr;
}

// Nothing more happens unless a program calls, and none has to. Whoever waits now may wait for
// ever, which is right only if it waits for the other program.
const char* broken_liveness_rule(const Facts& end, const Facts& peer) {
  const bool peer_must_read = !peer.program.has_closed && end.posted_bytes > peer.program.received;
  if (end.program.has_closed) {
    return end.is_released || peer_must_read ? nullptr : "deadlock: a close never finishes";
  }
  if (end.has_failed) return nullptr;
  if (end.awaits_return && !peer.program.has_closed) return "deadlock: a recall has no answer";
  if (end.posted_bytes < end.program.accepted && !peer_must_read) {
    return "deadlock: accepted bytes are stranded";
  }
  if (!end.program.is_asleep) return nullptr;
  if (!end.is_writable && !peer_must_read) return "deadlock: a sender sleeps, and all was read";

  if (end.unread_bytes != 0 || end.input_ended) return nullptr;
  if (end.program.received < peer.program.accepted) {
    return "deadlock: a receiver sleeps, and accepted bytes never come";
  }
  return output_ended(peer) ? "deadlock: a receiver sleeps, and the end never comes" : nullptr;
}

}  // namespace

Facts::Facts(const EndState& state, const Wire& input)
    : program(state.program),
      posted_bytes(state.queues.posted_bytes),
      is_released(!state.stream),
      lacks_receives(input.messages() > state.queues.receives.size()),
      will_run(!program.has_started || state.queues.owes_event(input) ||
               (state.stream && state.stream->expects_look())) {
  if (is_released) return;
  unread_bytes = static_cast<std::uint8_t>(state.stream->unread());
  input_ended = state.stream->input_ended();
  has_failed = !state.stream->status();
  is_writable = state.stream->is_writable();
  awaits_return = !state.stream->can_recall_buffers() && !input_ended;
}

const char* broken_rule(const Facts& end, const Facts& peer) {
  if (const char* rule = broken_safety_rule(end, peer)) return rule;
  return end.will_run || peer.will_run ? nullptr : broken_liveness_rule(end, peer);
}

}  // namespace weir::props::exhaustive
