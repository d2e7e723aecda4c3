#include "core/protocol/shared_ring.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/protocol/errors.h"

namespace weir::protocol {
namespace {

constexpr std::size_t kLeastBackedBytes = 4096;

// A small ring has eight blocks, so that a sender goes on before all has been read.
std::uint32_t block_bytes_for(std::size_t capacity) {
  return static_cast<std::uint32_t>(
      std::clamp<std::size_t>(capacity / 8, 1, Cursors::kMostBlockBytes));
}

template <typename Byte>
auto& cursors_in(std::span<Byte> region) {
  WEIR_ASSERT(region.size() == Cursors::kRegionBytes &&
              reinterpret_cast<std::uintptr_t>(region.data()) % alignof(Cursors) == 0);
  using Place = std::conditional_t<std::is_const_v<Byte>, const Cursors, Cursors>;
  return *reinterpret_cast<Place*>(region.data());
}

constexpr std::uint64_t bit(std::uint32_t place) { return std::uint64_t{1} << place; }

}  // namespace

RingWriter::RingWriter(std::span<std::byte> region, const Cursors& from_peer, std::size_t capacity,
                       transport::SharedMemory& memory, RingBudget budget)
    : to_peer_(cursors_in(region)),
      from_peer_(from_peer),
      ring_(region.subspan(Cursors::kBytes)),
      memory_(memory),
      budget_(budget),
      block_bytes_(block_bytes_for(capacity)),
      blocks_(static_cast<std::uint32_t>(std::min(capacity, ring_.size()) / block_bytes_)),
      most_blocks_(blocks_) {
  WEIR_ASSERT(blocks_ >= kFirstBlocks && blocks_ <= Cursors::kMostBlocks);
  to_peer_.block_bytes = block_bytes_;
  to_peer_.blocks = most_blocks_;
}

Status RingWriter::refresh() {
  const std::uint64_t read = from_peer_.read.load();
  if (read < read_ || read > written_) return kBadCursor;
  read_ = read;
  for (; (released_ + 1) * block_bytes_ <= read_; ++released_) in_use_ &= ~bit(place_of(released_));
  return {};
}

Status RingWriter::extend(std::size_t wanted) {
  WEIR_ASSERT(run_.empty());
  if (written_ == opened_ * block_bytes_) {
    if (const Status status = refresh(); !status || !open_block()) return status;
  }
  const std::uint8_t place = place_of(opened_ - 1);
  const std::size_t offset = written_ - (opened_ - 1) * block_bytes_;
  if (offset < backed_[place]) {
    run_ = block(place).first(backed_[place]).subspan(offset);
    return {};
  }

  // Each step is a system call, so they double.
  const std::size_t end = (offset + std::max(wanted, taken_bytes_) + kLeastBackedBytes - 1) /
                          kLeastBackedBytes * kLeastBackedBytes;
  const std::span<std::byte> run =
      block(place).first(std::min<std::size_t>(end, block_bytes_)).subspan(offset);
  if (const Status backed = memory_.back(run); !backed) return backed;
  if (offset == backed_[place]) backed_[place] += static_cast<std::uint32_t>(run.size());
  taken_bytes_ += run.size();
  run_ = run;
  return {};
}

bool RingWriter::open_block() {
  if (opened_ - released_ == allowed_) {
    if (allowed_ == blocks_) return false;
    const std::uint32_t most = allow(allowed_ + 1) ? blocks_ : allowed_;
    if (std::exchange(most_blocks_, most) != most) to_peer_.blocks = most;
    if (!has_free_block()) return false;
  }
  const auto place = static_cast<std::uint8_t>(std::countr_one(in_use_));
  WEIR_ASSERT(place < allowed_);
  in_use_ |= bit(place);
  const std::size_t turn = opened_++ % Cursors::kMostBlocks;
  places_[turn] = place;
  to_peer_.places[turn].store(place, std::memory_order_relaxed);
  return true;
}

bool RingWriter::allow(std::uint32_t blocks) {
  // Fewer blocks make this wrap around, and so subtract.
  const std::size_t more = (std::size_t{blocks} - allowed_) * block_bytes_;
  if (budget_.used.fetch_add(more) + more > budget_.limit && blocks > allowed_) {
    budget_.used -= more;
    return false;
  }
  allowed_ = blocks;
  return true;
}

void RingWriter::shrink() {
  if (!run_.empty() || taken_bytes_ != unread()) {
    // Each gap between the places in use takes one call.
    for (std::uint32_t first = 0, place = 0; place <= blocks_; ++place) {
      if (place < blocks_ && (in_use_ & bit(place)) == 0) continue;
      memory_.discard(ring_.subspan(std::size_t{first} * block_bytes_,
                                    std::size_t{place - first} * block_bytes_));
      first = place + 1;
    }
    if (in_use_ != 0) {
      const std::span<std::byte> oldest = block(place_of(released_));
      const std::span<std::byte> newest = block(place_of(opened_ - 1));
      memory_.discard(unread() == 0 ? oldest : oldest.first(read_ - released_ * block_bytes_));
      memory_.discard(newest.subspan(written_ - (opened_ - 1) * block_bytes_));
    }
  }
  run_ = {};
  backed_ = {};
  taken_bytes_ = unread();
  // The last block may stay open for good, and must not keep the budget for all the places below.
  const bool needs_few = opened_ - released_ <= kFirstBlocks;
  allow(needs_few ? kFirstBlocks : static_cast<std::uint32_t>(std::bit_width(in_use_)));
  if (most_blocks_ != blocks_) to_peer_.blocks = most_blocks_ = allowed_;
}

RingReader::RingReader(std::span<const std::byte> region, Cursors& to_peer)
    : from_peer_(cursors_in(region)), to_peer_(to_peer), ring_(region.subspan(Cursors::kBytes)) {}

Status RingReader::learn_block_size() {
  if (block_bytes_ != 0) return {};
  const std::uint32_t block_bytes = from_peer_.block_bytes.load();
  if (block_bytes == 0 || block_bytes > Cursors::kMostBlockBytes) return kBadCursor;
  block_bytes_ = block_bytes;
  return {};
}

Status RingReader::seek(std::uint64_t position) {
  if (const Status learned = learn_block_size(); !learned) return learned;
  const std::size_t offset = position % block_bytes_;
  read_ = written_ = position;
  block_end_ = offset == 0 ? position : position - offset + block_bytes_;
  next_ = block_at(position).subspan(offset).data();
  return {};
}

Status RingReader::advance(std::uint64_t written) {
  if (const Status learned = learn_block_size(); !learned) return learned;
  if (written < written_ || written - read_ > std::uint64_t{Cursors::kMostBlocks} * block_bytes_) {
    return kBadCursor;
  }
  written_ = written;
  if (read_ == block_end_) enter_block();
  return {};
}

bool RingReader::is_full() const {
  return unread() != 0 && written_ - (block_end_ - block_bytes_) >=
                              std::uint64_t{from_peer_.blocks.load()} * block_bytes_;
}

void RingReader::peek(Sink& sink) const {
  sink.copy_from(readable());
  for (std::uint64_t at = block_end_; at < written_ && sink.remaining() != 0; at += block_bytes_) {
    sink.copy_from(block_at(at).first(std::min<std::uint64_t>(block_bytes_, written_ - at)));
  }
}

// Only a whole block gives the writer room, so only here need the store come before the load.
bool RingReader::finish_block() {
  to_peer_.read.store(read_);
  if (unread() != 0) enter_block();
  const std::uint32_t watches = from_peer_.room_watches.load();
  return std::exchange(answered_, watches) != watches;
}

void RingReader::enter_block() {
  next_ = block_at(read_).data();
  block_end_ = read_ + block_bytes_;
}

// Any place lies inside the ring. A wrong one spoils only what its sender could have sent anyway.
std::span<const std::byte> RingReader::block_at(std::uint64_t position) const {
  const std::size_t turn = position / block_bytes_ % Cursors::kMostBlocks;
  const std::size_t place = from_peer_.places[turn].load(std::memory_order_relaxed);
  return ring_.subspan(place % Cursors::kMostBlocks * block_bytes_, block_bytes_);
}

SharedRings::SharedRings(std::span<std::byte> own, std::span<std::byte> peers, std::size_t capacity,
                         transport::SharedMemory& memory, RingBudget budget)
    : reader(own, cursors_in(peers)),
      writer(peers, cursors_in(own), capacity, memory, budget),
      from_peer_(cursors_in(own)),
      to_peer_(cursors_in(peers)) {}

bool SharedRings::shares_processor(int processor) {
  const std::int32_t own = processor + 1;
  if (std::exchange(told_processor_, own) != own) {
    to_peer_.processor.store(own, std::memory_order_relaxed);
  }
  return own != 0 && from_peer_.processor.load(std::memory_order_relaxed) == own;
}

}  // namespace weir::protocol
