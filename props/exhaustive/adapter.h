// A queue pair that does anything that work_queues.h allows. It takes no steps of its own. Instead
// it decides as late as it can, when it is polled, how far delivery and acknowledgement have come,
// and it treats memory as the worst timing would:
//
//   - A payload must stay as it is until its completion is polled, which covers every late or
//     repeated read.
//   - A write spoils its target from the moment it is posted, and puts the right bytes there only
//     when its message is polled, which covers every early, late or torn placement.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <type_traits>

#include "core/transport/batch.h"
#include "core/transport/completion_queue.h"
#include "core/transport/work_queues.h"
#include "props/exhaustive/choices.h"
#include "props/exhaustive/memory.h"
#include "props/exhaustive/tables.h"

namespace weir::props::exhaustive {

struct Violation : std::runtime_error {
  using runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Violation(otherwise);
}

// A request as the peer's adapter gets it.
struct [[gnu::packed]] Packet {
  enum class Kind : std::uint8_t { kWrite, kWriteWithImm, kSend };

  std::uint32_t immediate = 0;
  Kind kind{};
  std::uint8_t target = 0;  // In the peer's Memory.
  std::uint8_t length = 0;
  std::array<std::byte, protocol::Entry::kBytes> bytes{};

  [[nodiscard]] bool is_message() const { return kind != Kind::kWrite; }
};

// What one end has posted and the other has not yet polled.
struct Wire {
  Queue<Packet, 20> packets;
  bool has_hung_up = false;
  std::uint8_t unacknowledged = 0;  // So many of the last packets may be lost with the hang-up.

  [[nodiscard]] std::uint32_t messages() const;
  void append(const Wire& later);
};

// The part of an adapter that belongs to a state of the search.
struct Queues {
  enum class Phase : std::uint8_t { kUp, kFailed, kDisconnected };

  struct [[gnu::packed]] Request {
    transport::RequestId id = 0;
    bool is_signalled = false;
    bool has_packet = false;
    std::uint8_t stream_bytes = 0;
    std::uint8_t source = 0;  // In Memory, with `length`, unless the data is inline.
    std::uint8_t length = 0;
    std::array<std::byte, protocol::Entry::kBytes> bytes{};
  };

  struct Receive {
    std::uint8_t id = 0;
    std::uint8_t buffer = 0;  // In Memory.
  };

  Queue<Request, 8> requests;  // Whose slots are taken.
  Queue<Receive, 16> receives;
  Phase phase = Phase::kUp;
  std::uint8_t posted_bytes = 0;  // Of the stream.
  std::uint8_t acknowledged_bytes = 0;

  bool is_armed = false;
  bool has_fired = false;
  // Posted before the arming and not polled since: their completions may have come too early for
  // an event.
  std::uint8_t silent_requests = 0;
  std::uint8_t silent_messages = 0;

  // An event may come at any time while the queue is armed. This tells whether one must.
  [[nodiscard]] bool owes_event(const Wire& input) const;
};

static_assert(std::has_unique_object_representations_v<Wire> &&
              std::has_unique_object_representations_v<Queues>);

class Adapter final : public transport::WorkQueues, public transport::Completions {
 public:
  Adapter(const Bounds& bounds, const EndBounds& end, const Regions& own, const Regions& peer,
          Queues& queues, Choices& choices)
      : bounds_(bounds), end_(end), own_(own), peer_(peer), queues_(queues), choices_(choices) {}

  // These enclose each step of the end.
  void begin(const Wire& input);
  void finish();

  [[nodiscard]] const Wire& input() const { return input_; }
  [[nodiscard]] const Wire& output() const { return output_; }
  [[nodiscard]] bool was_polled() const { return was_polled_; }

  Status post(const transport::Batch& batch) override;
  Status post_receives(std::span<const transport::Receive> receives) override;
  Result<std::size_t> poll(std::span<transport::Completion> completions) override;
  Status arm() override;
  void disconnect();

 private:
  using Polled = Queue<transport::Completion, 31>;

  template <typename Verb>
  void post_one(const Verb& verb, const transport::Payload& payload);
  void check_payloads() const;
  void toggle_targets();

  void choose_successes(Polled& taken);
  void choose_failure(Polled& taken);
  [[nodiscard]] bool can_complete_request() const;
  transport::Completion complete_request();
  transport::Completion complete_receive();
  Queues::Request acknowledge();

  const Bounds& bounds_;
  const EndBounds& end_;
  const Regions& own_;
  const Regions& peer_;
  Queues& queues_;
  Choices& choices_;
  Wire input_;
  Wire output_;
  bool was_polled_ = false;
};

}  // namespace weir::props::exhaustive
