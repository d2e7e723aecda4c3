// Bytes on an open connection: send(2), recv(2), readv(2) and their relatives.
#include <sys/uio.h>
#include <climits>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

iovec piece(const char* text) { return {const_cast<char*>(text), std::strlen(text)}; }

msghdr message_of(iovec* pieces, std::size_t count) {
  msghdr message{};
  message.msg_iov = pieces;
  message.msg_iovlen = count;
  return message;
}

CASE(stream, both_ways) {
  const auto [client, server] = connected();
  see_exchange(client, server);
  see_exchange(server, client);
}

CASE(stream, has_no_message_boundaries) {
  const auto [client, server] = connected();
  for (const char* text : {"one ", "two ", "three"}) say(client, text);
  await_bytes(server, 13);
  see_recv(server, 2);
  see_recv(server);
}

CASE(stream, one_blocking_send_takes_everything) {
  const Pair pair = connected_narrowly();
  bool intact = false;
  Thread reader([&] { intact = receives_pattern(pair.server, kLarge); });
  SEE(send(pair.client, pattern(), kLarge, 0));
  reader.join();
  SEE(intact);
}

CASE(stream, burst_of_small_sends_arrives_while_the_sender_idles) {
  const auto [client, server] = connected();
  for (std::size_t i = 0; i < 2000; ++i) MUST(send(client, pattern(3 * i), 3, 0));
  SEE(receives_pattern(server, 6000));
}

CASE(stream, empty_transfers) {
  const auto [client, server] = connected();
  char byte = 0;
  SEE(send(client, &byte, 0, 0));
  SEE(write(client, nullptr, 0));
  SEE(writev(client, nullptr, 0));
  SEE(read(server, &byte, 0));
  SEE(readv(server, nullptr, 0));
  SEE(recv(server, &byte, 0, MSG_DONTWAIT));
  deliver(client, server, "x");
  SEE(recv(server, &byte, 0, 0));
  see_recv(server);
}

CASE(stream, nothing_to_read) {
  const auto [client, server] = connected();
  char byte = 0;
  see_recv(server, 1, MSG_DONTWAIT);
  see_recv(server, 1, MSG_DONTWAIT | MSG_PEEK);
  see_recv(server, 1, MSG_DONTWAIT | MSG_WAITALL);
  SEE(fcntl(server, F_GETFL) & O_NONBLOCK);
  set_nonblocking(server);
  SEE(read(server, &byte, 1));
}

CASE(stream, full_connection_refuses_then_recovers) {
  const auto [client, server] = connected_narrowly();
  const std::size_t taken = fill(client);
  SEE(send(client, pattern(taken), 65536, MSG_DONTWAIT));
  see_readiness(client);
  SEE(receives_pattern(server, taken));
  await(client, POLLOUT);
  see_exchange(client, server);
}

CASE(stream, nonblocking_send_is_partial) {
  const auto [client, server] = connected_narrowly();
  set_nonblocking(client);
  const auto sent = static_cast<std::size_t>(MUST(write(client, pattern(), kLarge)));
  SEE(sent > 0 && sent < kLarge);
  SEE(receives_pattern(server, sent));
  see_recv(server, 1, MSG_DONTWAIT);
}

CASE(stream, both_ends_fill_before_either_reads) {
  const auto [client, server] = connected_narrowly();
  const std::size_t from_client = fill(client);
  const std::size_t from_server = fill(server);
  SEE(receives_pattern(server, from_client));
  SEE(receives_pattern(client, from_server));
}

// As a program does that writes its whole request to an echoing server before it reads.
CASE(stream, two_megabytes_are_taken_before_any_is_read) {
  constexpr std::size_t kSize = 2'000'000;
  const Pair pair = connected();
  const Thread server([&] { echo(pair.server); });
  send_pattern(pair.client, kSize);
  SEE(receives_pattern(pair.client, kSize));
  MUST(shutdown(pair.client, SHUT_WR));
}

CASE(stream, peek_leaves_the_bytes) {
  const auto [client, server] = connected();
  deliver(client, server, "abcdef");
  see_recv(server, 3, MSG_PEEK);
  see_recv(server, 99, MSG_PEEK);
  see_recv(server, 2);
  see_recv(server, 99, MSG_PEEK);
  see_readiness(server);
  see_recv(server);
}

CASE(stream, peek_waits) {
  const Pair pair = connected();
  const auto sender = once_blocked([&] { say(pair.client, "x"); });
  see_recv(pair.server, 9, MSG_PEEK);
  see_recv(pair.server);
}

CASE(stream, wait_all_joins_pieces) {
  const Pair pair = connected();
  deliver(pair.client, pair.server, "abc");
  const auto sender = once_blocked([&] { say(pair.client, "defgh"); });
  see_recv(pair.server, 6, MSG_WAITALL);
  see_recv(pair.server, 2, MSG_WAITALL);
}

