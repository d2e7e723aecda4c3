// What cases are set up with. Each wait is for a condition, so a slow machine changes no record.
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <initializer_list>

#include "props/differential/record.h"
#include "props/differential/warm_up.h"

namespace weir::differential {

// More than any buffer holds, so that sending it must wait for the reader.
inline constexpr std::size_t kLarge = std::size_t{3} << 20;

// A time-out that is meant to expire, in milliseconds.
inline constexpr int kBrief = 40;

struct Address {
  sockaddr* raw() { return reinterpret_cast<sockaddr*>(&ipv6); }
  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&ipv6); }
  int family() const { return ipv6.sin6_family; }
  int port() const { return ntohs(ipv6.sin6_port); }
  Address with_port(int port) const;
  bool operator==(const Address& other) const;

  union {
    sockaddr_in6 ipv6{};
    sockaddr_in ipv4;
  };
  socklen_t size = sizeof ipv6;
};

// This machine's addresses under test, with port 0.
bool use_addresses(const char* ipv4, const char* ipv6);
Address ipv4_host();
Address ipv6_host();
Address mapped_host();
Address loopback(unsigned last_byte);
Address wildcard(int family);
bool has_ipv6();

Address local_address(int fd);
Address peer_address(int fd);

int tcp_socket(int flags = 0, int family = AF_INET);
int bind_to(int fd, const Address& address);
int connect_to(int fd, const Address& address);
int accept_from(int listener);
int set_option(int fd, int level, int option, int value);
void set_nonblocking(int fd);
void set_timeout(int fd, int option, int milliseconds);

struct Listener {
  int fd;
  Address address;
};
Listener listening(int backlog = 16, const Address& address = ipv4_host());
int client_of(const Address& address);

// The two halves of a connection between processes, warmed up. Each needs the other.
int warm_client_of(const Address& address);
int warm_accept_from(int listener);

// An address that refuses connections, and that nobody else can take meanwhile.
Address closed_port();

// Both ends of a connection whose listener has been closed, warmed up.
struct Pair {
  int client;
  int server;
};
Pair connected();

// The same with small, fixed buffers, for cases that fill them.
Pair connected_narrowly();

// The same from a listener that stays, and with no thread's help.
Pair connected_to(const Listener& listener);

struct Pipe {
  Pipe();
  int out;
  int in;
};

// Sends all of a short text.
void say(int fd, const char* text);

// Sends a text and waits until `to` could read it. `to` must hold nothing else.
void deliver(int from, int to, const char* text);

// Records that an echoing peer answers, and then ends the stream.
void see_echo(int fd);

// Records that a word passes each way. A new connection is warmed up first.
void see_exchange(int one, int other);

// Closes with SO_LINGER 0.
void abort_connection(int fd);

// Waits until poll reports one of the events.
void await(int fd, short events);

// Waits until that many bytes, at most 256, could be read.
void await_bytes(int fd, std::size_t count);

// Sends the pattern until the connection takes no more, and returns how much it took.
std::size_t fill(int fd);

// The pattern is an endless stream in which a lost, repeated or misplaced byte shows.
const char* pattern(std::size_t offset = 0);  // Good for kLarge bytes.
void send_pattern(int fd, std::size_t size);
bool receives_pattern(int fd, std::size_t size, std::size_t offset = 0);

// An unnamed file that holds the start of the pattern.
int pattern_file(std::size_t size);

// Copies the socket's input to its output, to the end of the stream.
void echo(int fd);

}  // namespace weir::differential
