// How the two ends of a TCP connection find each other beside it, and prove that they hold it. The
// end that connected listens, and the end that accepted dials.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/bypass/link.h"
#include "core/socket/endpoint.h"
#include "core/transport/runtime.h"
#include "weir/address.h"
#include "weir/fabric.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir::bypass {

enum class Role : std::uint8_t { kConnector, kAcceptor };  // Of the TCP connection.

struct Terms {
  Role role;
  Address local;  // Neither is an IPv4 address in its mapped form.
  Address peer;
  std::uint64_t inode = 0;  // Of the TCP socket.
  Options sizes{};          // Those that are automatic are the link's to choose.
  FabricOptions fabric{};
  Duration timeout{};  // For one attempt, from the dial to the proof.
};

// One end's search for the other. An acceptor's dials again a few times within a moment, as its
// peer may be about to listen, and then fails. A connector's listens for as long as it is kept,
// whoever else dials it. Destroying one does not wait.
class Search {
 public:
  using Outcome = Result<std::unique_ptr<Link>>;

  virtual ~Search() = default;

  // Does what can be done without waiting. Nothing means that the search goes on. Call it again
  // when one of its channels is ready, when its watcher is woken, and at next_step().
  virtual std::optional<Outcome> step(transport::Time now) = 0;
  virtual void list_channels(std::vector<transport::Channel>& /*channels*/) const {}
  [[nodiscard]] virtual transport::Time next_step() const { return transport::kNever; }

  // Why there is no link so far.
  [[nodiscard]] virtual Error obstacle() const = 0;
};

// One task makes all calls on it and on its searches. It outlives them and their links.
class Finder {
 public:
  virtual ~Finder() = default;

  // `watcher` is woken for the search, and then for its link, from any task and with any of their
  // locks held. Fails with kPeerIsElsewhere if another finder should be asked.
  virtual Result<std::unique_ptr<Search>> search(const Terms& terms,
                                                 std::shared_ptr<sockets::Watcher> watcher) = 0;

  // Whether links that were destroyed are still taking leave of their peers. That is bounded, and
  // destroying the finder cuts it short.
  [[nodiscard]] virtual bool is_closing_links() const { return false; }
};

}  // namespace weir::bypass
