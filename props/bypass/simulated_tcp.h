#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "backends/sim/simulation.h"
#include "core/bypass/tcp.h"

namespace weir::props {

// One end of a TCP connection, with Linux's errors. Its kernel lives on when the process is stopped
// or killed.
class SimulatedTcp final : public bypass::Tcp {
 public:
  struct Path {
    sim::Simulation& simulation;
    std::size_t buffer_bytes;  // Written and not yet read, in each direction.
    transport::Duration delay;
    const transport::Time& down_until;
  };

  // `on_event` is called outside any task.
  SimulatedTcp(const Path& path, std::function<void()> on_event)
      : path_(path), on_event_(std::move(on_event)) {}

  void connect(SimulatedTcp& peer) { peer_ = &peer; }

  Sample sample() override;
  std::optional<std::uint64_t> bytes_read() override;
  std::optional<std::uint64_t> bytes_written() override;
  Status send(bypass::Pieces& pieces) override;
  Status receive(bypass::Pieces& pieces, std::size_t most) override;
  Status peek(bypass::Pieces& pieces, std::size_t most) override;
  void send_fin() override;
  void reset_on_close(bool resets) override { resets_on_close_ = resets; }
  void reset() override;

  void shut_input();
  void close();

  [[nodiscard]] std::uint64_t written() const { return output_.size(); }
  [[nodiscard]] bool resets_on_close() const { return resets_on_close_; }

  // Calls that sleep in the kernel.
  int receivers = 0;
  int senders = 0;

 private:
  // Segments arrive in order.
  void transmit(std::function<void()> arrive);
  void deliver();
  void on_reset();
  Status take_error();
  [[nodiscard]] std::size_t room() const { return path_.buffer_bytes - (written() - freed_); }

  const Path path_;
  const std::function<void()> on_event_;
  SimulatedTcp* peer_ = nullptr;
  std::vector<std::function<void()>> segments_;
  std::size_t delivered_ = 0;

  std::vector<std::byte> output_;  // All that was ever written.
  std::uint64_t freed_ = 0;
  std::uint64_t arrived_ = 0;
  std::uint64_t read_ = 0;

  std::errc error_{};
  bool has_sent_fin_ = false;
  bool has_fin_ = false;
  bool is_input_shut_ = false;
  bool is_reset_ = false;
  bool is_closed_ = false;
  bool resets_on_close_ = false;
};

}  // namespace weir::props
