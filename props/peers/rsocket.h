#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "props/peers/arena.h"
#include "props/peers/flow.h"
#include "props/peers/raw_end.h"
#include "props/peers/wire.h"

namespace weir::props::peers {

// A peer with rsockets' habits, of which the chief is that it does nothing unless its program is in
// a call that lacks something. Unlike rsockets, it checks all that it is sent, and throws.
class Rsocket {
 public:
  struct Shape {
    bool is_connector;
    bool is_big_endian;
    std::uint32_t half_bytes;  // Of its receive ring.
    std::uint16_t receives;    // It grants them all.
    std::uint32_t table_slots;
    std::uint8_t iomap_slots;
    bool poses_as_weir;  // It says that it answers recalls, and leaves that to its program.

    static Shape draw(Arena& arena, bool poses_as_weir = false);
  };

  // An acceptor listens from now on.
  Rsocket(Arena& arena, const Arena::Host& host, const Shape& shape, Flow& output, Flow& input);

  // All else is for a task of the host. False if the connection was refused.
  bool connect(const Address& weir, const std::function<void(Hello&)>& tamper = {});

  // With plain writes, half of what a message counts goes ahead of it.
  void send(std::size_t bytes, bool with_plain_writes = false);
  bool receive(std::size_t most_bytes);  // False at the end of the stream.
  void map();
  void write_mapped(std::size_t most_bytes);
  void keep_alive();
  void shut_down();

  // Its adapter answers nothing afterwards. If it falls silent, no word of the disconnect comes.
  void close(bool falls_silent);

  // Polls once, as rpoll with no time-out does.
  [[nodiscard]] bool is_readable();
  [[nodiscard]] bool can_send_at_once() const;
  [[nodiscard]] bool has_heard_the_end() const { return heard_shutdown_ || heard_disconnect_; }

  // For a peer that goes on to break the rules.

  bool wait_until_able_to_send();
  [[nodiscard]] RawEnd& raw() { return raw_; }
  [[nodiscard]] const Hello& weir_hello() const { return weir_; }
  [[nodiscard]] std::uint16_t granted_limit() const { return granted_limit_; }
  [[nodiscard]] std::uint16_t credit() const { return static_cast<std::uint16_t>(limit_ - sent_); }
  [[nodiscard]] Buffer target() const;  // What is left of the buffer that it is filling.

  // Sends enough for Weir's buffers to grow, and falls idle. Returns whether a RECALL came, and
  // left it able to send two messages.
  bool provoke_recall();

  void advertise(std::uint32_t word, const Buffer& buffer);
  void post_data(std::size_t bytes, bool with_plain_writes);

 private:
  [[nodiscard]] std::span<std::byte> slot(std::uint32_t index) const;
  [[nodiscard]] Buffer half(std::uint32_t turn) const;
  [[nodiscard]] bool is_over() const;
  void check_hello();

  bool wait_until(const std::function<bool()>& is_ready);
  void poll();
  void hear(const RawEnd::Arrival& arrival);
  void hear_data(std::uint32_t bytes, std::optional<std::uint32_t> written_bytes);
  void hear_update(std::uint16_t limit, std::optional<std::uint32_t> written_bytes);
  void update();
  void control(std::uint32_t value);

  Arena& arena_;
  Trial& trial_;
  Arena::Host host_;
  Shape shape_;
  Flow& output_;
  Flow& input_;
  RawEnd raw_;
  transport::Region* table_ = nullptr;
  transport::Region* ring_ = nullptr;
  transport::Region* mapped_ = nullptr;
  Hello weir_;

  // Sending. The table's slot is its cursor in a buffer.
  std::uint16_t sent_;
  std::uint16_t limit_ = 0;
  std::uint32_t buffers_filled_ = 0;
  std::uint32_t buffers_announced_ = 1;
  bool has_mapping_ = false;
  bool was_recalled_ = false;

  // Receiving.
  std::deque<std::uint32_t> unread_;  // The bytes left of each message.
  std::size_t arrived_bytes_ = 0;
  std::uint32_t halves_advertised_ = 1;
  std::uint16_t arrived_;
  std::uint16_t read_;
  std::uint16_t granted_limit_;

  bool sent_shutdown_ = false;
  bool sent_disconnect_ = false;
  bool heard_shutdown_ = false;
  bool heard_disconnect_ = false;
};

}  // namespace weir::props::peers
