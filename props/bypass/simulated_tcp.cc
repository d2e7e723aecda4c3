#include "props/bypass/simulated_tcp.h"

#include <algorithm>
#include <utility>

#include "core/socket/errors.h"

namespace weir::props {

bypass::Tcp::Sample SimulatedTcp::sample() {
  const bool has_fin = has_fin_ || is_input_shut_ || is_reset_;
  return {.unread = arrived_ - read_,
          .has_fin = has_fin,
          .has_failed = error_ != std::errc{},
          .is_closed = is_reset_ || (has_fin && has_sent_fin_),
          .is_writable = room() != 0 || has_sent_fin_ || is_reset_};
}

std::optional<std::uint64_t> SimulatedTcp::bytes_read() {
  if (receivers != 0 || has_fin_ || is_input_shut_ || is_reset_) return std::nullopt;
  return read_;
}

std::optional<std::uint64_t> SimulatedTcp::bytes_written() {
  if (senders != 0 || has_sent_fin_ || is_reset_) return std::nullopt;
  return written();
}

Status SimulatedTcp::send(bypass::Pieces& pieces) {
  if (const Status status = take_error(); !status) return status;
  if (has_sent_fin_ || is_reset_) return Error{std::errc::broken_pipe, "broken pipe"};
  if (pieces.remaining() == 0) return {};
  const std::size_t bytes = std::min(room(), pieces.remaining());
  if (bytes == 0) return sockets::kWouldBlock;
  output_.resize(output_.size() + bytes);
  pieces.copy_to(std::span(output_).last(bytes));
  transmit([&peer = *peer_, end = written()] {
    if (peer.is_closed_) return peer.reset();
    peer.arrived_ = end;
  });
  return {};
}

Status SimulatedTcp::peek(bypass::Pieces& pieces, std::size_t most) {
  if (arrived_ != read_) {
    pieces.copy_from(std::span(peer_->output_).subspan(read_, std::min(most, arrived_ - read_)));
    return {};
  }
  if (has_fin_) return {};
  if (const Status status = take_error(); !status) return status;
  return is_input_shut_ || is_reset_ ? Status{} : sockets::kWouldBlock;
}

Status SimulatedTcp::receive(bypass::Pieces& pieces, std::size_t most) {
  const std::size_t before = pieces.done();
  const Status status = peek(pieces, most);
  if (pieces.done() == before) return status;
  read_ += pieces.done() - before;
  transmit([&peer = *peer_, end = read_] { peer.freed_ = end; });
  return status;
}

void SimulatedTcp::send_fin() {
  if (is_reset_ || std::exchange(has_sent_fin_, true)) return;
  transmit([&peer = *peer_] { peer.has_fin_ = true; });
  path_.simulation.at(path_.simulation.now(), on_event_);
}

void SimulatedTcp::shut_input() {
  is_input_shut_ = true;
  path_.simulation.at(path_.simulation.now(), on_event_);
}

void SimulatedTcp::close() {
  if (std::exchange(is_closed_, true)) return;
  resets_on_close_ || arrived_ != read_ ? reset() : send_fin();
}

// What is still on its way is dropped, as if the kernel had not sent it yet.
void SimulatedTcp::reset() {
  read_ = arrived_;
  if (is_reset_) return;
  std::fill(segments_.begin() + static_cast<std::ptrdiff_t>(delivered_), segments_.end(), nullptr);
  transmit([&peer = *peer_] { peer.on_reset(); });
  is_reset_ = true;
  error_ = std::errc::connection_reset;
  path_.simulation.at(path_.simulation.now(), on_event_);
}

void SimulatedTcp::on_reset() {
  is_reset_ = true;
  error_ = has_fin_ ? std::errc::broken_pipe : std::errc::connection_reset;
}

Status SimulatedTcp::take_error() {
  const std::errc error = std::exchange(error_, {});
  return error == std::errc{} ? Status{} : Error{error, "reset by TCP"};
}

void SimulatedTcp::transmit(std::function<void()> arrive) {
  segments_.push_back(std::move(arrive));
  path_.simulation.at(path_.simulation.now() + path_.delay, [this] { deliver(); });
}

void SimulatedTcp::deliver() {
  if (path_.simulation.now() < path_.down_until) {
    return path_.simulation.at(path_.down_until, [this] { deliver(); });
  }
  const std::function<void()> arrive = std::move(segments_[delivered_++]);
  if (!arrive || peer_->is_reset_) return;
  arrive();
  peer_->on_event_();
}

}  // namespace weir::props
