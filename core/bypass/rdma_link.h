#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/bypass/link.h"
#include "core/bypass/rdma_queues.h"
#include "core/bypass/rdma_stream.h"
#include "core/socket/endpoint.h"
#include "core/socket/event_loop.h"

namespace weir::bypass {

// A stream, as three parties share it: the program's threads through an RdmaLink, the task for
// completion events, and the Session that gives it queue pairs. No call is slow.
class SharedStream : public std::enable_shared_from_this<SharedStream> {
 public:
  // An adapter may acknowledge a message before its own host can poll the completion. Weir assumes
  // that the gap is shorter than this, and waits it out in the two places where it would matter.
  static constexpr transport::Duration kCompletionLag = std::chrono::milliseconds(1);

  // `session` is set whenever state() may have changed. `closing` counts it from the destruction of
  // its link until it is lost.
  SharedStream(Rings rings, transport::Runtime& runtime, std::shared_ptr<sockets::Timer> session,
               std::shared_ptr<sockets::Watcher> watcher, std::atomic<int>& closing);

  // Before any other call. `events` is the loop for completion events.
  void start(sockets::EventLoop& events);

  // For the Session.
  struct State {
    RdmaStream::Health health;
    bool is_peer_gone;
    bool is_closed;  // The link has been destroyed.
    bool has_goodbye_landed;
  };
  [[nodiscard]] State state();
  [[nodiscard]] Rings& rings() { return rings_; }
  [[nodiscard]] std::uint64_t received();
  void attach(RdmaQueues& queues, const wire::Hello& peer);
  void probe();

  // The queue pair's last calls: stop_posting(), its own disconnect(), and detach().
  void stop_posting();
  void detach();

  // Once it has no queue pair, and will get none.
  void lose();

  void on_completion_event();

 private:
  friend class RdmaLink;

  // These need the lock.
  void poll();
  void flush();
  void arm();
  void wake();

  Rings rings_;
  transport::Runtime& runtime_;
  const std::shared_ptr<sockets::Timer> session_;
  std::atomic<int>& closing_;
  std::optional<sockets::Timer> lag_timer_;

  const std::unique_ptr<transport::Mutex> mutex_;
  RdmaStream stream_;
  transport::Completions* completions_ = nullptr;
  std::shared_ptr<sockets::Watcher> watcher_;  // Null once the link has been destroyed.
  RdmaStream::Health reported_ = RdmaStream::Health::kBroken;
  bool is_armed_ = false;
  bool watches_input_ = false;
  bool watches_output_ = false;
  bool is_peer_gone_ = false;
  bool is_lost_ = false;
};

// A link by RDMA writes. Destroying it says goodbye to the peer.
class RdmaLink final : public Link {
 public:
  explicit RdmaLink(std::shared_ptr<SharedStream> shared) : shared_(std::move(shared)) {}
  RdmaLink(const RdmaLink&) = delete;
  RdmaLink& operator=(const RdmaLink&) = delete;
  ~RdmaLink() override;

  [[nodiscard]] Medium medium() const override { return Medium::kRdma; }
  [[nodiscard]] std::uint64_t window() const override { return shared_->stream_.window(); }
  OutputNews output_news(const SenderNotice& posted) override;
  InputNews input_news(const ReaderNotice& posted) override;
  [[nodiscard]] bool is_lost() override;
  void post(const SenderNotice& notice) override;
  void post(const ReaderNotice& notice) override;
  std::span<std::byte> writable(std::size_t wanted) override;
  void commit(std::size_t bytes) override;
  std::span<const std::byte> readable(std::uint64_t position) override;
  void release(std::uint64_t /*position*/, std::size_t /*bytes*/) override {}
  void watch(bool input, bool output) override;
  void on_peer_gone() override;

 private:
  bool is_path_up();  // It needs the lock.

  const std::shared_ptr<SharedStream> shared_;

  std::uint64_t turn_ = 0;  // The last that was posted.
  std::uint64_t turn_start_ = 0;
  std::uint64_t sent_ = 0;
  transport::Time turn_seen_at_{};  // By the peer. kNever until its first bytes are acknowledged.
  transport::Time probed_at_{};
  transport::Time left_at_ = transport::kNever;
};

}  // namespace weir::bypass
