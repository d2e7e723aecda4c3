// What `weir cat` does, on librdmacm's rsockets and with no code of Weir's: the peer that shows the
// two speak one protocol.
#include <fcntl.h>
#include <netdb.h>
#include <rdma/rsocket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr std::size_t kChunkBytes = 100'003;  // Never a whole number of anybody's buffers.

template <typename T>
T check(T result, const char* call) {
  if (result >= 0) return result;
  std::perror(call);
  std::exit(1);
}

void set_option(int socket, int level, int name, const char* text) {
  const int value = std::stoi(text);
  check(rsetsockopt(socket, level, name, &value, sizeof value), "rsetsockopt");
}

// rsockets doubles the buffer sizes, as Linux does.
void set_sizes(int socket, char** sizes) {
  set_option(socket, SOL_SOCKET, SO_SNDBUF, sizes[0]);
  set_option(socket, SOL_SOCKET, SO_RCVBUF, sizes[1]);
  set_option(socket, SOL_RDMA, RDMA_SQSIZE, sizes[2]);
  set_option(socket, SOL_RDMA, RDMA_RQSIZE, sizes[3]);
}

int establish(int socket, bool listen, const addrinfo& address) {
  if (!listen) {
    check(rconnect(socket, address.ai_addr, address.ai_addrlen), "rconnect");
    return socket;
  }
  check(rbind(socket, address.ai_addr, address.ai_addrlen), "rbind");
  check(rlisten(socket, 1), "rlisten");
  return check(raccept(socket, nullptr, nullptr), "raccept");
}

class Relay {
 public:
  explicit Relay(int socket) : socket_(socket) {}

  void run() {
    check(rfcntl(socket_, F_SETFL, O_NONBLOCK), "rfcntl");
    while (sending_ || receiving_) {
      const int wanted = (receiving_ ? POLLIN : 0) | (unsent_.empty() ? 0 : POLLOUT);
      std::array<pollfd, 2> entries{
          {{socket_, static_cast<short>(wanted), 0}, {STDIN_FILENO, POLLIN, 0}}};
      check(rpoll(entries.data(), sending_ && unsent_.empty() ? 2 : 1, -1), "rpoll");
      if (entries[1].revents != 0) read_input();
      if (!unsent_.empty()) send();
      if (receiving_) receive();
    }
  }

 private:
  void read_input() {
    const ssize_t count = check(read(STDIN_FILENO, outgoing_.data(), outgoing_.size()), "read");
    unsent_ = std::span(outgoing_).first(static_cast<std::size_t>(count));
    if (count > 0) return;
    check(rshutdown(socket_, SHUT_WR), "rshutdown");
    sending_ = false;
  }

  void send() {
    const ssize_t count = rsend(socket_, unsent_.data(), unsent_.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return;
    unsent_ = unsent_.subspan(static_cast<std::size_t>(check(count, "rsend")));
  }

  void receive() {
    const ssize_t count = rrecv(socket_, incoming_.data(), incoming_.size(), MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) return;
    receiving_ = check(count, "rrecv") > 0;
    std::fwrite(incoming_.data(), 1, static_cast<std::size_t>(count), stdout);
    check(std::fflush(stdout), "write");
  }

  int socket_;
  bool sending_ = true;
  bool receiving_ = true;
  std::vector<char> outgoing_ = std::vector<char>(kChunkBytes);
  std::vector<char> incoming_ = std::vector<char>(kChunkBytes);
  std::span<char> unsent_;
};

}  // namespace

int main(int argc, char** argv) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* address = nullptr;
  if ((argc != 4 && argc != 8) || getaddrinfo(argv[2], argv[3], &hints, &address) != 0) {
    std::fputs("usage: rsockets_cat listen|connect IP PORT [SNDBUF RCVBUF SQ RQ]\n", stderr);
    return 2;
  }
  const int socket = check(rsocket(address->ai_family, SOCK_STREAM, 0), "rsocket");
  if (argc == 8) set_sizes(socket, argv + 4);
  const int connection = establish(socket, std::string_view(argv[1]) == "listen", *address);
  freeaddrinfo(address);
  Relay(connection).run();
  check(rclose(connection), "rclose");
  return 0;
}
