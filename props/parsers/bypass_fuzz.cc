// All that a peer can send to a bypass on RDMA: private data, a hello, notices and immediates.
#include <algorithm>
#include <array>
#include <deque>
#include <vector>

#include "core/bypass/rdma_stream.h"
#include "core/transport/batch.h"
#include "props/parsers/fuzz.h"

namespace weir::bypass {
namespace {

using fuzzing::Input;
using transport::CompletionKind;
using transport::CompletionStatus;
using Health = RdmaStream::Health;

constexpr std::uint32_t kSendDepth = 4;
constexpr std::uint32_t kCredits = 8;

// What a decoder takes, it encodes again.
template <typename Record, typename Bytes>
void check_decoder(Bytes bytes) {
  if (const auto record = Record::decode(bytes)) {
    WEIR_ASSERT(Record::decode(record->encode()) == record);
  }
}

// A stream, its caller, and a queue pair whose other end is the fuzzer.
class Victim final : private transport::WorkQueues {
 public:
  explicit Victim(Input& input) : input_(input) {}

  void run() {
    attach();
    while (!input_.rest().empty() && stream_.health() != Health::kEnded) {
      const std::array kSteps{&Victim::send,         &Victim::read,       &Victim::take_bytes,
                              &Victim::take_notice,  &Victim::take_noise, &Victim::acknowledge,
                              &Victim::fail_and_mend};
      (this->*kSteps[input_.below(kSteps.size())])();
      stream_.flush();
      WEIR_ASSERT(stream_.received() <= reader_.limit);
      WEIR_ASSERT(stream_.landed().sender.sent <= sender_.sent);
    }
  }

 private:
  Status post(const transport::Batch& batch) override {
    batch.for_each([this]<typename Verb>(const Verb& verb, const transport::Payload& payload) {
      requests_.push_back(verb.id);
      WEIR_ASSERT(requests_.size() <= kSendDepth);
      if constexpr (std::is_same_v<Verb, transport::WriteWithImm>) {
        WEIR_ASSERT(payload.length != 0 && payload.data >= output_.data() &&
                    payload.data + payload.length <= output_.data() + output_.size());
        WEIR_ASSERT(verb.target.address + payload.length <= peer_.ring_bytes);
      }
    });
    return {};
  }

  Status post_receives(std::span<const transport::Receive> receives) override {
    for (const transport::Receive& receive : receives) receives_.push_back(receive.id);
    WEIR_ASSERT(receives_.size() <= buffers_.size());
    return {};
  }

  void attach() {
    requests_.clear();
    receives_.clear();
    for (std::size_t i = 0; i < buffers_.size(); ++i)
      receives_.push_back(RdmaStream::kReceiveId | i);
    peer_ = {.ring_bytes = input_.take<std::uint8_t>(), .received = input_.take<std::uint8_t>()};
    stream_.attach({this, kSendDepth, 0, kCredits, true, buffers_, scratch_}, peer_);
  }

  // It ignores the reader's limit, since the peer may set that as high as it likes.
  void send() {
    const std::size_t bytes = std::min<std::size_t>(input_.below(32), stream_.writable().size());
    if (bytes == 0) return;
    stream_.commit(bytes);
    sender_ = {1, 0, sender_.sent + bytes, protocol::SenderNotice::Stage::kOpen};
    stream_.post(sender_);
  }

  void read() {
    reader_.limit = stream_.received() + ring_.size();
    stream_.post(reader_);
  }

  void receive(CompletionKind kind, std::uint32_t length, std::uint32_t immediate,
               const wire::Message& message = {}) {
    const transport::RequestId id = receives_.front();
    receives_.pop_front();
    buffers_.at(id & ~RdmaStream::kReceiveId) = message;
    stream_.on_completion({id, length, immediate, CompletionStatus::kSuccess, kind, 0});
  }

  void take_bytes() {
    const std::uint32_t length = input_.take<std::uint8_t>();
    const std::uint64_t before = stream_.received();
    receive(CompletionKind::kReceivedWriteWithImm, length, input_.take<std::uint32_t>());
    WEIR_ASSERT(stream_.received() - before <= ring_.size() - before % ring_.size());
  }

  // Small numbers get past the first checks.
  void take_notice() {
    wire::Notice notice;
    notice.sender = {input_.below(3), input_.below(4), stream_.received() + input_.below(16) / 15,
                     static_cast<protocol::SenderNotice::Stage>(input_.below(4))};
    notice.received = input_.take<std::uint8_t>();
    notice.credits = static_cast<std::uint16_t>(input_.below(16));
    notice.is_goodbye = input_.below(16) == 15;
    receive(CompletionKind::kReceivedSend, wire::kMessageBytes, 0, notice.encode());
  }

  void take_noise() {
    wire::Message message;
    for (std::byte& byte : message) byte = std::byte{input_.take<std::uint8_t>()};
    check_decoder<wire::Hello>(wire::MessageView(message));
    check_decoder<wire::Notice>(wire::MessageView(message));
    receive(CompletionKind::kReceivedSend, wire::kMessageBytes - input_.below(2), 0, message);
  }

  void complete(CompletionStatus status) {
    if (requests_.empty()) return;
    const transport::RequestId id = requests_.front();
    requests_.pop_front();
    stream_.on_completion({id, 0, 0, status, CompletionKind::kRequest, 0});
  }

  void acknowledge() { complete(CompletionStatus::kSuccess); }

  void fail_and_mend() {
    complete(CompletionStatus::kRetriesExceeded);
    stream_.on_broken();
    attach();
  }

  Input& input_;
  std::vector<std::byte> output_ = std::vector<std::byte>(61);
  std::vector<std::byte> ring_ = std::vector<std::byte>(53);
  std::array<wire::Message, kCredits + RdmaStream::kReservedReceives> buffers_{};
  std::array<wire::Message, RdmaStream::kScratchSlots> scratch_{};
  RdmaStream stream_{output_, ring_};
  protocol::SenderNotice sender_;
  protocol::ReaderNotice reader_{.limit = ring_.size()};
  wire::Hello peer_;
  std::deque<transport::RequestId> requests_;
  std::deque<transport::RequestId> receives_;
};

}  // namespace
}  // namespace weir::bypass

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace weir::bypass;
  check_decoder<wire::Greeting>(std::as_bytes(std::span(data, size)));
  weir::fuzzing::Input input(data, size);
  Victim(input).run();
  return 0;
}
