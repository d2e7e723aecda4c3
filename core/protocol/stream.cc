// A stream's life: set-up, wake-ups, and its ways of ending.
#include "core/protocol/stream.h"

#include "core/protocol/errors.h"
#include "core/transport/assert.h"

namespace weir::protocol {

Stream::Stream(const Setup& setup)
    : queues_(setup.queues),
      counters_(setup.counters),
      meter_(setup.meter),
      framing_(setup.framing),
      inline_data_bytes_(setup.inline_data_bytes),
      first_sequence_(setup.first_sequence),
      table_{setup.table.entry().address, setup.table.remote_key, PeerBuffers::kSlots},
      send_ring_(setup.send_ring),
      send_queue_(setup.send_depth),
      peer_buffers_(setup.table.bytes.first<PeerBuffers::kTableBytes>()),
      peer_mappings_(setup.table.bytes.subspan(PeerBuffers::kTableBytes), setup.mappings),
      receive_ring_(setup.receive_ring),
      receive_supply_(setup.receive_supply),
      receive_queue_(setup.grant + ReceiveCredit::kSpareReceives, setup.receive_words),
      receive_credit_(setup.grant, setup.first_sequence) {
  WEIR_ASSERT(inline_data_bytes_ <= framing_.max_inline_bytes);
}

Result<Greeting> Stream::open() {
  if (Status posted = receive_queue_.refill(*queues_); !posted) return posted.error();
  return Greeting{std::endian::native, receive_credit_.grant(), table_, receive_ring_.advertise(),
                  peer_mappings_.slots()};
}

void Stream::meet(const Greeting& peer) {
  send_credit_ = SendCredit(peer.credit, first_sequence_);
  peer_table_ = PeerTable(peer);
  const bool added = peer_buffers_.add(peer.first_buffer);
  WEIR_ASSERT(added);
}

void Stream::start() {
  WEIR_ASSERT(link_ == Link::kStarting);
  link_ = Link::kUp;
  exchange();  // A quick peer has already sent, or even left.
}

void Stream::watch() {
  arm();
  exchange();
}

void Stream::on_wakeup() {
  wakeup_.arrived();
  burst_.on_wakeup();
  exchange();
}

void Stream::on_look() {
  burst_.on_look();
  exchange();
}

void Stream::shut_down() {
  ending_.ask(Control::kShutdown);
  progress();
}

void Stream::close() {
  progress();
  // Only a Weir peer stops at the reset. For rsockets, the rest of the stream still follows.
  if (unread() != 0) ending_.ask(Control::kReset);
  ending_.ask(Control::kDisconnect);
  exchange();
}

void Stream::abort() {
  reap();  // A stream that has already ended in order has nothing to reset.
  reset(kAborted);
  exchange();
}

std::optional<Status> Stream::confirm_delivery() {
  progress();
  const Error loss = status_ ? kUnacknowledged : status_.error();
  if (has_dropped_bytes_) return loss;
  if (send_ring_.held() != 0) return std::nullopt;
  if (last_data_ <= last_acknowledged_) return Status{};
  if (link_ == Link::kBroken) return std::nullopt;  // The cause is not yet certain.
  if (acknowledgements_ended_) return loss;

  // This works on a failed queue pair too: all that came before its first failure succeeded.
  if (!send_queue_.is_covered(last_data_) && send_queue_.free() != 0) post_empty_signalled_write();
  return std::nullopt;
}

void Stream::probe() {
  progress();
  if (status_ && !is_finished() && send_queue_.free_for_data() != 0) post_empty_signalled_write();
}

void Stream::on_disconnected(Status device_error) {
  if (link_ != Link::kDown) {
    link_ = Link::kDown;
    reap();
  }
  if (!device_error) break_device(device_error.error());
  if (!ending_.is_over()) fail(link_error_ ? kReset : link_error_.error());
}

bool Stream::is_finished() const {
  return link_ == Link::kDown || ending_.peer_has_left() ||
         (ending_.is_over() && last_control_ <= last_acknowledged_);
}

bool Stream::is_ending() const {
  return ending_.next(false) || (ending_.is_closed() && !is_finished());
}

void Stream::arm() {
  if (wakeup_.is_armed()) return;
  if (Status armed = queues_->arm(); !armed) return break_device(armed.error());
  wakeup_.armed();
}

void Stream::repost() {
  if (link_ != Link::kUp) return;
  if (Status posted = receive_queue_.refill(*queues_); !posted) break_device(posted.error());
}

void Stream::fail(Error error) {
  if (status_) status_ = error;
  burst_.end();
  has_dropped_bytes_ |= send_ring_.held() != 0;
  send_ring_.drop_held();
}

// rsockets does not wake for a bare disconnect, so even a reset ends with DISCONNECT.
void Stream::reset(Error error) {
  fail(error);
  ending_.ask(Control::kReset);
  ending_.ask(Control::kDisconnect);
}

void Stream::break_link(Error error) {
  if (link_error_) link_error_ = error;
  if (link_ != Link::kDown) link_ = Link::kBroken;
}

void Stream::break_device(Error error) {
  acknowledgements_ended_ = true;
  break_link(error);
}

}  // namespace weir::protocol
