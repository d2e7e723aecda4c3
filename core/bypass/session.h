#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "core/bypass/finder.h"
#include "core/bypass/handshake.h"
#include "core/bypass/rdma_link.h"
#include "core/socket/event_loop.h"
#include "core/transport/transport.h"

namespace weir::bypass {

// What a Search and its Session tell each other.
struct Mailbox {
  std::unique_ptr<transport::Mutex> mutex;
  std::shared_ptr<sockets::Watcher> watcher;  // Null once the search has been destroyed.
  std::optional<Search::Outcome> outcome{};
  Error obstacle;
};

// One TCP connection's business with the connection manager: the search, the redials, and the
// goodbye. The finder's slow task makes every call.
class Session {
 public:
  // What a finder's sessions share.
  class Host {
   public:
    virtual transport::Transport& transport() = 0;
    virtual transport::Runtime& runtime() = 0;
    virtual sockets::EventLoop& completion_loop() = 0;
    [[nodiscard]] virtual const Key& key() const = 0;
    virtual wire::Nonce make_nonce() = 0;

    // Connections with the same local address get the same one.
    virtual Result<std::shared_ptr<transport::Acceptor>> listen(const Terms& terms) = 0;

    // Who gets a completion queue's events: the stream, or else the timer. Nobody, if both are
    // null.
    virtual void route_completions(transport::EndpointId id, std::shared_ptr<sockets::Timer> timer,
                                   std::shared_ptr<SharedStream> stream) = 0;

    // Counts the links that have been destroyed and whose sessions have not.
    virtual std::atomic<int>& closing_links() = 0;

   protected:
    ~Host() = default;
  };

  // `timer` must call step().
  Session(Host& host, const Terms& terms, std::shared_ptr<Mailbox> mailbox,
          std::shared_ptr<sockets::Timer> timer)
      : host_(host), terms_(terms), mailbox_(std::move(mailbox)), timer_(std::move(timer)) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Does what is due, and sets the timer. Returns false once the session is over.
  bool step();

  // Each returns whether it was for this session. Call step() afterwards.
  bool on_event(const transport::Event& event);
  bool on_request(transport::Event& request, const wire::Greeting& dial);

  // A dial of another version names no connection.
  void on_other_version(const transport::Event& request);

 private:
  // A queue pair that is not the link's yet.
  struct Attempt {
    enum class Stage : std::uint8_t {
      kResolving,
      kConnecting,
      kAwaitingHello,
      kRefusing,  // It has said that it has no locked memory, and the peer will hang up.
    };

    Handshake handshake;
    Stage stage;
    transport::Time deadline;
    std::optional<wire::Hello> hello{};  // A listener may get it before it is established.
  };

  [[nodiscard]] bool is_dialler() const { return terms_.role == Role::kAcceptor; }
  bool is_search_wanted();
  bool step_link(transport::Time now);
  void step_attempt(transport::Time now);

  [[nodiscard]] bool needs_attempt() const;
  [[nodiscard]] transport::Time deadline_from(transport::Time now) const;
  void resolve(transport::Time now);
  Status advance(const transport::Event& event);
  Status create_queues(Handshake& handshake);
  Status take_hello();
  Status send_hello();
  void open();
  void fail_attempt(Error error);
  void drop_attempt();
  void drop_queues();
  void forget_completions(const RdmaQueues& queues);
  void finish_search(Search::Outcome outcome);
  void set_obstacle(Error error);

  Host& host_;
  const Terms terms_;
  std::shared_ptr<Mailbox> mailbox_;  // Null once the search has ended.
  const std::shared_ptr<sockets::Timer> timer_;

  // A connector keeps it for the link's life, so that nobody can take the port before a redial.
  std::shared_ptr<transport::Acceptor> port_;

  // The rings outlive every queue pair.
  Rings first_rings_;  // Until the stream has them.
  std::shared_ptr<SharedStream> stream_;
  wire::Tag link_{};
  std::unique_ptr<RdmaQueues> queues_;
  std::optional<Attempt> attempt_;

  int failures_ = 0;  // Since the last success.
  int refusals_ = 0;  // In a row.
  transport::Time resolve_at_{};
  transport::Time probe_at_{};
  transport::Time give_up_at_ = transport::kNever;
};

}  // namespace weir::bypass
