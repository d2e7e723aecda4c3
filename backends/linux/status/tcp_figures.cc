#include "backends/linux/status/tcp_figures.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace weir::status {
namespace {

void store_end(const Address& address, __be16& port, __be32* host) {
  port = htons(address.port());
  if (address.is_ipv6()) {
    std::memcpy(host, &reinterpret_cast<const sockaddr_in6*>(address.as_sockaddr())->sin6_addr, 16);
  } else {
    *host = reinterpret_cast<const sockaddr_in*>(address.as_sockaddr())->sin_addr.s_addr;
  }
}

void ask_kernel(int netlink, Line& line) {
  line.has_figures = false;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  request.body.sdiag_family = line.socket.local.is_ipv6() ? AF_INET6 : AF_INET;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.idiag_ext = 1 << (INET_DIAG_INFO - 1);
  inet_diag_sockid& id = request.body.id;
  store_end(line.socket.local, id.idiag_sport, id.idiag_src);
  store_end(line.socket.peer, id.idiag_dport, id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  struct {
    nlmsghdr header;
    inet_diag_msg body;
    char attributes[2048];
  } reply{};
  if (send(netlink, &request, sizeof request, 0) < 0) return;
  const ssize_t bytes = recv(netlink, &reply, sizeof reply, MSG_DONTWAIT);
  if (bytes < 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return;
  if (reply.body.id.idiag_dport != id.idiag_dport) return;  // It is gone; this is its listener.

  line.has_figures = true;
  line.unread_bytes = reply.body.idiag_rqueue;
  line.unsent_bytes = reply.body.idiag_wqueue;
  ssize_t left = bytes - static_cast<ssize_t>(NLMSG_LENGTH(sizeof reply.body));
  for (auto* attribute = reinterpret_cast<rtattr*>(reply.attributes); RTA_OK(attribute, left);
       attribute = RTA_NEXT(attribute, left)) {
    if (attribute->rta_type != INET_DIAG_INFO) continue;
    tcp_info info{};
    std::memcpy(&info, RTA_DATA(attribute), std::min(sizeof info, RTA_PAYLOAD(attribute)));
    line.bytes_sent = info.tcpi_bytes_sent - info.tcpi_bytes_retrans;
    line.bytes_received = info.tcpi_bytes_received;
  }
}

}  // namespace

void add_tcp_figures(std::span<Line> lines) {
  const int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  for (Line& line : lines) {
    if (line.socket.path == Path::kTcp && line.socket.state == State::kConnected) {
      ask_kernel(netlink, line);
    }
  }
  close(netlink);
}

}  // namespace weir::status