CASE(stream, wait_all_with_peek) {
  const Pair pair = connected();
  deliver(pair.client, pair.server, "abc");
  const auto sender = once_blocked([&] { say(pair.client, "def"); });
  see_recv(pair.server, 6, MSG_WAITALL | MSG_PEEK);
  see_recv(pair.server);
}

CASE(stream, wait_all_beyond_the_buffer) {
  const Pair pair = connected_narrowly();
  static char bytes[kLarge];
  const Thread sender([&] { send_pattern(pair.client, kLarge); });
  SEE(recv(pair.server, bytes, kLarge, MSG_WAITALL));
  SEE(std::memcmp(bytes, pattern(), kLarge) == 0);
}

CASE(stream, wait_all_without_blocking_takes_what_there_is) {
  const auto [client, server] = connected();
  deliver(client, server, "abc");
  see_recv(server, 9, MSG_WAITALL | MSG_DONTWAIT);
}

CASE(stream, trunc_discards) {
  const auto [client, server] = connected();
  deliver(client, server, "abcdef");
  char bytes[] = "....";
  SEE(recv(server, bytes, 2, MSG_TRUNC));
  note("buffer: %s", bytes);
  SEE(recv(server, nullptr, 1, MSG_TRUNC));
  SEE(recv(server, nullptr, 99, MSG_TRUNC | MSG_PEEK));
  see_recv(server);
}

CASE(stream, harmless_flags) {
  const auto [client, server] = connected();
  SEE(send(client, "a", 1, MSG_MORE));
  SEE(send(client, "b", 1, MSG_EOR | MSG_DONTROUTE));
  SEE(send(client, "c", 1, MSG_NOSIGNAL | MSG_CONFIRM));
  see_recv(server, 3, MSG_WAITALL | MSG_NOSIGNAL | MSG_CMSG_CLOEXEC);
}

CASE(stream, error_queue_and_urgent_data_are_empty) {
  const auto [client, server] = connected();
  deliver(client, server, "abc");
  see_recv(server, 9, MSG_ERRQUEUE);
  see_recv(server, 9, MSG_OOB);
  SEE(sockatmark(server));
  see_recv(server);
}

CASE(stream, addresses_are_ignored) {
  const auto [client, server] = connected();
  Address other = ipv4_host().with_port(9);
  SEE(sendto(client, "x", 1, 0, other.raw(), other.size));
  char byte = 0;
  SEE(recvfrom(server, &byte, 1, 0, other.raw(), &other.size));
  SEE(other.size);
}

CASE(stream, vectors_with_empty_pieces) {
  const auto [client, server] = connected();
  const iovec out[] = {piece(""), piece("abc"), {nullptr, 0}, piece("defg")};
  SEE(writev(client, out, 4));
  await_bytes(server, 7);
  char first[3] = "";
  char second[9] = "";
  const iovec in[] = {{first, 2}, {nullptr, 0}, {second, 8}};
  SEE(readv(server, in, 3));
  note("%s|%s", first, second);
}

CASE(stream, vector_limits) {
  const auto [client, server] = connected();
  static iovec pieces[IOV_MAX + 1];
  for (std::size_t i = 0; i <= IOV_MAX; ++i) pieces[i] = {const_cast<char*>(pattern(i)), 1};
  msghdr too_many = message_of(pieces, IOV_MAX + 1);
  const volatile int negative = -1;  // Hidden from the compiler, which would refuse it.
  SEE(writev(client, pieces, IOV_MAX + 1));
  SEE(readv(server, pieces, IOV_MAX + 1));
  SEE(writev(client, pieces, negative));
  SEE(sendmsg(client, &too_many, 0));
  SEE(recvmsg(server, &too_many, 0));
  SEE(writev(client, pieces, IOV_MAX));
  SEE(receives_pattern(server, IOV_MAX));
  pieces[0].iov_len = ~std::size_t{0};
  SEE(writev(client, pieces, 1));
}

CASE(stream, large_vector_resumes_within_a_piece) {
  const Pair pair = connected_narrowly();
  constexpr std::size_t kPiece = 300007;
  iovec pieces[4];
  for (std::size_t i = 0; i < 4; ++i) pieces[i] = {const_cast<char*>(pattern(i * kPiece)), kPiece};
  bool intact = false;
  Thread reader([&] { intact = receives_pattern(pair.server, 4 * kPiece); });
  SEE(writev(pair.client, pieces, 4));
  reader.join();
  SEE(intact);
}

