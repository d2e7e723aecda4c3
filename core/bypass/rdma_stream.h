#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/bypass/rdma_wire.h"
#include "core/protocol/switch_notices.h"
#include "core/transport/work_queues.h"

namespace weir::bypass {

// Both directions of a link on RDMA: its rings, credits and notices, across any number of queue
// pairs. It has no lock and no clock, and believes only completions.
class RdmaStream {
 public:
  using SenderNotice = protocol::SenderNotice;
  using ReaderNotice = protocol::ReaderNotice;

  // Receives that no credit stands for. While an end does not poll, its peer can send it a hello,
  // a first notice and a goodbye, three stages of each direction, and six returns: two of half the
  // credits, and four of a quarter of the ring.
  static constexpr std::uint32_t kReservedReceives = 16;

  static constexpr std::uint32_t kMaxSendDepth = 64;
  static constexpr std::uint32_t kScratchSlots = 4;  // For notices that are not inline.

  // A receive's id is this and its slot.
  static constexpr transport::RequestId kReceiveId = transport::RequestId{1} << 63;

  // A queue pair, from its hellos on. Every receive is posted, in the order of the slots.
  struct Queues {
    transport::WorkQueues* work = nullptr;
    std::uint32_t send_depth = 0;
    std::uint32_t inline_bytes = 0;
    std::uint32_t credits = 0;  // That the peer began with.
    bool flushes_exactly = true;
    std::span<wire::Message> receives{};
    std::span<wire::Message> scratch{};
    std::uint32_t message_key = 0;
    std::uint32_t output_key = 0;
  };

  enum class Health : std::uint8_t {
    kConnected,
    kBroken,  // It needs another queue pair.
    kEnded,   // By the peer's goodbye, or its fault.
  };

  RdmaStream(std::span<std::byte> output, std::span<const std::byte> input)
      : output_(output), input_(input), reader_{.limit = input.size()} {}

  // Goes on from what the peer has received. Hand over the last queue pair's completions first.
  void attach(const Queues& queues, const wire::Hello& peer);

  // Nothing more is posted. Completions may still follow.
  void on_broken();
  void end() { health_ = Health::kEnded; }

  // Call flush() after some of these.
  void on_completion(const transport::Completion& completion);

  // Posts what it owes, as far as the send queue allows.
  void flush();

  // These are as for a Link.
  [[nodiscard]] std::span<std::byte> writable() const;
  void commit(std::size_t bytes) { committed_ += bytes; }
  void post(const SenderNotice& notice) { sender_ = notice; }
  void post(const ReaderNotice& notice) { reader_ = notice; }
  [[nodiscard]] std::span<const std::byte> readable(std::uint64_t position) const {
    return input_.subspan(position % input_.size());
  }

  // Bytes that have not been posted yet are dropped.
  void say_goodbye() { is_leaving_ = true; }

  // Where one end stands.
  struct Notices {
    SenderNotice sender;
    ReaderNotice reader;
    bool is_goodbye = false;

    bool operator==(const Notices&) const = default;
  };

  [[nodiscard]] const Notices& landed() const { return landed_; }
  [[nodiscard]] const Notices& heard() const { return heard_; }
  [[nodiscard]] Health health() const { return health_; }
  [[nodiscard]] std::uint64_t received() const { return heard_.sender.sent; }
  [[nodiscard]] std::size_t window() const { return input_.size(); }

  // Whether flush() has left something for after the next completion.
  [[nodiscard]] bool is_behind() const { return is_behind_; }

  // Asks the peer's adapter to acknowledge all that was posted, unless it has been asked.
  void probe();
  [[nodiscard]] bool awaits_acknowledgement() const { return last_signalled_ > completed_; }

 private:
  // Unposted bytes cross the end of each ring at most once.
  static constexpr std::uint32_t kMostWritesOwed = 3;

  [[nodiscard]] bool owes_notice(const SenderNotice& sender) const;
  [[nodiscard]] bool has_slot() const { return requests_ - completed_ < queues_.send_depth; }
  bool post_notice(const SenderNotice& sender);
  void post_bytes();
  template <typename Verb, typename Data>
  void post_request(Verb verb, const Data& data);
  void repost_receives();

  void on_acknowledged(transport::RequestId id);
  bool on_bytes(std::uint32_t length, wire::Returns returns);
  bool on_notice(const wire::Notice& notice);
  bool take_credits(std::uint32_t credits);

  const std::span<std::byte> output_;
  const std::span<const std::byte> input_;
  Health health_ = Health::kBroken;

  // landed_.sender.sent <= told_.sender.sent <= committed_ <= landed_.sender.sent + output_.size()
  std::uint64_t committed_ = 0;
  SenderNotice sender_;
  ReaderNotice reader_;
  bool is_leaving_ = false;
  Notices told_;  // By all that has been posted.
  Notices landed_;

  Notices heard_;
  SenderNotice announced_;  // A turn is heard of only with its first bytes.

  // The rest is of the present queue pair.
  Queues queues_;
  wire::Hello peer_;
  bool has_told_ = false;
  bool has_heard_ = false;  // Until then the peer may not be polling it, so nothing has landed.
  bool is_behind_ = false;
  bool has_failure_ = false;
  std::uint32_t credits_ = 0;
  std::uint32_t credits_to_return_ = 0;  // Their receives are posted before they go.
  std::uint32_t receives_to_post_ = 0;
  std::uint32_t next_receive_ = 0;  // The first of those.

  // Requests are numbered from 1. The hello is 0.
  transport::RequestId requests_ = 0;
  transport::RequestId completed_ = 0;
  transport::RequestId last_signalled_ = 0;
  std::uint64_t signalled_bytes_ = 0;
  bool begins_turn_ = false;                      // With the next write.
  std::array<Notices, kMaxSendDepth> told_by_{};  // Each request in flight.
  std::array<transport::RequestId, kScratchSlots> scratch_users_{};
};

}  // namespace weir::bypass
