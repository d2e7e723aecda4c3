#include "props/checkers/call_checks.h"

#include <algorithm>

#include "props/pattern/pattern.h"

namespace weir::props {
namespace {

constexpr Invariant kSemantics = Invariant::kSocketSemantics;

bool would_block(Error error) { return error.code() == std::errc::operation_would_block; }

// A call that gives up does so on time: not before its time-out, and not long after.
void check_gave_up(Judge& judge, const Call& call, const char* name) {
  const Duration limit = call.flags.dont_wait ? Duration::zero() : call.timeout;
  judge.require(call.ran_out_of_time(), Invariant::kTimeOut,
                "{} gave up after {} ns, before its time-out", name, call.elapsed.count());
  judge.require(call.elapsed - call.slack <= limit, Invariant::kTimeOut,
                "{} took {} ns with a time-out of {} ns", name, call.elapsed.count(),
                limit.count());
}

void check_failure(Judge& judge, Ends ends, Error error, bool has_cause, const char* name) {
  judge.require(has_cause, kSemantics, "{} failed for no reason: {}", name, error.message());
  if (error.code() == std::errc::broken_pipe) return;
  const bool is_reset = error.code() == std::errc::connection_reset ||
                        (error.code() == std::errc::connection_aborted && ends.may_refuse_input());
  judge.require(ends.is_struck() || is_reset, kSemantics, "{} reported a reset as: {}", name,
                error.message());
  judge.require(ends.self.first_error == std::errc{} || ends.self.first_error == error.code(),
                kSemantics, "{} did not report the first cause, but: {}", name, error.message());
}

void check_end_of_stream(Judge& judge, Ends ends) {
  if (ends.self.input_shut) return;
  judge.require(ends.peer.output_shut, Invariant::kCleanEnd,
                "receive reported a clean end, which the peer never gave");
  judge.require(ends.self.read >= ends.peer.accepted, Invariant::kCleanEnd,
                "the stream ended cleanly after {} of the {} bytes that the peer's send accepted",
                ends.self.read, ends.peer.accepted);
}

}  // namespace

void check_send(Judge& judge, Ends ends, const Call& call, const Result<std::size_t>& result,
                std::size_t send_ring_bytes) {
  const bool may_fail = ends.self.output_shut || ends.peer.closed || ends.may_be_reset();
  if (!result && !would_block(result.error())) {
    return check_failure(judge, ends, result.error(), may_fail, "send");
  }
  const std::size_t count = result ? *result : 0;
  judge.require(count <= call.bytes && (count != 0 || call.bytes == 0 || !result), kSemantics,
                "send of {} bytes returned {}", call.bytes, count);
  judge.require(!call.before.output_shut || call.bytes == 0, kSemantics,
                "send did not fail after shutdown");
  judge.require(!ends.peer.saw_clean_end || ends.self.accepted + count <= ends.peer.read,
                Invariant::kCleanEnd, "send accepted bytes behind the end that the peer has read");
  if (count >= call.bytes || (result && may_fail)) return;

  check_gave_up(judge, call, "send");
  const std::uint64_t unacknowledged = ends.self.accepted + count - call.before.acknowledged;
  judge.require(!call.flags.dont_wait || unacknowledged >= send_ring_bytes, Invariant::kRingBytes,
                "send found no room with at most {} of the ring's {} bytes in use", unacknowledged,
                send_ring_bytes);
}

void check_receive(Judge& judge, Ends ends, const Call& call, const Result<std::size_t>& result,
                   std::span<const std::byte> bytes) {
  const std::uint64_t start = ends.self.read;
  const std::uint64_t end = start + bytes.size();
  const std::size_t good = matching_bytes(ends.peer.stream, start, bytes);
  judge.require(good == bytes.size(), Invariant::kStreamIntegrity,
                "byte {} of the stream is not the one that was sent", start + good);
  judge.require(end <= ends.self.arrived && end <= ends.peer.offered, Invariant::kStreamIntegrity,
                "receive returned bytes up to {}, and only {} have come", end, ends.self.arrived);
  if (result && *result == call.bytes) return;

  if (!result && !would_block(result.error())) {
    judge.require(start >= std::min(ends.self.arrived, ends.self.input_limit),
                  Invariant::kDataBeforeError, "receive failed with {} received bytes unread",
                  ends.self.arrived - start);
    return check_failure(judge, ends, result.error(), ends.may_be_reset(), "receive");
  }
  if (result && *result == 0) check_end_of_stream(judge, ends);
  judge.require(end >= std::min(call.before.arrived, ends.self.input_limit), kSemantics,
                "receive left behind {} bytes that were there before it began",
                call.before.arrived - end);

  const bool may_be_over = ends.self.input_shut || ends.peer.output_shut || ends.may_be_reset();
  if (!result || (call.flags.wait_all && !may_be_over)) check_gave_up(judge, call, "receive");
}

void check_drain(Judge& judge, Ends ends, const Call& call, const Status& status) {
  if (status) {
    // A peer that has read the bytes has them, whatever became of the acknowledgement.
    judge.require(
        ends.self.acknowledged >= call.before.accepted || ends.peer.arrived >= call.before.accepted,
        Invariant::kCleanEnd, "drain succeeded with {} of {} bytes acknowledged",
        ends.self.acknowledged, call.before.accepted);
  } else if (would_block(status.error())) {
    check_gave_up(judge, call, "drain");
  } else {
    check_failure(judge, ends, status.error(), ends.peer.closed || ends.may_be_reset(), "drain");
  }
}

void check_poll(Judge& judge, Ends ends, const Call& call, Readiness wanted, Readiness ready) {
  const bool may_end = ends.self.input_shut || ends.peer.output_shut || ends.may_be_reset();
  if (ready == Readiness{}) check_gave_up(judge, call, "poll");
  judge.require(!ready.failed || ends.may_be_reset(), kSemantics, "poll reported a failure");
  judge.require(!(ready.input_ended || ready.hung_up) || may_end, kSemantics,
                "poll reported the end of a stream that goes on");
  judge.require(!ready.readable || may_end || ends.self.arrived > call.before.read, kSemantics,
                "poll reported input, and none has come");
  // Another task's receive may have taken the bytes without having returned yet.
  const bool has_input = call.before.arrived > ends.self.read && !ends.self.is_consuming;
  judge.require(ready.readable || !wanted.readable || !has_input, kSemantics,
                "poll overlooked {} received bytes", call.before.arrived - ends.self.read);
}

}  // namespace weir::props
