// How a stream's bytes cross shared memory: the sender copies them into the receiver's ring, and
// moves a cursor. docs/protocol.md has the reasons.
//
// An end writes only its peer's region, and reads only its own. The peer may change either at any
// moment, so each end keeps its state to itself, and loads a shared value once before it checks it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/protocol/cursor.h"
#include "core/transport/assert.h"
#include "core/transport/shared_memory.h"
#include "weir/result.h"

namespace weir::protocol {

// What one end tells the other. It opens the other's region, and the ring follows.
struct Cursors {
  static constexpr std::size_t kBytes = 4096;
  static constexpr std::uint32_t kMostBlocks = 64;
  static constexpr std::uint32_t kMostBlockBytes = 64 * 1024;
  static constexpr std::size_t kRingBytes = std::size_t{kMostBlocks} * kMostBlockBytes;
  static constexpr std::size_t kRegionBytes = kBytes + kRingBytes;

  // Processors fetch cache lines in pairs.
  static constexpr std::size_t kApart = 128;

  // Byte counts. Each changes with every call, so it has its lines to itself.
  alignas(kApart) std::atomic<std::uint64_t> written;
  alignas(kApart) std::atomic<std::uint64_t> read;

  // The stream is cut into blocks, and this says where in the ring each one lies, in turn.
  alignas(kApart) std::array<std::atomic<std::uint8_t>, kMostBlocks> places;
  std::atomic<std::uint32_t> block_bytes;  // Set before the first byte, and never changed.
  std::atomic<std::uint32_t> blocks;       // The most that may be in use at once.

  // An end that is about to sleep changes one of these. Each change earns one wake-up.
  alignas(kApart) std::atomic<std::uint32_t> input_watches;
  std::atomic<std::uint32_t> room_watches;

  std::atomic<std::int32_t> processor;  // Where it last waited, counted from 1.
};

static_assert(sizeof(Cursors) <= Cursors::kBytes);
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

// The memory that all of a process's rings may take beyond their first two blocks.
struct RingBudget {
  std::atomic<std::size_t>& used;
  std::size_t limit;
};

// Fills the peer's ring. It always takes the lowest free block, so it touches only as much memory
// as the peer leaves unread, and needs no help from the peer to grow or to shrink.
class RingWriter {
 public:
  // A ring that has taken no more than this has nothing worth giving back.
  static constexpr std::size_t kIdleBytes = 8192;

  // `region` is the peer's. At most `capacity` bytes will be unread, which must be 2 or more.
  RingWriter(std::span<std::byte> region, const Cursors& from_peer, std::size_t capacity,
             transport::SharedMemory& memory, RingBudget budget);
  RingWriter(const RingWriter&) = delete;
  RingWriter& operator=(const RingWriter&) = delete;
  ~RingWriter() { allow(kFirstBlocks); }

  // Where the next bytes go. Once it is empty, extend() looks for more.
  [[nodiscard]] std::span<std::byte> writable() const { return run_; }

  // For a call that has `wanted` bytes to write. It leaves writable() empty if the ring is full.
  Status extend(std::size_t wanted);

  // The first `bytes` of writable() are now the peer's, and outlive this process.
  void commit(std::size_t bytes) {
    WEIR_ASSERT(bytes <= run_.size());
    run_ = run_.subspan(bytes);
    to_peer_.written.store(written_ += bytes);
  }

  // Whether the peer may be asleep, and has not been woken yet. Ask after commit() and extend().
  [[nodiscard]] bool owes_wakeup() const { return from_peer_.input_watches.load() != answered_; }
  void note_wakeup() { answered_ = from_peer_.input_watches.load(); }

  // Learns how far the peer has read. The rest answer as of the last time.
  Status refresh();
  [[nodiscard]] std::uint32_t unread() const {
    return static_cast<std::uint32_t>(written_ - read_);
  }
  [[nodiscard]] bool has_free_block() const { return opened_ - released_ < most_blocks_; }

  // Asks for a wake-up when a block is free. Call refresh() afterwards.
  void watch() { to_peer_.room_watches.store(++watches_); }

  [[nodiscard]] bool can_shrink() const { return taken_bytes_ > kIdleBytes; }

  // Gives back every page that holds no unread byte.
  void shrink();

 private:
  static constexpr std::uint32_t kFirstBlocks = 2;

