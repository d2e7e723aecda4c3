#include "props/checkers/checked_socket.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/transport/assert.h"
#include "props/pattern/pattern.h"

namespace weir::props {
namespace {

EndWatcher& watcher_of(const Socket& socket, Monitor::Host& host) {
  Monitor::End* end = Monitor::claim(host, socket.local_address(), socket.peer_address());
  WEIR_ASSERT(end != nullptr);
  return end->watcher;
}

// Pieces of unequal lengths, of which the first may be empty.
template <typename Span>
std::span<const Span> cut(Span whole, std::size_t pieces,
                          std::array<Span, CheckedSocket::kMaxPieces>& storage) {
  WEIR_ASSERT(pieces <= storage.size());
  const auto edge = [&](std::size_t i) { return whole.size() * i * i / (pieces * pieces); };
  for (std::size_t i = 0; i < pieces; ++i) {
    storage[i] = whole.subspan(edge(i), edge(i + 1) - edge(i));
  }
  return std::span(storage).first(pieces);
}

}  // namespace

// Brackets one call of the socket.
class CheckedSocket::Visit {
 public:
  Visit(CheckedSocket& socket, const Transfer& transfer, Want want)
      : socket_(socket),
        want_(want),
        start_(socket.host_.monitor.now()),
        call_{socket.ledger_, transfer.bytes, transfer.flags, transfer.timeout} {
    call_.before.output_shut = socket.output_is_shut_;
    ++socket_.ledger_.calls;
    socket_.wants_.push_back(&want_);
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  ~Visit() {
    --socket_.ledger_.calls;
    std::erase(socket_.wants_, &want_);
    socket_.host_.idle.acted(socket_.host_.monitor.now());
    if (socket_.host_.is_asleep) socket_.watcher_.left_alone();
  }

  const Call& returned() {
    call_.slack = socket_.host_.monitor.time_out_slack() + socket_.ledger_.kernel_time -
                  call_.before.kernel_time;
    call_.elapsed = socket_.host_.monitor.now() - start_;
    return call_;
  }

 private:
  CheckedSocket& socket_;
  Want want_;
  transport::Time start_;
  Call call_;
};

CheckedSocket::CheckedSocket(Socket socket, const Options& asked, Stack& stack, Monitor::Host& host)
    : socket_(std::move(socket)),
      stack_(stack),
      host_(host),
      watcher_(watcher_of(socket_, host)),
      ledger_(watcher_.ledger()),
      judge_(watcher_.judge()),
      send_ring_bytes_(socket_.options().send_buffer_bytes) {
  ledger_.receive_buffer_bytes = asked.receive_buffer_bytes;
}

Result<std::size_t> CheckedSocket::send(const Transfer& transfer) {
  const ConstBytes data = pattern_at(ledger_.stream, ledger_.accepted, transfer.bytes);
  std::array<ConstBytes, kMaxPieces> pieces;
  set_send_timeout(transfer.timeout);
  judge_.tell("calls send({})", transfer.bytes);

  Visit visit(*this, transfer, {.room = true});
  ledger_.offered = ledger_.accepted + data.size();
  watcher_.send_began(transfer.pieces > 1, send_ring_bytes_);
  const auto result = transfer.pieces > 1
                          ? socket_.send_vector(cut(data, transfer.pieces, pieces), transfer.flags)
                          : socket_.send(data, transfer.flags);
  note("send", transfer, result);
  if (is_judged()) check_send(judge_, watcher_.ends(), visit.returned(), result, send_ring_bytes_);
  if (result) ledger_.accepted += *result;
  ledger_.offered = ledger_.accepted;
  if (is_judged()) watcher_.send_returned();
  return result;
}

Result<std::size_t> CheckedSocket::receive(const Transfer& transfer) {
  if (buffer_.size() < transfer.bytes) buffer_.resize(transfer.bytes);
  const Bytes buffer = std::span(buffer_).first(transfer.bytes);
  std::array<Bytes, kMaxPieces> pieces;
  if (std::exchange(receive_timeout_, transfer.timeout) != transfer.timeout) {
    socket_.set_receive_timeout(transfer.timeout);
  }
  judge_.tell("calls receive({})", transfer.bytes);

  Visit visit(*this, transfer, {.input_bytes = transfer.flags.wait_all ? transfer.bytes : 1});
  ledger_.is_consuming = !transfer.flags.peek;
  const auto result =
      transfer.pieces > 1
          ? socket_.receive_vector(cut(buffer, transfer.pieces, pieces), transfer.flags)
          : socket_.receive(buffer, transfer.flags);
  ledger_.is_consuming = false;
  note(transfer.flags.peek ? "peek" : "receive", transfer, result);

  const std::size_t count = result ? *result : 0;
  const Ends ends = watcher_.ends();
  if (is_judged() && judge_.require(count <= buffer.size(), Invariant::kStreamIntegrity,
                                    "receive of {} bytes returned {}", buffer.size(), count)) {
    check_receive(judge_, ends, visit.returned(), result, buffer.first(count));
    ledger_.saw_clean_end |= result && count == 0 && !buffer.empty() && !ledger_.input_shut;
  }
  if (!transfer.flags.peek) ledger_.read += count;
  judge_.reach_if(count != 0 && ledger_.output_shut, Rare::kHalfClose);
  judge_.reach_if(transfer.flags.wait_all && count != 0 && count < buffer.size() &&
                      transfer.timeout == kForever && !transfer.flags.dont_wait &&
                      !ledger_.input_shut && !ends.peer.output_shut,
                  Rare::kErrorCutsWaitAll);
  return result;
}

Readiness CheckedSocket::poll(Readiness wanted, Duration timeout) {
  judge_.tell("calls poll(readable {}, writable {})", wanted.readable, wanted.writable);
  const std::uint64_t completions = watcher_.completions();
  Visit visit(*this, {.timeout = timeout},
              {.input_bytes = wanted.readable ? 1U : 0U, .room = wanted.writable, .is_poll = true});
  PollEntry entry{.socket = &socket_, .wanted = wanted};
  const auto count = stack_.poll({&entry, 1}, timeout);
  const Readiness ready = entry.ready;
  judge_.tell("poll reports readable {}, writable {}, hung up {}, failed {}", ready.readable,
              ready.writable, ready.hung_up, ready.failed);
  if (!is_judged()) return ready;

  const bool is_ready = ready != Readiness{};
  judge_.require(count && *count == (is_ready ? 1U : 0U), Invariant::kSocketSemantics,
                 "poll's count does not match its entries");
  check_poll(judge_, watcher_.ends(), visit.returned(), wanted, ready);
  judge_.reach_if(!is_ready && timeout > kTimeOutSlack && watcher_.completions() > completions + 2,
                  Rare::kTimeOutUnderTraffic);
  return ready;
}

Status CheckedSocket::drain(Duration timeout) {
  set_send_timeout(timeout);
  judge_.tell("calls drain");
  Visit visit(*this, {.timeout = timeout}, {.drain = true});
  const Status status = socket_.drain();
  judge_.tell("drain returns: {}", status.error().message());
  if (is_judged()) check_drain(judge_, watcher_.ends(), visit.returned(), status);
  return status;
}

void CheckedSocket::shutdown(Shutdown how) {
  const bool output = how != Shutdown::kReceive;
  const bool input = how != Shutdown::kSend;
  judge_.tell("calls shutdown(output {}, input {})", output, input);
  const Visit visit(*this, {}, {});
  ledger_.output_shut |= output;
  ledger_.input_shut |= input;
  if (ledger_.output_shut && ledger_.input_shut) {
    ledger_.input_limit = std::min(ledger_.input_limit, ledger_.arrived);
  }
  const Status status = socket_.shutdown(how);
  output_is_shut_ |= output;
  const Ends ends = watcher_.ends();
  judge_.require(status || !is_judged() || ends.peer.closed || ends.may_be_reset(),
                 Invariant::kSocketSemantics, "shutdown failed for no reason: {}",
                 status.error().message());
}

void CheckedSocket::close() {
  judge_.tell("calls close");
  Visit visit(*this, {}, {});
  ledger_.output_shut |= !ledger_.aborted;
  watcher_.closing();
  if (ledger_.aborted) {
    socket_.abort();
  } else {
    socket_.close();
  }
  const Call& call = visit.returned();
  judge_.require(call.elapsed <= call.slack, Invariant::kTimeOut, "close took {} ns",
                 call.elapsed.count());
}

void CheckedSocket::abort() {
  judge_.tell("aborts");
  ledger_.aborted = true;
  close();
}

void CheckedSocket::check_at_rest() {
  if (!is_judged()) return;
  for (const Want* want : wants_) {
    // A receive that waits for all has taken what came, so a poll beside it waits for the rest.
    const bool is_beside_receive = want->is_poll && ledger_.is_consuming;
    if (want->input_bytes != 0 && !is_beside_receive) {
      check_may_wait_for_input(judge_, watcher_.ends(), want->input_bytes);
    }
    if (want->room) check_may_wait_for_room(judge_, watcher_.ends());
    if (want->drain) check_may_wait_to_drain(judge_, watcher_.ends());
  }
}

void CheckedSocket::set_send_timeout(Duration timeout) {
  if (std::exchange(send_timeout_, timeout) != timeout) socket_.set_send_timeout(timeout);
}

void CheckedSocket::note(const char* name, const Transfer& transfer,
                         const Result<std::size_t>& result) {
  if (result) return judge_.tell("{}({}) returns {}", name, transfer.bytes, *result);
  judge_.tell("{}({}) fails: {}", name, transfer.bytes, result.error().message());
  const std::errc code = result.error().code();
  if (ledger_.first_error == std::errc{} && code != std::errc::operation_would_block &&
      code != std::errc::broken_pipe) {
    ledger_.first_error = code;
  }
}

}  // namespace weir::props
