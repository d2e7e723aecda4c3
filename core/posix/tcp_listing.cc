#include "core/posix/tcp_listing.h"

#include <utility>

#include "core/settings/log.h"

namespace weir::posix {
namespace {

using status::Path;

const char* name_of(Path path) { return path == Path::kRdma ? "rdma" : "shm"; }

}  // namespace

void TcpListing::on_listening(int fd) {
  description_.descriptor = fd;
  description_.state = status::State::kListening;
  description_.local = local_address_of(fd);
  publish();
}

void TcpListing::on_connected(int fd, const Ends& ends) {
  description_.descriptor = fd;
  description_.state = status::State::kConnected;
  description_.local = ends.local;
  description_.peer = ends.peer;
  publish();
}

void TcpListing::on_no_bypass(Error reason) {
  if (description_.descriptor < 0 || std::exchange(reason_, reason.message()) == reason.message()) {
    return;
  }
  settings::log("no bypass with {}: {}", description_.peer, reason_);
  publish();
}

void TcpListing::on_bypass_open(bypass::Medium medium) {
  description_.path = description_.bypass =
      medium == bypass::Medium::kRdma ? Path::kRdma : Path::kSharedMemory;
  reason_ = "";
  publish();
  settings::log("bypass with {} is open: {}", description_.peer, name_of(description_.path));
}

void TcpListing::on_bypass_closed(std::uint64_t sent, std::uint64_t received) {
  if (std::exchange(description_.path, Path::kTcp) == Path::kTcp) return;
  sent_before_ += sent;
  received_before_ += received;
  publish();
  settings::log("bypass with {} has closed: sent {} and received {} bytes by {}", description_.peer,
                sent, received, name_of(description_.bypass));
}

void TcpListing::count(std::uint64_t sent, std::uint64_t received) const {
  transport::Gauges* const gauges = entry_.gauges();
  if (gauges == nullptr || (description_.path == Path::kTcp && sent + received != 0)) return;
  gauges->bytes_sent.store(sent_before_ + sent, std::memory_order_relaxed);
  gauges->bytes_received.store(received_before_ + received, std::memory_order_relaxed);
}

void TcpListing::after_fork_in_child() {
  description_.path = description_.bypass = Path::kTcp;
  reason_ = "";
  sent_before_ = received_before_ = 0;
}

void TcpListing::publish() {
  description_.reason = reason_;
  entry_.publish(description_);
  count(0, 0);
}

}  // namespace weir::posix