  [[nodiscard]] std::span<std::byte> block(std::uint32_t place) const {
    return ring_.subspan(std::size_t{place} * block_bytes_, block_bytes_);
  }
  [[nodiscard]] std::uint8_t place_of(std::uint64_t turn) const {
    return places_[turn % Cursors::kMostBlocks];
  }
  bool open_block();
  bool allow(std::uint32_t blocks);

  Cursors& to_peer_;
  const Cursors& from_peer_;
  std::span<std::byte> run_;

  // Byte counts: read_ <= written_ <= opened_ * block_bytes_.
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  std::uint32_t answered_ = 0;
  std::uint32_t watches_ = 0;

  const std::span<std::byte> ring_;
  transport::SharedMemory& memory_;
  const RingBudget budget_;
  const std::uint32_t block_bytes_;
  const std::uint32_t blocks_;

  // Block counts: opened_ - released_ <= allowed_ <= most_blocks_ <= blocks_.
  std::uint64_t opened_ = 0;
  std::uint64_t released_ = 0;
  std::uint32_t allowed_ = kFirstBlocks;  // The lowest places, which the budget has granted.
  std::uint32_t most_blocks_;             // Less than blocks_ while the budget refuses more.

  std::uint64_t in_use_ = 0;  // A bit for each place.
  std::array<std::uint8_t, Cursors::kMostBlocks> places_{};
  std::array<std::uint32_t, Cursors::kMostBlocks> backed_{};  // At least so much of each place.
  std::size_t taken_bytes_ = 0;                               // Near enough.
};

// Empties this end's ring.
class RingReader {
 public:
  // `region` is this end's.
  RingReader(std::span<const std::byte> region, Cursors& to_peer);

  // Learns how far the peer has written. The rest answer as of the last time.
  Status refresh() {
    const std::uint64_t written = from_peer_.written.load();
    return written == written_ ? Status{} : advance(written);
  }
  [[nodiscard]] std::size_t unread() const { return written_ - read_; }
  [[nodiscard]] bool is_full() const;

  // Whether the peer got as far as making its RingWriter.
  [[nodiscard]] bool has_writer() const { return from_peer_.block_bytes.load() != 0; }

  // The oldest unread run.
  [[nodiscard]] std::span<const std::byte> readable() const {
    return {next_, std::min(written_, block_end_) - read_};
  }
  void peek(Sink& sink) const;

  // The first `bytes` of readable() have been read. Returns whether the peer is owed a wake-up.
  [[nodiscard]] bool consume(std::size_t bytes) {
    WEIR_ASSERT(bytes != 0 && bytes <= readable().size());
    next_ += bytes;
    read_ += bytes;
    if (read_ == block_end_) return finish_block();
    to_peer_.read.store(read_, std::memory_order_release);
    return false;
  }

  // Goes on from where a copy of this reader, in another process, has come. Call refresh() next.
  Status seek(std::uint64_t position);
  [[nodiscard]] std::uint64_t position() const { return read_; }

  // Asks for a wake-up at the next byte. Call refresh() afterwards.
  void watch() { to_peer_.input_watches.store(++watches_); }

 private:
  Status learn_block_size();
  Status advance(std::uint64_t written);
  bool finish_block();
  void enter_block();
  [[nodiscard]] std::span<const std::byte> block_at(std::uint64_t position) const;

  const Cursors& from_peer_;
  Cursors& to_peer_;
  const std::byte* next_ = nullptr;

  // Byte counts: read_ <= written_, and read_ < block_end_ unless all has been read.
  std::uint64_t read_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t block_end_ = 0;

  const std::span<const std::byte> ring_;
  std::uint32_t block_bytes_ = 0;  // From the first byte on.
  std::uint32_t answered_ = 0;
  std::uint32_t watches_ = 0;
};

// Both directions of one end. Each region has Cursors::kRegionBytes, on a page of its own.
class SharedRings {
 public:
  SharedRings(std::span<std::byte> own, std::span<std::byte> peers, std::size_t capacity,
              transport::SharedMemory& memory, RingBudget budget);

  // Tells the peer where this end waits, and returns whether the peer last waited there too. It is
  // only a hint.
  bool shares_processor(int processor);

  RingReader reader;
  RingWriter writer;

 private:
  const Cursors& from_peer_;
  Cursors& to_peer_;
  std::int32_t told_processor_ = 0;
};

}  // namespace weir::protocol
