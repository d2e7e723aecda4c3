#pragma once

#include <memory>
#include <optional>
#include <span>

#include "core/bypass/finder.h"
#include "core/bypass/proof.h"
#include "core/bypass/rdma_queues.h"
#include "core/bypass/rdma_wire.h"

namespace weir::bypass {

// One queue pair's way from its route or its request to a peer that has proved itself. The end
// that accepted the TCP connection dials.
//
//   dialler                          listener
//   dial()    ── nonce, tag ───────► check_dial(), answer()
//   on_answer() ◄───── nonce, tag ──
//   send_hello() ── ring, tag ─────► receive_hello()
//   receive_hello() ◄── ring, tag ── send_hello()
//
// A dial may be a replay. Each later tag covers a nonce of the end that checks it.
class Handshake {
 public:
  // `link` is zero unless it is a redial. `key` and `terms` outlive it.
  Handshake(std::unique_ptr<transport::QueuePair> pair, const Key& key, const Terms& terms,
            const wire::Tag& link, const wire::Nonce& nonce);

  [[nodiscard]] RdmaQueues& queues() const { return *queues_; }
  std::unique_ptr<RdmaQueues> take_queues() { return std::move(queues_); }

  // Whether its route is one that a bypass may take.
  [[nodiscard]] Status check_device() const;

  Status dial();
  Status on_answer(std::span<const std::byte> private_data);

  // It makes nothing on the device.
  Status check_dial(const wire::Greeting& dial);
  Status answer();

  Status send_hello(std::uint64_t received);
  Result<std::optional<wire::Hello>> receive_hello();

  // What a redial must prove that it knows, once the dial is answered.
  [[nodiscard]] const wire::Tag& answer_tag() const { return answer_tag_; }

 private:
  [[nodiscard]] bool is_dialler() const { return terms_.role == Role::kAcceptor; }
  Transcript::End& own() { return is_dialler() ? transcript_.dialler : transcript_.listener; }
  Transcript::End& peer() { return is_dialler() ? transcript_.listener : transcript_.dialler; }
  void learn_gids();
  Status learn_peer(const wire::Greeting& greeting);

  std::unique_ptr<RdmaQueues> queues_;
  const transport::Path* const path_;
  const Key& key_;
  const Terms& terms_;
  const wire::Nonce nonce_;
  Transcript transcript_;
  wire::Tag answer_tag_{};
};

// What the private data of a refusal says.
Error error_of_refusal(std::span<const std::byte> private_data);

void refuse(transport::QueuePair& pair, wire::Greeting::Kind reason);

}  // namespace weir::bypass
