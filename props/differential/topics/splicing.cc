// Bytes that bypass the program's memory: sendfile(2) and splice(2).
#include <sys/sendfile.h>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

CASE(sendfile, with_an_offset) {
  const auto [client, server] = connected();
  const int file = pattern_file(100);
  off_t offset = 10;
  SEE(sendfile(client, file, &offset, 20));
  SEE(offset);
  SEE(lseek(file, 0, SEEK_CUR));
  SEE(sendfile(client, file, &offset, 999));
  SEE(sendfile(client, file, &offset, 999));
  SEE(receives_pattern(server, 90, 10));
}

CASE(sendfile, from_the_position_and_in_order_with_send) {
  const auto [client, server] = connected();
  const int file = pattern_file(100);
  say(client, "<");
  SEE(sendfile(client, file, nullptr, 5));
  SEE(sendfile(client, file, nullptr, 0));
  say(client, ">");
  SEE(lseek(file, 0, SEEK_CUR));
  see_recv(server, 1, 0);
  SEE(receives_pattern(server, 5));
  see_recv(server, 1, 0);
}

CASE(sendfile, blocks_until_all_is_sent) {
  const Pair pair = connected_narrowly();
  bool intact = false;
  Thread reader([&] { intact = receives_pattern(pair.server, kLarge); });
  SEE(sendfile(pair.client, pattern_file(kLarge), nullptr, kLarge));
  reader.join();
  SEE(intact);
}

CASE(sendfile, partial_moves_the_position_by_what_went) {
  const auto [client, server] = connected_narrowly();
  const int file = pattern_file(kLarge);
  set_nonblocking(client);
  ssize_t total = 0;
  for (ssize_t sent = 0; sent != -1; sent = sendfile(client, file, nullptr, kLarge)) total += sent;
  see("sendfile at last", -1);
  SEE(lseek(file, 0, SEEK_CUR) == total);
  SEE(receives_pattern(server, static_cast<std::size_t>(total)));
}

CASE(sendfile, errors) {
  const auto [client, server] = connected();
  const int file = pattern_file(9);
  off_t negative = -1;
  SEE(sendfile(client, 999, nullptr, 1));
  SEE(sendfile(client, MUST(open("/dev/null", O_WRONLY)), nullptr, 1));
  SEE(sendfile(client, file, &negative, 1));
  SEE(sendfile(tcp_socket(), file, nullptr, 1));
  deliver(client, server, "x");
  SEE(sendfile(file, server, nullptr, 1));
  SEE(lseek(file, 0, SEEK_CUR));
  see_recv(server);
}

CASE(sendfile, from_a_socket_to_a_pipe) {
  const auto [client, server] = connected();
  const Pipe pipe;
  deliver(client, server, "abc");
  SEE(sendfile(pipe.in, server, nullptr, 9));
  MUST(close(pipe.in));
  see_rest(pipe.out);
}

CASE(splice, from_a_socket) {
  const auto [client, server] = connected();
  const Pipe pipe;
  deliver(client, server, "abcdef");
  SEE(splice(server, nullptr, pipe.in, nullptr, 4, 0));
  see_recv(server, 1);
  SEE(splice(server, nullptr, pipe.in, nullptr, 99, SPLICE_F_MOVE));
  MUST(close(client));
  SEE(splice(server, nullptr, pipe.in, nullptr, 99, 0));
  MUST(close(pipe.in));
  see_rest(pipe.out);
}

CASE(splice, to_a_socket) {
  const auto [client, server] = connected();
  const Pipe pipe;
  say(pipe.in, "abcdef");
  SEE(splice(pipe.out, nullptr, client, nullptr, 4, SPLICE_F_MORE));
  SEE(splice(pipe.out, nullptr, client, nullptr, 99, 0));
  SEE(splice(pipe.out, nullptr, client, nullptr, 99, SPLICE_F_NONBLOCK));
  MUST(close(pipe.in));
  SEE(splice(pipe.out, nullptr, client, nullptr, 99, 0));
  see_recv(server, 6, MSG_WAITALL);
}

CASE(splice, full_pipe_loses_nothing) {
  const auto [client, server] = connected();
  const Pipe pipe;
  set_nonblocking(server);
  SEE(splice(server, nullptr, pipe.in, nullptr, 9, SPLICE_F_NONBLOCK));
  send_pattern(pipe.in, static_cast<std::size_t>(MUST(fcntl(pipe.in, F_SETPIPE_SZ, 4096))));
  deliver(client, server, "kept");
  SEE(splice(server, nullptr, pipe.in, nullptr, 9, SPLICE_F_NONBLOCK));
  see_recv(server);
}

CASE(splice, full_socket_loses_nothing) {
  const int fd = connected_narrowly().client;
  const Pipe pipe;
  set_nonblocking(fd);
  fill(fd);
  send_pattern(pipe.in, 32768);
  SEE(splice(pipe.out, nullptr, fd, nullptr, 32768, SPLICE_F_NONBLOCK));
  MUST(close(pipe.in));
  SEE(receives_pattern(pipe.out, 32768));
}

CASE(splice, proxies_a_large_stream) {
  const Pair in = connected();
  const Pair out = connected();
  const Thread source([&] {
    send_pattern(in.client, kLarge);
    close(in.client);
  });
  const Thread proxy([&] {
    const Pipe pipe;
    while (ssize_t held = MUST(splice(in.server, nullptr, pipe.in, nullptr, 1 << 20, 0))) {
      while (held > 0) held -= MUST(splice(pipe.out, nullptr, out.client, nullptr, 1 << 20, 0));
    }
    close(out.client);
  });
  SEE(receives_pattern(out.server, kLarge));
  see_recv(out.server);
}

CASE(splice, errors) {
  const auto [client, server] = connected();
  const Pipe pipe;
  off64_t offset = 0;
  deliver(client, server, "kept");
  SEE(splice(server, nullptr, client, nullptr, 1, 0));
  SEE(splice(server, nullptr, pattern_file(1), nullptr, 1, 0));
  SEE(splice(server, &offset, pipe.in, nullptr, 1, 0));
  SEE(splice(server, nullptr, pipe.in, &offset, 1, 0));
  SEE(splice(server, nullptr, pipe.out, nullptr, 1, 0));
  SEE(splice(server, nullptr, 999, nullptr, 1, 0));
  SEE(splice(server, nullptr, pipe.in, nullptr, 0, 0));
  see_recv(server);
}

}  // namespace
}  // namespace weir::differential
