#include "props/differential/sockets.h"

#include <sys/mman.h>

#include "props/differential/tasks.h"
#include "props/pattern/pattern.h"

namespace weir::differential {
namespace {

constexpr std::size_t kChunk = 32768;

Address the_ipv4_host;
Address the_ipv6_host;

std::size_t at_most(std::size_t size, std::size_t limit) { return size < limit ? size : limit; }

Pair connect_pair(int buffer_size) {
  const int listener = tcp_socket();
  const int client = tcp_socket();
  if (buffer_size != 0) {
    for (const int fd : {listener, client}) {
      MUST(set_option(fd, SOL_SOCKET, SO_SNDBUF, buffer_size));
      MUST(set_option(fd, SOL_SOCKET, SO_RCVBUF, buffer_size));
    }
  }
  MUST(bind_to(listener, ipv4_host()));
  MUST(listen(listener, 1));
  // Accepting meanwhile keeps a library that cannot connect before accept from failing every case.
  const Address address = local_address(listener);
  int server = -1;
  Thread acceptor([&] { server = MUST(accept_from(listener)); });
  MUST(connect_to(client, address));
  acceptor.join();
  MUST(close(listener));
  warm_up(client, server);
  return {client, server};
}

}  // namespace

Address Address::with_port(int port) const {
  Address result = *this;
  result.ipv6.sin6_port = htons(static_cast<in_port_t>(port));
  return result;
}

bool Address::operator==(const Address& other) const {
  return size == other.size && std::memcmp(raw(), other.raw(), size) == 0;
}

bool use_addresses(const char* ipv4, const char* ipv6) {
  the_ipv4_host = wildcard(AF_INET);
  the_ipv6_host = wildcard(AF_INET6);
  return inet_pton(AF_INET, ipv4, &the_ipv4_host.ipv4.sin_addr) == 1 &&
         inet_pton(AF_INET6, ipv6, &the_ipv6_host.ipv6.sin6_addr) == 1;
}

Address ipv4_host() { return the_ipv4_host; }
Address ipv6_host() { return the_ipv6_host; }

Address mapped_host() {
  Address address = wildcard(AF_INET6);
  address.ipv6.sin6_addr.s6_addr32[2] = htonl(0xffff);
  address.ipv6.sin6_addr.s6_addr32[3] = the_ipv4_host.ipv4.sin_addr.s_addr;
  return address;
}

Address loopback(unsigned last_byte) {
  Address address = wildcard(AF_INET);
  address.ipv4.sin_addr.s_addr = htonl(0x7f000000 | last_byte);
  return address;
}

Address wildcard(int family) {
  Address address;
  address.ipv6.sin6_family = static_cast<sa_family_t>(family);
  if (family == AF_INET) address.size = sizeof address.ipv4;
  return address;
}

bool has_ipv6() {
  const int probe = socket(AF_INET6, SOCK_DGRAM, 0);
  const bool has = bind_to(probe, ipv6_host()) == 0;
  close(probe);
  if (!has) note("skipped: this machine lacks the IPv6 address");
  return has;
}

Address local_address(int fd) {
  Address address;
  MUST(getsockname(fd, address.raw(), &address.size));
  return address;
}

Address peer_address(int fd) {
  Address address;
  MUST(getpeername(fd, address.raw(), &address.size));
  return address;
}

int tcp_socket(int flags, int family) { return MUST(socket(family, SOCK_STREAM | flags, 0)); }
int bind_to(int fd, const Address& address) { return bind(fd, address.raw(), address.size); }
int connect_to(int fd, const Address& address) { return connect(fd, address.raw(), address.size); }
int accept_from(int listener) { return accept(listener, nullptr, nullptr); }

int set_option(int fd, int level, int option, int value) {
  return setsockopt(fd, level, option, &value, sizeof value);
}

void set_nonblocking(int fd) { MUST(fcntl(fd, F_SETFL, MUST(fcntl(fd, F_GETFL)) | O_NONBLOCK)); }

void set_timeout(int fd, int option, int milliseconds) {
  const timeval time{milliseconds / 1000, milliseconds % 1000 * 1000L};
  MUST(setsockopt(fd, SOL_SOCKET, option, &time, sizeof time));
}

Listener listening(int backlog, const Address& address) {
  const int fd = tcp_socket(0, address.family());
  MUST(bind_to(fd, address));
  MUST(listen(fd, backlog));
  return {fd, local_address(fd)};
}

int client_of(const Address& address) {
  const int fd = tcp_socket(0, address.family());
  MUST(connect_to(fd, address));
  return fd;
}

int warm_client_of(const Address& address) { return warm_client(client_of(address)); }
int warm_accept_from(int listener) { return warm_server(MUST(accept_from(listener))); }

Address closed_port() {
  const int holder = tcp_socket();
  MUST(bind_to(holder, ipv4_host()));
  return local_address(holder);
}

Pair connected() { return connect_pair(0); }
Pair connected_narrowly() { return connect_pair(128 << 10); }

Pair connected_to(const Listener& listener) {
  const Pair pair{client_of(listener.address), MUST(accept_from(listener.fd))};
  warm_up(pair.client, pair.server);
  return pair;
}

Pipe::Pipe() {
  int ends[2];
  MUST(pipe(ends));
  out = ends[0];
  in = ends[1];
}

void say(int fd, const char* text) {
  const auto size = static_cast<ssize_t>(std::strlen(text));
  if (MUST(write(fd, text, std::strlen(text))) != size) give_up("a short text went in part");
}

void deliver(int from, int to, const char* text) {
  say(from, text);
  await_bytes(to, std::strlen(text));
}

void see_echo(int fd) {
  say(fd, "echo");
  see_recv(fd, 4, MSG_WAITALL);
  MUST(shutdown(fd, SHUT_WR));
  see_rest(fd);
}

void see_exchange(int one, int other) {
  warm_up_if_new(one, other);
  say(one, "ping");
  await(other, POLLIN);
  see_recv(other, 4, MSG_WAITALL);
  say(other, "pong");
  await(one, POLLIN);
  see_recv(one, 4, MSG_WAITALL);
}

void abort_connection(int fd) {
  const linger at_once{1, 0};
  MUST(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
  MUST(close(fd));
}

void await(int fd, short events) {
  await_that([&] {
    pollfd entry{fd, events, 0};
    MUST(poll(&entry, 1, -1));
    return (entry.revents & events) != 0;
  });
}

void await_bytes(int fd, std::size_t count) {
  await(fd, POLLIN);
  await_that([&] {
    char bytes[256];
    return MUST(recv(fd, bytes, count, MSG_PEEK | MSG_DONTWAIT)) == static_cast<ssize_t>(count);
  });
}

std::size_t fill(int fd) {
  // Room reappears while bytes move on to the peer's buffer, so only a lasting lack of it counts.
  constexpr int kLasting = 250;
  std::size_t total = 0;
  for (bool rested = false;;) {
    const ssize_t sent = send(fd, pattern(total), kChunk, MSG_DONTWAIT);
    if (sent > 0) {
      total += static_cast<std::size_t>(sent);
      rested = false;
      continue;
    }
    if (errno != EAGAIN) give_up("filling the connection");
    if (rested) return total;
    pollfd entry{fd, POLLOUT, 0};
    rested = MUST(poll(&entry, 1, kLasting)) == 0;
  }
}

const char* pattern(std::size_t offset) {
  static const props::Pattern& bytes = *new props::Pattern(kLarge);
  return reinterpret_cast<const char*>(bytes.at(offset, kLarge).data());
}

void send_pattern(int fd, std::size_t size) {
  for (std::size_t sent = 0; sent < size;) {
    sent += static_cast<std::size_t>(MUST(write(fd, pattern(sent), at_most(size - sent, kChunk))));
  }
}

bool receives_pattern(int fd, std::size_t size, std::size_t offset) {
  char bytes[kChunk];
  for (std::size_t done = 0; done < size;) {
    const auto got = static_cast<std::size_t>(MUST(read(fd, bytes, at_most(size - done, kChunk))));
    if (got == 0 || std::memcmp(bytes, pattern(offset + done), got) != 0) return false;
    done += got;
  }
  return true;
}

int pattern_file(std::size_t size) {
  const int file = MUST(memfd_create("pattern", 0));
  send_pattern(file, size);
  MUST(lseek(file, 0, SEEK_SET));
  return file;
}

void echo(int fd) {
  char bytes[kChunk];
  while (const ssize_t got = MUST(read(fd, bytes, sizeof bytes))) {
    for (ssize_t sent = 0; sent < got;) {
      sent += MUST(write(fd, bytes + sent, static_cast<std::size_t>(got - sent)));
    }
  }
}

}  // namespace weir::differential
