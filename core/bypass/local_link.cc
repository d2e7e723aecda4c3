#include "core/bypass/local_link.h"

#include <algorithm>
#include <utility>

#include "core/transport/assert.h"

namespace weir::bypass {
namespace {

using protocol::Cursors;

constexpr auto kAcquire = std::memory_order_acquire;
constexpr auto kRelease = std::memory_order_release;

// An honest peer changes a notice at most three times before it needs an answer.
constexpr int kMostChanges = 8;

// More than a doorbell's socket holds.
constexpr int kMostRings = 4096;

template <typename Stage>
Stage stage_of(std::uint64_t word) {
  return static_cast<Stage>(std::min<std::uint64_t>(word, UINT8_MAX));
}

}  // namespace

void LocalLink::Board::write(const Words& words) {
  const std::uint64_t next = version_.load(kAcquire) + 1;
  auto& copy = copies_[next % 2];
  copy[0].store(words.turn, kRelease);
  copy[1].store(words.offset, kRelease);
  copy[2].store(words.bytes, kRelease);
  copy[3].store(words.stage, kRelease);
  version_ = next;
}

template <typename Meanwhile>
std::optional<LocalLink::Board::Words> LocalLink::Board::read(Meanwhile meanwhile) const {
  for (int tries = 0; tries < kMostChanges; ++tries) {
    const std::uint64_t version = version_;
    const auto& copy = copies_[version % 2];
    const Words words{copy[0].load(kAcquire), copy[1].load(kAcquire), copy[2].load(kAcquire),
                      copy[3].load(kAcquire)};
    meanwhile();
    if (version_.load(kAcquire) == version) return words;
  }
  return std::nullopt;
}

LocalLink::Notices& LocalLink::notices_in(std::span<std::byte> region) {
  static_assert(sizeof(Cursors) + sizeof(Notices) <= Cursors::kBytes);
  return *reinterpret_cast<Notices*>(&region[sizeof(Cursors)]);
}

LocalLink::LocalLink(std::unique_ptr<Neighbour> neighbour, std::size_t capacity,
                     protocol::RingBudget budget)
    : neighbour_(std::move(neighbour)),
      rings_(neighbour_->own_region(), neighbour_->peer_region(), capacity, *neighbour_, budget),
      cursors_(*reinterpret_cast<const Cursors*>(neighbour_->own_region().data())),
      from_peer_(notices_in(neighbour_->own_region())),
      to_peer_(notices_in(neighbour_->peer_region())) {}

bool LocalLink::check(const Status& status) {
  if (!status) state_ = State::kBroken;
  return static_cast<bool>(status);
}

Link::OutputNews LocalLink::output_news(const SenderNotice& posted) {
  using Stage = ReaderNotice::Stage;
  if (const std::optional<Board::Words> words = from_peer_.reader.read([] {})) {
    heard_input_ = {words->turn, kBoundless, words->bytes, stage_of<Stage>(words->stage)};
  } else {
    state_ = State::kBroken;
  }
  // A reader that has died with bytes unread has lost them, as TCP's would have.
  if (state_ != State::kUp && heard_input_.stage != Stage::kLeft) {
    return {posted, {heard_input_.turn, kBoundless, cursors_.read, Stage::kLeft}};
  }
  return {posted, heard_input_};
}

Link::InputNews LocalLink::input_news(const ReaderNotice& posted) {
  std::uint64_t written = 0;
  const auto words = from_peer_.sender.read([&] { written = cursors_.written; });
  if (!words) {
    state_ = State::kBroken;
    return {posted, heard_output_};
  }
  const auto stage = stage_of<SenderNotice::Stage>(words->stage);
  const std::uint64_t sent = stage == SenderNotice::Stage::kOpen ? written : words->bytes;
  heard_output_ = {words->turn, words->offset, sent, stage};
  return {posted, heard_output_};
}

void LocalLink::post(const SenderNotice& notice) {
  if (notice.turn != posted_output_.turn || notice.stage != posted_output_.stage) {
    posted_output_ = notice;
    to_peer_.sender.write(
        {notice.turn, notice.tcp_end, notice.sent, static_cast<std::uint64_t>(notice.stage)});
  }
  if (notice.stage != SenderNotice::Stage::kOpen || !rings_.writer.owes_wakeup()) return;
  rings_.writer.note_wakeup();
  neighbour_->ring();
}

void LocalLink::post(const ReaderNotice& notice) {
  if (notice.turn == posted_input_.turn && notice.stage == posted_input_.stage) return;
  posted_input_ = notice;
  to_peer_.reader.write({notice.turn, 0, notice.taken, static_cast<std::uint64_t>(notice.stage)});
  if (notice.stage != ReaderNotice::Stage::kReading) neighbour_->ring();  // It may wait for room.
}

std::span<std::byte> LocalLink::writable(std::size_t wanted) {
  protocol::RingWriter& writer = rings_.writer;
  if (!writer.writable().empty()) return writer.writable();
  // For want of memory the ring is only full.
  const Status extended = writer.extend(wanted);
  if (extended.error().code() != std::errc::not_enough_memory) check(extended);
  return writer.writable();
}

std::span<const std::byte> LocalLink::readable(std::uint64_t position) {
  protocol::RingReader& reader = rings_.reader;
  if (reader.position() != position && !check(reader.seek(position))) return {};
  if (reader.unread() == 0 && !check(reader.refresh())) return {};
  return reader.readable();
}

void LocalLink::release(std::uint64_t position, std::size_t bytes) {
  WEIR_ASSERT(rings_.reader.position() == position);
  if (rings_.reader.consume(bytes)) neighbour_->ring();
}

void LocalLink::watch(bool input, bool output) {
  if (input) rings_.reader.watch();
  if (output) rings_.writer.watch();
}

// The kernel closes a dead process's highest descriptors first, so this is known before its FIN.
void LocalLink::on_peer_gone() {
  for (int rings = 0; state_ == State::kUp && rings < kMostRings; ++rings) {
    const Neighbour::Answer answer = neighbour_->answer();
    if (answer == Neighbour::Answer::kSilent) return;
    if (answer == Neighbour::Answer::kHungUp) state_ = State::kPeerHasGone;
  }
}

transport::Channel LocalLink::doorbell() const {
  return state_ == State::kUp ? neighbour_->doorbell() : -1;
}

void LocalLink::answer_doorbell() {
  if (state_ == State::kUp && neighbour_->answer() == Neighbour::Answer::kHungUp) {
    state_ = State::kPeerHasGone;
  }
}

void LocalLink::mark_sending(bool is_sending) {
  is_sending ? to_peer_.is_sending.store(1) : to_peer_.is_sending.store(0, kRelease);
}

}  // namespace weir::bypass
