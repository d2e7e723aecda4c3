// A process that changes its user, or confines itself.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <cstddef>

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

// Runs `change` in a child whose connection has bytes unread, and records that it still serves.
// Any process that it leaves behind becomes this one's child.
void see_served_despite(void (*change)()) {
  MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
  const Listener listener = listening();
  const pid_t child = in_child([&] {
    const int fd = warm_client_of(listener.address);
    await_bytes(fd, 6);
    change();
    echo(fd);
  });
  const int server = warm_accept_from(listener.fd);
  say(server, "unread");
  see_recv(server, 6, MSG_WAITALL);
  {
    const Thread sender([&] { send_pattern(server, kLarge); });
    SEE(receives_pattern(server, kLarge));
  }
  see_echo(server);
  see_exit(child);
  SEE(waitpid(-1, nullptr, WNOHANG | __WALL));
}

// It may or may not get a bypass.
void see_new_connection_work() {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  const int server = MUST(accept_from(listener.fd));
  for (int i = 0; i < 300; ++i) {
    send_pattern(i % 2 == 0 ? client : server, 9);
    if (!receives_pattern(i % 2 == 0 ? server : client, 9)) give_up("a new connection");
  }
  MUST(close(client));
  see_recv(server);
}

CASE(confine, setuid_keeps_the_process_its_lock_and_its_alarm) {
  require_root();
  see_served_despite([] {
    const pid_t before = getpid();
    const int file = pattern_file(1);
    flock lock{F_WRLCK, SEEK_SET, 0, 0, 0};
    MUST(fcntl(file, F_SETLK, &lock));
    alarm(600);
    become_user(kNobody);
    SEE(getpid() == before);
    SEE(alarm(0) > 0);
    SEE(fcntl(file, F_OFD_GETLK, &lock));
    SEE(lock.l_type == F_WRLCK && lock.l_pid == before);
    see_new_connection_work();
  });
}

CASE(confine, seteuid_for_each_client_makes_no_process) {
  require_root();
  see_served_despite([] {
    const Listener listener = listening();
    for (int i = 0; i < 3; ++i) {
      const auto [client, server] = connected_to(listener);
      SEE(seteuid(kNobody));
      see_exchange(client, server);
      SEE(seteuid(0));
      SEE(waitpid(-1, nullptr, WNOHANG | __WALL));
    }
  });
}

CASE(confine, setfsuid_there_and_back) {
  require_root();
  see_served_despite([] {
    SEE(setfsuid(kNobody));
    see_new_connection_work();
    SEE(setfsuid(0));
    const auto [client, server] = connected();
    see_exchange(client, server);
  });
}

CASE(confine, chroot) {
  require_root();
  see_served_despite([] {
    SEE(chroot("/proc/self/fdinfo"));  // It has nothing that Weir could use.
    SEE(chdir("/"));
    see_new_connection_work();
  });
}

CASE(confine, unshare_of_the_network) {
  require_root();
  see_served_despite([] { SEE(unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS)); });
}

// The kernel allows it only to a process with one thread.
CASE(confine, unshare_of_the_user) {
  see_served_despite([] { SEE(unshare(CLONE_NEWUSER)); });
}

// As a sandbox does, it kills the process for calls that the program itself never makes.
void forbid_new_resources(bool by_prctl) {
  constexpr unsigned kForbidden[] = {SYS_socket, SYS_connect, SYS_accept4, SYS_memfd_create,
                                     SYS_openat, SYS_clone,   SYS_clone3};
  sock_filter filter[2 * std::size(kForbidden) + 2] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  sock_filter* next = filter + 1;
  for (const unsigned call : kForbidden) {
    *next++ = BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1);
    *next++ = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
  }
  *next = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const sock_fprog program{std::size(filter), filter};
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  if (by_prctl) {
    SEE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
  } else {
    SEE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
  }
}

CASE(confine, seccomp_by_prctl) {
  see_served_despite([] { forbid_new_resources(true); });
}

CASE(confine, seccomp_for_all_threads) {
  see_served_despite([] { forbid_new_resources(false); });
}

}  // namespace
}  // namespace weir::differential