CASE(stream, null_buffers) {
  const auto [client, server] = connected();
  void* nowhere = nullptr;
  SEE(send(client, nowhere, 1, 0));
  SEE(sendmsg(client, static_cast<msghdr*>(nowhere), 0));
  deliver(client, server, "kept");
  SEE(recv(server, nowhere, 4, 0));
  SEE(recvmsg(server, static_cast<msghdr*>(nowhere), 0));
  see_recv(server);
}

CASE(stream, message_header_comes_back_cleared) {
  const auto [client, server] = connected();
  iovec out[] = {piece("ab"), piece("cdef")};
  const msghdr sent = message_of(out, 2);
  SEE(sendmsg(client, &sent, 0));
  await_bytes(server, 6);

  char bytes[5] = "";
  char control[64];
  Address from;
  iovec in[] = {{bytes, 1}, {bytes + 1, 3}};
  msghdr message{from.raw(), from.size, in, 2, control, sizeof control, -1};
  SEE(recvmsg(server, &message, MSG_PEEK));
  SEE(recvmsg(server, &message, 0));
  note("%s, name %u, control %zu, flags %d", bytes, message.msg_namelen, message.msg_controllen,
       message.msg_flags);
  see_recv(server);
}

CASE(stream, many_messages_in_one_call) {
  const auto [client, server] = connected();
  iovec out[] = {piece("abc"), piece("defgh")};
  mmsghdr sent[] = {{message_of(out, 1), 0}, {message_of(out + 1, 1), 0}};
  SEE(sendmmsg(client, sent, 2, 0));
  note("lengths: %u %u", sent[0].msg_len, sent[1].msg_len);
  await_bytes(server, 8);

  char bytes[16] = "";
  iovec in[] = {{bytes, 5}, {bytes + 5, 5}, {bytes + 10, 5}};
  mmsghdr got[] = {{message_of(in, 1), 0}, {message_of(in + 1, 1), 0}, {message_of(in + 2, 1), 0}};
  SEE(recvmmsg(server, got, 3, MSG_WAITFORONE, nullptr));
  note("%s, lengths: %u %u", bytes, got[0].msg_len, got[1].msg_len);
  SEE(recvmmsg(server, got, 3, MSG_DONTWAIT, nullptr));
}

CASE(stream, has_no_position) {
  const auto [client, server] = connected();
  char byte = 'x';
  const iovec one{&byte, 1};
  SEE(lseek(client, 0, SEEK_CUR));
  SEE(pwrite(client, &byte, 1, 0));
  SEE(pread(server, &byte, 1, 0));
  SEE(pwritev2(client, &one, 1, 0, 0));
  SEE(preadv2(server, &one, 1, -1, RWF_NOWAIT));
  SEE(pwritev2(client, &one, 1, -1, 0));
  SEE(preadv2(server, &one, 1, -1, 0));
}

CASE(stream, success_leaves_errno_alone) {
  const Listener listener = listening();
  char byte = 0;
  errno = EDOM;
  const int client = client_of(listener.address);
  const int server = accept_from(listener.fd);
  say(client, "x");
  await(server, POLLIN);
  MUST(read(server, &byte, 1));
  MUST(close(server));
  SEE(errno == EDOM);
}

CASE(stream, urgent_byte_keeps_its_place) {
  const auto [client, server] = connected();
  say(client, "before");
  SEE(send(client, "!", 1, MSG_OOB));
  say(client, "after");
  await(server, POLLPRI);
  SEE(sockatmark(server));
  see_recv(server, 1, MSG_OOB);
  see_recv(server, 6, MSG_WAITALL);
  SEE(sockatmark(server));
  see_recv(server, 5, MSG_WAITALL);
}

CASE(stream, long_dialogue_of_mixed_sizes_and_calls) {
  const auto [client, server] = connected();
  for (const int fd : {client, server}) MUST(set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1));
  std::size_t done[2] = {};
  bool intact = true;
  for (std::size_t i = 0; i < 600 && intact; ++i) {
    const std::size_t way = i % 3 % 2;
    const int from = way == 0 ? client : server;
    const int to = way == 0 ? server : client;
    const std::size_t size = 1 + i * i % (i % 5 == 0 ? 9000 : 90);
    for (std::size_t part = 0; part < 3; ++part) {
      MUST(send(from, pattern(done[way] + part * size), size, 0));
    }
    if (i % 2 == 0) await(to, POLLIN);
    static char peeked[27000];
    if (i % 7 == 0) {
      MUST(recv(to, peeked, 3 * size, MSG_PEEK | MSG_WAITALL));
      intact = std::memcmp(peeked, pattern(done[way]), 3 * size) == 0;
    }
    intact = intact && receives_pattern(to, 3 * size, done[way]);
    done[way] += 3 * size;
  }
  SEE(intact);
}

}  // namespace
}  // namespace weir::differential
