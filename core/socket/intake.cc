#include "core/socket/intake.h"

#include <algorithm>
#include <utility>

#include "core/transport/assert.h"

namespace weir::sockets {

void IntakeBudget::measure() {
  const Lock lock(*mutex_);
  if (!most_chunks_) most_chunks_ = runtime_.memory_limit() / kShareOfMemory / chunk_bytes_;
}

std::unique_ptr<transport::Memory> IntakeBudget::take(Waiting& waiting) {
  const Lock lock(*mutex_);
  WEIR_ASSERT(most_chunks_.has_value());
  std::unique_ptr<transport::Memory> chunk;
  if (chunks_ < *most_chunks_) chunk = runtime_.allocate(chunk_bytes_);
  if (chunk) {
    ++chunks_;
  } else if (std::exchange(waiting.listed_at, given_back_) != given_back_) {
    // A budget that stays used up must not collect the dead for ever.
    if (waiting_.size() == waiting_.capacity()) {
      std::erase_if(waiting_, [](const auto& member) { return member.expired(); });
    }
    waiting_.push_back(waiting.member);
  }
  return chunk;
}

void IntakeBudget::give_back(std::unique_ptr<transport::Memory> chunk) {
  chunk.reset();
  const Lock lock(*mutex_);
  WEIR_ASSERT(chunks_ != 0);
  --chunks_;
  ++given_back_;
  for (std::weak_ptr<QueueMember>& member : waiting_) ticker_.visit(std::move(member));
  waiting_.clear();
}

Intake::~Intake() {
  for (std::unique_ptr<transport::Memory>& chunk : chunks_) budget_.give_back(std::move(chunk));
}

// A program that keeps up is left to read from the ring, which saves a copy. And since the intake
// is filled only by ticks, one that catches up soon reads from the ring again.
void Intake::on_tick(protocol::Stream& stream, std::uint64_t bytes_read) {
  has_asked_for_tick_ = false;
  is_starved_ = false;
  const bool is_behind = bytes_read == read_at_last_tick_ || bytes_read < arrived_at_last_tick_;
  read_at_last_tick_ = bytes_read;
  arrived_at_last_tick_ = bytes_read + size_ + stream.unread();
  while (is_behind && stream.has_full_buffer() && take_some(stream)) {
  }
  if (stream.has_full_buffer() && has_room()) ask_for_tick();
}

void Intake::take_all(protocol::Stream& stream) {
  while (stream.unread() != 0 && take_some(stream)) {
  }
}

std::size_t Intake::read(protocol::Sink& sink) {
  const bool was_full = !has_room();
  const std::size_t bytes = peek(sink);
  size_ -= bytes;
  read_offset_ += bytes;
  while (!chunks_.empty() && (size_ == 0 || read_offset_ >= chunks_.front()->bytes().size())) {
    read_offset_ = size_ == 0 ? 0 : read_offset_ - chunks_.front()->bytes().size();
    budget_.give_back(std::move(chunks_.front()));
    chunks_.pop_front();
  }
  if (was_full && has_room()) ask_for_tick();
  return bytes;
}

std::size_t Intake::peek(protocol::Sink& sink) const {
  std::size_t bytes = 0;
  std::size_t offset = read_offset_;
  for (auto chunk = chunks_.begin(); bytes < size_ && sink.remaining() != 0; ++chunk) {
    const std::span<const std::byte> rest = (*chunk)->bytes().subspan(std::exchange(offset, 0));
    bytes += sink.copy_from(rest.first(std::min(rest.size(), size_ - bytes)));
  }
  return bytes;
}

bool Intake::take_some(protocol::Stream& stream) {
  if (size_ == most_bytes_) return false;
  if (chunks_.empty() || write_offset_ == chunks_.back()->bytes().size()) {
    std::unique_ptr<transport::Memory> chunk = budget_.take(waiting_);
    is_starved_ = !chunk;
    if (is_starved_) return false;
    chunks_.push_back(std::move(chunk));
    write_offset_ = 0;
  }
  const std::span<std::byte> room = chunks_.back()->bytes().subspan(write_offset_);
  const std::size_t bytes = stream.take_in(room.first(std::min(room.size(), most_bytes_ - size_)));
  WEIR_ASSERT(bytes != 0);
  write_offset_ += bytes;
  size_ += bytes;
  return true;
}

void Intake::ask_for_tick() {
  if (!std::exchange(has_asked_for_tick_, true)) ticker_.visit(waiting_.member);
}

}  // namespace weir::sockets
