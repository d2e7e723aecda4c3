#include "props/checkers/rest_checks.h"

namespace weir::props {
namespace {

// Returns whether both ends are well, so that their ledgers say whether this one may wait.
bool check_heard_of_no_end(Judge& judge, Ends ends, const char* wait) {
  if (ends.self.fate != Fate::kDeviceFailed && ends.is_deaf()) return false;
  return judge.require(!ends.is_struck() && !ends.peer.closed, Invariant::kLiveness,
                       "it waits for ever {}, although the connection is over", wait);
}

}  // namespace

void check_nothing_stranded(Judge& judge, Ends ends) {
  if (ends.self.closed || ends.peer.closed || ends.may_be_reset()) return;
  judge.require(ends.self.posted >= ends.self.accepted || ends.is_backed_up(), Invariant::kLiveness,
                "{} accepted bytes are stranded, and the peer has read all that was sent",
                ends.self.accepted - ends.self.posted);
}

void check_may_wait_for_input(Judge& judge, Ends ends, std::size_t bytes) {
  judge.require(!ends.self.input_shut, Invariant::kLiveness,
                "it waits for ever for input, after shutting input down");
  if (!check_heard_of_no_end(judge, ends, "for input")) return;
  judge.require(ends.peer.posted < ends.self.read + bytes, Invariant::kLiveness,
                "it waits for ever for {} bytes, although {} have been sent to it", bytes,
                ends.peer.posted - ends.self.read);
  judge.require(!ends.peer.output_shut, Invariant::kLiveness,
                "it waits for ever for input, although the peer has ended the stream");
}

void check_may_wait_for_room(Judge& judge, Ends ends) {
  judge.require(!ends.self.output_shut, Invariant::kLiveness,
                "it waits for ever to send, after shutting output down");
  if (!check_heard_of_no_end(judge, ends, "to send")) return;
  judge.require(ends.is_backed_up(), Invariant::kLiveness,
                "it waits for ever to send, although the peer has read all that was sent");
}

void check_may_wait_to_drain(Judge& judge, Ends ends) {
  if (!check_heard_of_no_end(judge, ends, "to drain")) return;
  judge.require(ends.self.posted < ends.self.accepted, Invariant::kLiveness,
                "it waits for ever to drain, although every byte has been sent");
}

void check_nothing_held(Judge& judge, const Holdings& holdings) {
  judge.require(holdings == Holdings{}, Invariant::kNoLeak,
                "with everything closed it holds {} queue pairs, {} completion queues, {} regions, "
                "{} ports and {} bytes of ordinary memory",
                holdings.queue_pairs, holdings.completion_queues, holdings.regions,
                holdings.acceptors, holdings.ordinary_bytes);
}

}  // namespace weir::props
