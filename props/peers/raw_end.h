#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/transport/transport.h"
#include "props/peers/wire.h"

namespace weir::props::peers {

// A bare queue pair that signals every request and follows no protocol. It alone reads the events
// of its host. Once connected it overlooks a disconnect, as a blocked rsockets program does.
class RawEnd {
 public:
  static constexpr std::uint32_t kSendDepth = 64;
  static constexpr std::uint32_t kMostBytes = 1024;  // Of one request.

  struct Arrival {
    std::uint32_t word;
    std::optional<std::uint32_t> written_bytes;  // iWARP does not tell.
  };

  RawEnd(transport::Transport& transport, transport::Runtime& runtime);
  ~RawEnd();

  // Set-up: one of these two, then open(), then shake_hands().
  void find(const Address& peer);
  void await_request();
  void open(std::uint32_t receives);
  std::optional<Hello> shake_hands(const Hello& hello);

  void listen(const Address& local) { acceptor_ = transport_.listen(local).value(); }
  transport::Region& allocate(std::size_t bytes, transport::Access access);

  // Each takes at most two slots.
  void write(transport::RemoteAddress target, std::span<const std::byte> data);
  void send(std::span<const std::byte> data);
  void announce(std::uint32_t word, transport::RemoteAddress target = {},
                std::span<const std::byte> data = {});

  // Takes all completions, and reposts the receives.
  std::vector<Arrival> poll();

  // Returns when a poll may find something. Poll after each call.
  void wait();

  // Until no request is in flight. Messages that come meanwhile are dropped.
  void wait_until_idle();

  void disconnect() { queue_pair_->disconnect(); }

  [[nodiscard]] std::uint32_t free_slots() const { return kSendDepth - in_flight_; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }
  [[nodiscard]] bool is_iwarp() const { return queue_pair_->info().device->limits().is_iwarp; }

 private:
  transport::Event next_event();
  void post_receive(std::uint32_t index);
  template <typename Verb>
  void post(Verb verb, std::span<const std::byte> data);

  transport::Transport& transport_;
  transport::EventReader events_;
  std::unique_ptr<transport::Acceptor> acceptor_;
  std::unique_ptr<transport::CompletionQueue> completions_;
  std::unique_ptr<transport::QueuePair> queue_pair_;
  std::vector<std::unique_ptr<transport::Region>> regions_;
  transport::Region* payloads_ = nullptr;  // kMostBytes for each send slot.
  transport::Region* words_ = nullptr;     // One for each receive.
  std::optional<Hello> request_;
  std::uint32_t posted_ = 0;
  std::uint32_t in_flight_ = 0;
  bool is_armed_ = false;
  bool has_failed_ = false;
};

}  // namespace weir::props::peers
