#include "core/bypass/rdma_stream.h"

#include <algorithm>
#include <utility>

#include "core/transport/assert.h"
#include "core/transport/batch.h"

namespace weir::bypass {
namespace {

using transport::Completion;
using transport::CompletionKind;
using transport::LocalBuffer;
using transport::RequestId;
using Stage = protocol::SenderNotice::Stage;

// The adapter sends one piece of a large call while the next is copied.
constexpr std::size_t kMostBytesAtOnce = std::size_t{64} << 10;

// The most receives in one post.
constexpr std::uint32_t kReceiveBatch = 16;

}  // namespace

void RdmaStream::attach(const Queues& queues, const wire::Hello& peer) {
  WEIR_ASSERT(health_ != Health::kConnected && queues.send_depth <= kMaxSendDepth);
  const bool is_same_ring = peer_.ring_bytes == 0 || peer.ring_bytes == peer_.ring_bytes;
  if (health_ == Health::kEnded || !is_same_ring || peer.ring_bytes == 0 ||
      peer.received < landed_.sender.sent || peer.received > told_.sender.sent) {
    return end();
  }
  health_ = Health::kConnected;
  queues_ = queues;
  peer_ = peer;
  landed_.sender.sent = told_.sender.sent = signalled_bytes_ = peer.received;
  has_told_ = has_heard_ = has_failure_ = false;
  credits_ = peer.credits;
  credits_to_return_ = receives_to_post_ = 0;
  requests_ = completed_ = last_signalled_ = 0;
  scratch_users_ = {};
}

void RdmaStream::on_broken() {
  if (health_ == Health::kConnected) health_ = Health::kBroken;
  is_behind_ = false;
}

// Sending.

std::span<std::byte> RdmaStream::writable() const {
  if (health_ != Health::kConnected || credits_ < kMostWritesOwed) return {};
  const std::span<std::byte> run = output_.subspan(committed_ % output_.size());
  const std::size_t free = output_.size() - (committed_ - landed_.sender.sent);
  // A peer that claims more room than its ring has must not break kMostWritesOwed.
  const std::size_t unposted = committed_ - told_.sender.sent;
  const std::size_t room = peer_.ring_bytes - std::min<std::size_t>(unposted, peer_.ring_bytes);
  return run.first(std::min({run.size(), free, room, kMostBytesAtOnce}));
}

// A turn's notice goes before its bytes, and that of its end behind them.
void RdmaStream::flush() {
  if (health_ == Health::kConnected) repost_receives();
  is_behind_ = false;
  while (health_ == Health::kConnected && !told_.is_goodbye) {
    const bool has_bytes = told_.sender.sent != sender_.sent && !is_leaving_;
    SenderNotice sender = is_leaving_ ? told_.sender : sender_;
    if (has_bytes) sender.stage = Stage::kOpen;
    sender.sent = told_.sender.sent;

    const bool owes_notice = this->owes_notice(sender);
    if (!owes_notice && !has_bytes) return;
    is_behind_ = !has_slot() || (owes_notice && !post_notice(sender));
    if (is_behind_) return;
    if (!owes_notice) post_bytes();
  }
}

bool RdmaStream::owes_notice(const SenderNotice& sender) const {
  if (!has_told_ || is_leaving_ || sender != told_.sender) return true;
  if (reader_.turn != told_.reader.turn || reader_.stage != told_.reader.stage) return true;
  return 4 * (reader_.limit - told_.reader.limit) >= input_.size() ||
         2 * credits_to_return_ >= queues_.credits;
}

bool RdmaStream::post_notice(const SenderNotice& sender) {
  const auto user = std::ranges::min_element(scratch_users_);
  if (*user > completed_) return false;
  *user = requests_ + 1;
  wire::Message& message = queues_.scratch[static_cast<std::size_t>(user - scratch_users_.begin())];
  message =
      wire::Notice{sender, reader_, received(),
                   static_cast<std::uint16_t>(std::exchange(credits_to_return_, 0)), is_leaving_}
          .encode();
  begins_turn_ |= sender.turn != told_.sender.turn || !has_told_;
  told_ = {sender, reader_, is_leaving_};
  has_told_ = true;
  if (message.size() <= queues_.inline_bytes) {
    post_request(transport::Send{.signalled = true}, transport::BorrowedInline{message});
  } else {
    post_request(transport::Send{.signalled = true},
                 LocalBuffer{message.data(), wire::kMessageBytes, queues_.message_key});
  }
  return true;
}

void RdmaStream::post_bytes() {
  WEIR_ASSERT(credits_ != 0);
  const std::uint64_t position = told_.sender.sent;
  const std::size_t offset = position % peer_.ring_bytes;
  std::span<std::byte> run = output_.subspan(position % output_.size());
  run = run.first(std::min({run.size(), peer_.ring_bytes - offset, sender_.sent - position}));

  const wire::Returns returns{std::exchange(credits_to_return_, 0),
                              static_cast<std::uint32_t>(std::min<std::uint64_t>(
                                  reader_.limit - told_.reader.limit, wire::Returns::kMaxRoom))};
  --credits_;
  told_.reader.limit += returns.room;
  told_.sender.sent += run.size();

  // A full ring or send queue then always has a completion coming.
  const bool is_signalled = std::exchange(begins_turn_, false) || !queues_.flushes_exactly ||
                            4 * (requests_ + 1 - last_signalled_) >= queues_.send_depth ||
                            4 * (told_.sender.sent - signalled_bytes_) >= output_.size();
  const transport::WriteWithImm write{.target = {peer_.ring_address + offset, peer_.ring_key},
                                      .immediate = returns.encode(),
                                      .signalled = is_signalled};
  if (run.size() <= queues_.inline_bytes)
    return post_request(write, transport::BorrowedInline{run});
  post_request(write,
               LocalBuffer{run.data(), static_cast<std::uint32_t>(run.size()), queues_.output_key});
}

void RdmaStream::probe() {
  const bool has_asked = awaits_acknowledgement() && last_signalled_ == requests_;
  if (health_ != Health::kConnected || has_asked || !has_slot()) return;
  post_request(transport::Write{.target = {peer_.ring_address, peer_.ring_key}, .signalled = true},
               LocalBuffer{});
}

template <typename Verb, typename Data>
void RdmaStream::post_request(Verb verb, const Data& data) {
  verb.id = ++requests_;
  told_by_[verb.id % kMaxSendDepth] = told_;
  if (verb.signalled) {
    last_signalled_ = verb.id;
    signalled_bytes_ = told_.sender.sent;
  }
  transport::Batch batch(*queues_.work, 1, queues_.inline_bytes);
  batch.add(verb, data);
  if (!batch.commit()) on_broken();
}

void RdmaStream::repost_receives() {
  while (receives_to_post_ != 0) {
    std::array<transport::Receive, kReceiveBatch> batch;
    const std::span receives = std::span(batch).first(std::min(receives_to_post_, kReceiveBatch));
    for (transport::Receive& receive : receives) {
      receive = {
          kReceiveId | next_receive_,
          {queues_.receives[next_receive_].data(), wire::kMessageBytes, queues_.message_key}};
      if (++next_receive_ == queues_.receives.size()) next_receive_ = 0;
      --receives_to_post_;
    }
    if (!queues_.work->post_receives(receives)) return on_broken();
  }
}

// Completions.

void RdmaStream::on_completion(const Completion& completion) {
  if (health_ == Health::kEnded) return;
  const bool is_receive = (completion.id & kReceiveId) != 0;
  if (completion.status != transport::CompletionStatus::kSuccess) {
    // Every request before the first that failed has succeeded.
    if (!is_receive && !std::exchange(has_failure_, true) && completion.id != 0) {
      if (queues_.flushes_exactly) on_acknowledged(completion.id - 1);
    }
    return on_broken();
  }
  if (!is_receive) return on_acknowledged(completion.id);

  const auto slot = static_cast<std::uint32_t>(completion.id);
  if (receives_to_post_++ == 0) next_receive_ = slot;
  if (completion.kind == CompletionKind::kReceivedWriteWithImm) {
    if (!on_bytes(completion.length, wire::Returns::decode(completion.immediate))) end();
    return;
  }
  const std::optional<wire::Notice> notice = wire::Notice::decode(queues_.receives[slot]);
  if (completion.length != wire::kMessageBytes || !notice || !on_notice(*notice)) end();
}

void RdmaStream::on_acknowledged(RequestId id) {
  if (id <= completed_) return;
  WEIR_ASSERT(id <= requests_);
  completed_ = id;
  if (has_heard_) landed_ = told_by_[id % kMaxSendDepth];
}

bool RdmaStream::on_bytes(std::uint32_t length, wire::Returns returns) {
  const std::uint64_t position = received();
  if (length == 0 || length > readable(position).size() || position + length > reader_.limit ||
      announced_.stage != Stage::kOpen || ++credits_to_return_ > queues_.credits ||
      !take_credits(returns.credits)) {
    return false;
  }
  heard_.sender = announced_;
  heard_.sender.sent = position + length;
  heard_.reader.limit += returns.room;
  return true;
}

bool RdmaStream::on_notice(const wire::Notice& notice) {
  if (notice.sender.sent != received() || notice.received > told_.sender.sent ||
      !take_credits(notice.credits)) {
    return false;
  }
  if (!std::exchange(has_heard_, true) && completed_ != 0) {
    landed_ = told_by_[completed_ % kMaxSendDepth];
  }
  announced_ = notice.sender;
  if (notice.sender.turn == heard_.sender.turn) heard_.sender = notice.sender;
  heard_.reader = notice.reader;
  heard_.is_goodbye = notice.is_goodbye;
  if (notice.is_goodbye) {
    landed_.sender.sent = std::max(landed_.sender.sent, notice.received);
    end();
  }
  return true;
}

bool RdmaStream::take_credits(std::uint32_t credits) {
  credits_ += credits;
  return credits_ <= peer_.credits;
}

}  // namespace weir::bypass
