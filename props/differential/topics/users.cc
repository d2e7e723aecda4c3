// Other users of the host, who may take any name that is free.
#include <dlfcn.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <cstddef>
#include <cstdio>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

// Abstract names belong to a network namespace, so in a new one a case meets only its own.
void enter_own_network() {
  restart_with("WEIR_TRANSPORTS", "shm");
  require_root();
  if (unshare(CLONE_NEWNET) == -1) skip("it needs a network namespace");
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP;
  MUST(ioctl(MUST(socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFFLAGS, &request));
}

// Where the connecting end of a TCP connection listens for its bypass.
struct BypassName {
  explicit BypassName(int client) {
    struct stat status {};
    MUST(fstat(client, &status));
    const int length = std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                                     "weir/bypass/%lu", status.st_ino);
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  }
  const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{AF_UNIX, {}};
  socklen_t size;
};

constexpr int kBypassSocketType = SOCK_SEQPACKET;

// Nothing can be sent without a byte, not even a descriptor.
bool gets_a_byte(int fd) {
  char byte = 0;
  return recv(fd, &byte, 1, 0) > 0;
}

void see_large_echo(int client, int server) {
  const Thread peer([&] { echo(server); });
  const Thread sender([&] {
    send_pattern(client, kLarge);
    shutdown(client, SHUT_WR);
  });
  SEE(receives_pattern(client, kLarge));
}

// Keeps a connection busy until the pipe has news. On TCP nobody has any.
void keep_busy_until(const Pipe& news, int from, int to) {
  for (pollfd entry{news.out, POLLIN, 0}; run_has_bypasses() && MUST(poll(&entry, 1, 1)) == 0;) {
    send_pattern(from, 5000);
    if (!receives_pattern(to, 5000)) give_up("the stream");
  }
}

CASE(user, who_binds_the_name_of_a_bypass_first_gets_nothing) {
  enter_own_network();
  const Listener listener = listening(1, loopback(1));
  const int client = client_of(listener.address);
  const int server = MUST(accept_from(listener.fd));
  const BypassName name(client);
  const Gate has_bound;
  const Pipe was_dialled;
  const pid_t stranger = in_child([&] {
    for (const int fd : {client, server}) MUST(close(fd));
    become_user(kNobody);
    const int own = MUST(socket(AF_UNIX, kBypassSocketType, 0));
    MUST(bind(own, name.raw(), name.size));
    MUST(listen(own, 8));
    has_bound.open();
    while (!gets_a_byte(MUST(accept_from(own)))) say(was_dialled.in, "x");
    say(was_dialled.in, "x");
  });
  has_bound.pass();
  keep_busy_until(was_dialled, client, server);
  see_large_echo(client, server);
  MUST(kill(stranger, SIGKILL));  // It would have left by itself with a byte.
  see_exit(stranger);
}

// The server's end is untouched at first, so the stranger is the first to dial.
CASE(user, who_dials_the_name_of_a_bypass_gets_nothing) {
  enter_own_network();
  const Listener listener = listening(1, loopback(1));
  const int client = client_of(listener.address);
  const int server = MUST(accept_from(listener.fd));
  const BypassName name(client);
  const Gate has_closed;
  const pid_t stranger = in_child([&] {
    for (const int fd : {client, server}) MUST(close(fd));
    become_user(kNobody);
    has_closed.open();
    for (int i = 0; i < 3 && run_has_bypasses(); ++i) {
      const int own = MUST(socket(AF_UNIX, kBypassSocketType, 0));
      await_that([&] { return connect(own, name.raw(), name.size) == 0; });
      if (gets_a_byte(own)) _exit(1);
    }
  });
  has_closed.pass();
  say(client, "secret");
  see_exit(stranger);
  see_recv(server, 6, MSG_WAITALL);
  warm_up(client, server);
  see_large_echo(client, server);
}

CASE(user, at_each_end_may_differ) {
  require_root();
  const Pipe news;
  const pid_t server = in_child([&] {
    become_user(kNobody);
    const Listener listener = listening();
    MUST(write(news.in, &listener.address, sizeof listener.address));
    echo(warm_accept_from(listener.fd));
  });
  see_exit(in_child([&] {
    become_user(kSomebody);
    Address address;
    MUST(read(news.out, &address, sizeof address));
    see_echo(warm_client_of(address));
  }));
  see_exit(server);
}

// RDMA's ports are apart from TCP's, so anybody can listen on one with the same number. The
// preload has brought librdmacm along.
#define FROM_LIBRDMACM(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

void hold_rdma_port_as_a_stranger(int held) {
  if (path_of_the_run() != "rdma") return;
  Address address = local_address(held);
  const Gate has_bound;
  in_child([&] {
    MUST(close(held));
    become_user(kNobody);
    MUST(prctl(PR_SET_PDEATHSIG, SIGKILL));
    rdma_cm_id* id = nullptr;
    MUST(FROM_LIBRDMACM(rdma_create_id)(nullptr, &id, nullptr, RDMA_PS_TCP));
    MUST(FROM_LIBRDMACM(rdma_bind_addr)(id, address.raw()));
    MUST(FROM_LIBRDMACM(rdma_listen)(id, 8));
    has_bound.open();
    pause();
  });
  has_bound.pass();
}

CASE(user, on_the_rdma_port_of_a_service_gets_no_client) {
  require_root();
  const Listener listener = listening();
  hold_rdma_port_as_a_stranger(listener.fd);
  const auto [client, server] = connected_to(listener);
  see_large_echo(client, server);
}

CASE(user, on_the_rdma_port_of_a_client_breaks_nothing) {
  require_root();
  const int client = tcp_socket();
  MUST(bind_to(client, ipv4_host()));
  hold_rdma_port_as_a_stranger(client);
  const Listener listener = listening();
  MUST(connect_to(client, listener.address));
  see_large_echo(client, MUST(accept_from(listener.fd)));
}

}  // namespace
}  // namespace weir::differential
