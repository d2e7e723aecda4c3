// Other ways into the C library: fortified and 64-bit names, stdio, and a process's first call.
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <cstdio>
#include <cstdlib>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

// What _FORTIFY_SOURCE turns the plain calls into.
extern "C" {
ssize_t read_chk(int, void*, size_t, size_t) asm("__read_chk");
ssize_t recv_chk(int, void*, size_t, size_t, int) asm("__recv_chk");
ssize_t recvfrom_chk(int, void*, size_t, size_t, int, sockaddr*, socklen_t*) asm("__recvfrom_chk");
int poll_chk(pollfd*, nfds_t, int, size_t) asm("__poll_chk");
int ppoll_chk(pollfd*, nfds_t, const timespec*, const sigset_t*, size_t) asm("__ppoll_chk");
int dprintf_chk(int, int, const char*, ...) asm("__dprintf_chk");
}

namespace weir::differential {
namespace {

CASE(name, fortified_reads) {
  const auto [client, server] = connected();
  deliver(client, server, "abcdef");
  char bytes[7] = "";
  SEE(read_chk(server, bytes, 2, 6));
  SEE(recv_chk(server, bytes + 2, 2, 4, 0));
  SEE(recvfrom_chk(server, bytes + 4, 2, 2, 0, nullptr, nullptr));
  note("%s", bytes);
}

CASE(name, fortified_polls) {
  const auto [client, server] = connected();
  pollfd entry{server, POLLIN, 0};
  SEE(poll_chk(&entry, 1, 0, sizeof entry));
  say(client, "x");
  SEE(ppoll_chk(&entry, 1, nullptr, nullptr, sizeof entry));
  see_events("revents", static_cast<unsigned>(entry.revents));
}

CASE(name, fortified_read_still_checks) {
  see_exit(in_child([] {
    const auto [client, server] = connected();
    deliver(client, server, "abcdef");
    MUST(dup2(MUST(open("/dev/null", O_WRONLY)), STDERR_FILENO));
    char bytes[8];
    SEE(read_chk(server, bytes, sizeof bytes, 2));
  }));
}

CASE(name, large_file_forms) {
  const auto [client, server] = connected();
  const int copy = MUST(fcntl64(server, F_DUPFD, 0));
  SEE(fcntl64(copy, F_SETFL, O_NONBLOCK));
  see_recv(copy);
  off64_t offset = 3;
  SEE(sendfile64(copy, pattern_file(9), &offset, 9));
  SEE(receives_pattern(client, 6, 3));
  struct stat64 status {};
  SEE(fstat64(copy, &status));
  SEE(S_ISSOCK(status.st_mode));
}

CASE(stdio, reads_and_writes_a_connection) {
  const auto [client, server] = connected();
  FILE* out = fdopen(client, "w");
  FILE* in = fdopen(server, "r");
  SEE(fileno(out) == client);
  SEE(std::fprintf(out, "line %d\nrest", 1));
  SEE(std::fflush(out));
  char line[16] = "";
  SEE(std::fgets(line, sizeof line, in) != nullptr);
  note("%.6s", line);
  SEE(std::fclose(out));
  SEE(std::fread(line, 1, sizeof line, in));
  SEE(std::feof(in));
}

CASE(stdio, fclose_closes_the_connection) {
  const int lower = MUST(dup(STDERR_FILENO));  // Weir's log takes the lowest free number.
  const auto [client, server] = connected();
  MUST(close(lower));
  SEE(std::fclose(fdopen(client, "r+")));
  see_recv(server);
  SEE(send(client, "x", 1, 0));
}

CASE(stdio, dprintf) {
  const auto [client, server] = connected();
  SEE(dprintf(client, "%d ", 1));
  SEE(dprintf_chk(client, 1, "%d", 2));
  MUST(close(client));
  see_rest(server);
}

CASE(stdio, standard_streams_on_a_connection) {
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    const int fd = warm_client_of(listener.address);
    MUST(dup2(fd, STDIN_FILENO));
    MUST(dup2(fd, STDOUT_FILENO));
    std::printf("got %c", std::getchar());
    std::exit(0);  // Which flushes.
  });
  const int server = warm_accept_from(listener.fd);
  say(server, "x");
  see_rest(server);
  see_exit(child);
}

CASE(first_call, recv) { see_recv(STDOUT_FILENO); }

CASE(first_call, getsockopt) { SEE_OPTION(STDOUT_FILENO, SOL_SOCKET, SO_TYPE); }

CASE(first_call, getsockname) {
  Address address;
  SEE(getsockname(STDOUT_FILENO, address.raw(), &address.size));
}

CASE(first_call, select) {
  timeval now{};
  SEE(select(0, nullptr, nullptr, nullptr, &now));
}

CASE(first_call, epoll_wait) {
  epoll_event event{};
  SEE(epoll_wait(999, &event, 1, 0));
}

}  // namespace
}  // namespace weir::differential
