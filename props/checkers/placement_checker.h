#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "core/transport/requests.h"
#include "props/checkers/findings.h"
#include "props/checkers/wire.h"

namespace weir::props {

// The buffers of one direction. The sender fills those that the receiver advertised, in order and
// without gaps. The receiver writes each entry to the next slot of the sender's table, and only
// when that slot's last buffer is full. A recall that is granted starts both again from the buffer
// of the private data.
class PlacementChecker {
 public:
  PlacementChecker(Judge& sender, Judge& receiver, const wire::Hello& of_sender,
                   const wire::Hello& of_receiver);

  // What the receiver does.
  [[nodiscard]] bool is_in_table(transport::RemoteAddress target) const;
  void entry_posted(transport::RemoteAddress target, const wire::Buffer& entry);
  void region_freed(std::uint32_t remote_key);
  void update_posted() { ++updates_posted_; }
  void data_arrived(std::uint32_t bytes) { arrived_ += bytes; }
  void end_arrived() { has_sender_ended_ = true; }
  void recall_posted(std::uint32_t room);
  void reply_arrived(std::uint32_t value);

  // What the sender does.
  void update_arrived() { ++updates_arrived_; }
  void write_posted(transport::RemoteAddress target, std::uint32_t bytes);
  void recall_arrived(std::uint32_t room) { recalled_room_ = room; }
  void reply_posted(std::uint32_t value);

  // Whether the sender has been told of a buffer that is not yet full.
  [[nodiscard]] bool sender_has_room() const;

  // Whether all that the receiver has advertised has arrived.
  [[nodiscard]] bool is_full() const { return arrived_ >= slots_.back().end; }

 private:
  struct Offer {
    wire::Buffer rest;
    std::uint64_t announced_by;  // The number of its UPDATE, from 1.
  };

  struct Slot {
    wire::Buffer buffer;
    std::uint64_t end;  // In the stream.
  };

  Judge& sender_;
  Judge& receiver_;
  wire::Buffer table_;
  wire::Buffer first_buffer_;
  bool sender_answers_recall_;
  std::deque<Offer> offers_;
  std::deque<Slot> slots_;     // The oldest first.
  std::uint64_t entries_ = 1;  // The buffer of the private data is the first.
  std::uint64_t arrived_ = 0;
  std::uint64_t updates_posted_ = 0;
  std::uint64_t updates_arrived_ = 0;
  bool has_sender_ended_ = false;
  bool awaits_reply_ = false;                   // The receiver does.
  std::optional<std::uint32_t> recalled_room_;  // Until the sender replies.
};

}  // namespace weir::props
