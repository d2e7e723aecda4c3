#include "props/peers/raw_end.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/transport/batch.h"
#include "props/peers/trial.h"

namespace weir::props::peers {
namespace {

using transport::Access;
using transport::Event;
using transport::EventKind;

constexpr transport::RequestId kRequestId = ~transport::RequestId{0};  // Others index receives.
constexpr std::uint32_t kWordBytes = 4;

}  // namespace

RawEnd::RawEnd(transport::Transport& transport, transport::Runtime& runtime)
    : transport_(transport),
      events_(runtime.make_selector().value(),
              {&transport.connection_events(), &transport.completion_events()}) {}

RawEnd::~RawEnd() {
  if (queue_pair_) disconnect();
}

void RawEnd::find(const Address& peer) {
  queue_pair_ = transport_.resolve(peer, {}).value();
  require(next_event().kind == EventKind::kRouteResolved, "no route was found");
}

void RawEnd::await_request() {
  Event event = next_event();
  require(event.kind == EventKind::kConnectRequest, "no connection request came");
  queue_pair_ = std::move(event.queue_pair);
  request_ = Hello::read(event.private_data);
}

void RawEnd::open(std::uint32_t receives) {
  completions_ = queue_pair_->info().device->create_completion_queue(kSendDepth + receives).value();
  queue_pair_->create({kSendDepth, receives, 0}, *completions_).value();
  payloads_ = &allocate(std::size_t{kSendDepth} * kMostBytes, Access::kLocal);
  words_ = &allocate(std::size_t{receives} * kWordBytes, Access::kLocal);
  for (std::uint32_t index = 0; index < receives; ++index) post_receive(index);
}

std::optional<Hello> RawEnd::shake_hands(const Hello& hello) {
  (request_ ? queue_pair_->accept(hello.bytes()) : queue_pair_->connect(hello.bytes())).value();
  const Event event = next_event();
  if (event.kind == EventKind::kFailed) return std::nullopt;
  return request_ ? *request_ : Hello::read(event.private_data);
}

transport::Region& RawEnd::allocate(std::size_t bytes, Access access) {
  return *regions_.emplace_back(queue_pair_->allocate(bytes, access).value());
}

void RawEnd::write(transport::RemoteAddress target, std::span<const std::byte> data) {
  post(transport::Write{kRequestId, target, true}, data);
}

void RawEnd::send(std::span<const std::byte> data) {
  post(transport::Send{kRequestId, true}, data);
}

void RawEnd::announce(std::uint32_t word, transport::RemoteAddress target,
                      std::span<const std::byte> data) {
  if (!is_iwarp()) return post(transport::WriteWithImm{kRequestId, target, word, true}, data);
  if (!data.empty()) write(target, data);
  send(std::as_bytes(std::span(&word, 1)));
}

template <typename Verb>
void RawEnd::post(Verb verb, std::span<const std::byte> data) {
  require(data.size() <= kMostBytes, "the peer's own request is too long");
  std::byte* place = &payloads_->bytes()[std::size_t{posted_++ % kSendDepth} * kMostBytes];
  std::ranges::copy(data, place);
  transport::Batch batch(*queue_pair_, free_slots(), 0);
  batch.add(verb, transport::LocalBuffer{place, static_cast<std::uint32_t>(data.size()),
                                         payloads_->local_key()});
  batch.commit().value();
  ++in_flight_;
}

void RawEnd::post_receive(std::uint32_t index) {
  transport::Receive receive{index, {}};
  if (is_iwarp()) {
    receive.buffer = {&words_->bytes()[std::size_t{index} * kWordBytes], kWordBytes,
                      words_->local_key()};
  }
  queue_pair_->post_receives({&receive, 1}).value();
}

std::vector<RawEnd::Arrival> RawEnd::poll() {
  std::vector<Arrival> arrivals;
  for (transport::Completion completion{}; completions_->poll({&completion, 1}).value() != 0;) {
    const bool succeeded = completion.status == transport::CompletionStatus::kSuccess;
    has_failed_ |= !succeeded;
    if (completion.id == kRequestId) --in_flight_;
    if (completion.id == kRequestId || !succeeded) continue;

    const bool is_send = completion.kind == transport::CompletionKind::kReceivedSend;
    require(is_send == is_iwarp() && (!is_send || completion.length == kWordBytes),
            "a message is framed wrongly for the device");
    Arrival& arrival = arrivals.emplace_back(Arrival{completion.immediate, completion.length});
    if (is_send) {
      std::memcpy(&arrival.word, &words_->bytes()[completion.id * kWordBytes], kWordBytes);
      arrival.written_bytes.reset();
    }
    post_receive(static_cast<std::uint32_t>(completion.id));
  }
  return arrivals;
}

void RawEnd::wait() {
  if (is_armed_) {
    while (next_event().kind != EventKind::kCompletion) {
    }
  } else {
    completions_->arm().value();
  }
  is_armed_ = !is_armed_;
}

void RawEnd::wait_until_idle() {
  for (poll(); in_flight_ != 0; poll()) wait();
}

Event RawEnd::next_event() {
  for (;;) {
    if (std::optional<Event> event = events_.wait(transport::kNever)) return std::move(*event);
  }
}

}  // namespace weir::props::peers
