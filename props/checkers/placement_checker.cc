#include "props/checkers/placement_checker.h"

#include <utility>

namespace weir::props {

PlacementChecker::PlacementChecker(Judge& sender, Judge& receiver, const wire::Hello& of_sender,
                                   const wire::Hello& of_receiver)
    : sender_(sender),
      receiver_(receiver),
      table_(of_sender.table),
      first_buffer_(of_receiver.first_buffer),
      sender_answers_recall_(of_sender.answers_recall),
      offers_{{of_receiver.first_buffer, 0}},
      slots_{{of_receiver.first_buffer, of_receiver.first_buffer.length}} {}

bool PlacementChecker::is_in_table(transport::RemoteAddress target) const {
  return target.key == table_.key &&
         target.address - table_.address < table_.length * sizeof(wire::Buffer);
}

void PlacementChecker::entry_posted(transport::RemoteAddress target, const wire::Buffer& entry) {
  receiver_.require(!awaits_reply_, Invariant::kAdvertisedBuffer,
                    "it advertised a buffer before the reply to its RECALL");
  const std::uint64_t slot = entries_++ % table_.length;
  receiver_.require(target.address == table_.address + slot * sizeof entry,
                    Invariant::kAdvertisedBuffer,
                    "it wrote the entry for slot {} at byte {} of the peer's table", slot,
                    target.address - table_.address);
  slots_.push_back({entry, slots_.back().end + entry.length});
  if (slots_.size() > table_.length) {
    const Slot& last = slots_.front();
    receiver_.require(arrived_ >= last.end, Invariant::kAdvertisedBuffer,
                      "it rewrote slot {} while {} bytes of its last buffer were still to come",
                      slot, last.end - arrived_);
    receiver_.reach_if(entry.length > last.buffer.length, Rare::kReceiveBufferGrown);
    receiver_.reach_if(entry.length < last.buffer.length, Rare::kReceiveBufferShrunk);
    slots_.pop_front();
  }
  offers_.push_back({entry, updates_posted_ + 1});
}

void PlacementChecker::region_freed(std::uint32_t remote_key) {
  if (has_sender_ended_ && sender_answers_recall_) return;  // Only rsockets writes behind its end.
  for (const Slot& slot : slots_) {
    receiver_.require(slot.buffer.key != remote_key || arrived_ >= slot.end,
                      Invariant::kAdvertisedBuffer,
                      "it freed a buffer that the peer may still write");
  }
}

void PlacementChecker::recall_posted(std::uint32_t room) {
  receiver_.require(sender_answers_recall_ && !std::exchange(awaits_reply_, true),
                    Invariant::kWireFormat,
                    "it sent a RECALL to a peer that takes none, or has yet to answer the last");
  // It may believe in more, since it need not have seen all that was polled.
  receiver_.require(arrived_ + room >= slots_.back().end, Invariant::kAdvertisedBuffer,
                    "it recalled {} bytes of room, and has advertised {}", room,
                    slots_.back().end - arrived_);
}

void PlacementChecker::reply_arrived(std::uint32_t value) {
  awaits_reply_ = false;
  if (value == 1) slots_ = {{first_buffer_, arrived_ + first_buffer_.length}};
}

void PlacementChecker::reply_posted(std::uint32_t value) {
  if (!sender_.require(recalled_room_ && value <= 1, Invariant::kWireFormat,
                       "it sent RETURN {} with no RECALL to answer, or no such value", value)) {
    return;
  }
  std::uint64_t room = 0;
  for (const Offer& offer : offers_) room += offer.rest.length;
  sender_.require((value == 1) == (room == *recalled_room_), Invariant::kAdvertisedBuffer,
                  "it answered {} to a recall of {} bytes, with {} bytes of room", value,
                  *recalled_room_, room);
  sender_.reach_if(true, value == 1 ? Rare::kRecallGranted : Rare::kRecallDeclined);
  recalled_room_.reset();
  if (value == 1) offers_ = {{first_buffer_, 0}};
}

void PlacementChecker::write_posted(transport::RemoteAddress target, std::uint32_t bytes) {
  if (!sender_.require(!offers_.empty(), Invariant::kAdvertisedBuffer,
                       "it wrote {} bytes when every advertised buffer was full", bytes)) {
    return;
  }
  wire::Buffer& rest = offers_.front().rest;
  if (!sender_.require(
          target.address == rest.address && target.key == rest.key && bytes <= rest.length,
          Invariant::kAdvertisedBuffer,
          "its write of {} bytes is not at the start of the {} that are left of the "
          "peer's buffer, or runs past them",
          bytes, rest.length)) {
    return;
  }
  rest.address += bytes;
  rest.length -= bytes;
  if (rest.length == 0) offers_.pop_front();
}

bool PlacementChecker::sender_has_room() const {
  return !offers_.empty() && offers_.front().announced_by <= updates_arrived_;
}

}  // namespace weir::props
