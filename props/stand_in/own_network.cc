// Before main(), moves the program to a network namespace whose only interface is loopback, with
// the stand-in's addresses. The kernel's TCP can then use them too, and no packet can leave.
#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>

#include "props/stand_in/device_address.h"

namespace weir::stand_in {
namespace {

void require(bool has_worked, const char* action) {
  if (has_worked) return;
  std::fprintf(stderr, "cannot %s for a test's own network: %s; allow user namespaces\n", action,
               std::strerror(errno));
  _exit(1);
}

void write_file(const char* path, const std::string& text) {
  const int file = open(path, O_WRONLY | O_CLOEXEC);
  require(write(file, text.data(), text.size()) == std::ssize(text), "keep the user's identity");
  close(file);
}

void enter_namespace() {
  if (unshare(CLONE_NEWNET) == 0) return;
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  require(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0, "make a namespace");
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", user + ' ' + user + " 1");
  write_file("/proc/self/gid_map", group + ' ' + group + " 1");
}

void add_ipv4() {
  const int control = socket(AF_INET, SOCK_DGRAM, 0);
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP;
  require(ioctl(control, SIOCSIFFLAGS, &request) == 0, "bring loopback up");

  // On loopback, the address's whole class C network is local.
  std::strcpy(request.ifr_name, "lo:1");
  sockaddr_in address{AF_INET, 0, {inet_addr(kIpv4)}, {}};
  std::memcpy(&request.ifr_addr, &address, sizeof address);
  require(ioctl(control, SIOCSIFADDR, &request) == 0, "add an IPv4 address");
  close(control);
}

// On a kernel without IPv6, only the tests that need it fail.
void add_ipv6() {
  const int control = socket(AF_INET6, SOCK_DGRAM, 0);
  if (control < 0) return;
  sockaddr_in6 address{AF_INET6, 0, 0, {}, 0};
  inet_pton(AF_INET6, kIpv6, &address.sin6_addr);
  const struct {  // The kernel's in6_ifreq, whose header clashes with libc's.
    in6_addr address;
    std::uint32_t prefix_bits;
    unsigned interface;
  } request{address.sin6_addr, 128, if_nametoindex("lo")};
  if (ioctl(control, SIOCSIFADDR, &request) == 0) {
    // A new address is tentative for a moment.
    for (int tries = 0; bind(control, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0;
         usleep(1000)) {
      require(++tries < 10'000, "use the IPv6 address");
    }
  }
  close(control);
}

// A process that has threads cannot enter a user namespace.
[[gnu::constructor]] void enter_own_network() {
  enter_namespace();
  add_ipv4();
  add_ipv6();
}

}  // namespace
}  // namespace weir::stand_in
