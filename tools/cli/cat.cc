#include "tools/cli/cat.h"

#include <fmt/core.h>

#include <atomic>
#include <future>
#include <stdexcept>
#include <vector>

#include "tools/cli/files.h"

namespace weir::cli {
namespace {

constexpr std::size_t kChunkBytes = std::size_t{256} << 10;

// No one call waits on both a descriptor and a socket, so each direction looks up this often to
// see whether it still has a reason to wait.
constexpr std::chrono::milliseconds kPatience{250};

// A direction returns the connection's failure, which the other one meets by itself once it has
// delivered what it can. It throws a failure of its own file, which abandons the other at once.
class Relay {
 public:
  Relay(Socket& socket, Input& input, Output& output)
      : socket_(socket), input_(input), output_(output) {
    socket_.set_send_timeout(kPatience);
    socket_.set_receive_timeout(kPatience);
  }

  Status run() {
    std::future<Status> download =
        std::async(std::launch::async, [this] { return guard(&Relay::download); });
    const Status sent = guard(&Relay::upload);
    const Status received = download.get();
    return received ? sent : received;
  }

 private:
  Status guard(Status (Relay::*direction)()) {
    try {
      return (this->*direction)();
    } catch (...) {
      abandoned_ = true;
      throw;
    }
  }

  Status upload() {
    std::vector<std::byte> buffer(kChunkBytes);
    while (!abandoned_) {
      if (!input_.wait(kPatience)) {
        if (const Status status = socket_.status(); !status) return status;
        continue;
      }
      const std::size_t count = input_.read_some(buffer);
      if (count == 0) return finish_upload();
      if (const Status status = send({buffer.data(), count}); !status) return status;
    }
    return {};
  }

  Status send(ConstBytes data) {
    while (!data.empty() && !abandoned_) {
      const Result<std::size_t> sent = socket_.send(data);
      if (!sent && !only_waited(sent.error())) return sent.error();
      if (sent) data = data.subspan(*sent);
    }
    return {};
  }

  Status finish_upload() {
    while (!abandoned_) {
      const Status finished = finish_sending(socket_);
      if (finished || !only_waited(finished.error())) return finished;
    }
    return {};
  }

  Status download() {
    std::vector<std::byte> buffer(kChunkBytes);
    while (!abandoned_) {
      const Result<std::size_t> count = socket_.receive(buffer);
      if (!count && only_waited(count.error())) continue;
      if (!count) return count.error();
      if (*count == 0) break;
      output_.write({buffer.data(), *count});
    }
    output_.commit();
    return {};
  }

  Socket& socket_;
  Input& input_;
  Output& output_;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace

void cat(Stack& stack, const Endpoint& endpoint) {
  Input input(kStandardStream);
  if (input.is_same_file(kStandardStream)) {
    throw std::runtime_error(
        "standard input and standard output are the same file; redirect one of them elsewhere");
  }
  Output output(kStandardStream);
  Socket socket = establish(stack, endpoint);
  const std::string peer = socket.peer_address().to_string();
  try {
    if (const Status status = Relay(socket, input, output).run(); !status) {
      throw std::runtime_error(
          fmt::format("the exchange with {} is incomplete: {}", peer, status.error().message()));
    }
  } catch (...) {
    socket.abort();  // A close would tell the peer that it has seen all of our input.
    throw;
  }
}

}  // namespace weir::cli
