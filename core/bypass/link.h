#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/protocol/switch_notices.h"
#include "core/transport/runtime.h"

namespace weir::bypass {

using protocol::ReaderNotice;
using protocol::SenderNotice;

enum class Medium : std::uint8_t { kSharedMemory, kRdma };

// What carries a bypass between two ends that have proved themselves: a ring of bytes for each
// direction, and the notices of switch_notices.h. Its Bypass makes one call at a time. No call
// waits or allocates, since a signal handler may make it. Its destructor does not wait either.
//
// A peer that breaks the link's own rules makes it lost.
class Link {
 public:
  // `landed` is the last of this end's notices that is in the peer's memory, and `heard` the last
  // of the peer's. They are taken in that order.
  struct OutputNews {
    SenderNotice landed;
    ReaderNotice heard;
  };
  struct InputNews {
    ReaderNotice landed;
    SenderNotice heard;
  };

  virtual ~Link() = default;

  [[nodiscard]] virtual Medium medium() const = 0;

  // The first ReaderNotice::limit of this end.
  [[nodiscard]] virtual std::uint64_t window() const = 0;

  // Each looks afresh. `posted` is the last that was given to post(). A recall counts as landed
  // only while the sender could answer it.
  virtual OutputNews output_news(const SenderNotice& posted) = 0;
  virtual InputNews input_news(const ReaderNotice& posted) = 0;

  // For good: nothing more will land at either end. News that is taken afterwards is the last.
  [[nodiscard]] virtual bool is_lost() = 0;

  // A notice replaces the one before, and follows the bytes that it counts. Posting the same again
  // does nothing. A change of `limit` alone may be held until it is worth a message.
  virtual void post(const SenderNotice& notice) = 0;
  virtual void post(const ReaderNotice& notice) = 0;

  // Where the next bytes go, for a call that has `wanted` left. Empty if the link takes none now.
  // The caller keeps within the reader's limit, and posts a notice after each commit().
  virtual std::span<std::byte> writable(std::size_t wanted) = 0;
  virtual void commit(std::size_t bytes) = 0;

  // Copies nothing. The run of heard bytes that begins at `position`, which is no earlier than the
  // last release(). It may go on past them. Empty only if the link is lost by the peer's fault.
  virtual std::span<const std::byte> readable(std::uint64_t position) = 0;

  // `bytes` of readable(position) have been read, and all before them.
  virtual void release(std::uint64_t position, std::size_t bytes) = 0;

  // Asks for one wake-up at the next news of the input, or of room or a landing. Take the news
  // afterwards. It comes by doorbell() if there is one, and otherwise to the Search's watcher.
  virtual void watch(bool input, bool output) = 0;

  // The TCP connection shows that the peer has died or failed, so it is not worth waiting for.
  virtual void on_peer_gone() = 0;

  // The rest is for shared memory.

  // A channel that whoever sleeps must sleep on, and answer once it is ready. Negative for none.
  [[nodiscard]] virtual transport::Channel doorbell() const { return -1; }
  virtual void answer_doorbell() {}

  // A send marks itself, and only then takes the news. So if a reader posts its recall and then
  // finds no mark, it has heard of every byte that will ever come.
  virtual void mark_sending(bool /*is_sending*/) {}
  [[nodiscard]] virtual bool may_peer_be_sending() const { return true; }

  // As for protocol::SharedRings.
  virtual bool shares_processor(int /*processor*/) { return false; }
};

}  // namespace weir::bypass
