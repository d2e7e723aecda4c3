#include "backends/linux/tcp_diag.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace weir::os {
namespace {

constexpr Error kCannotAsk{
    std::errc::operation_not_supported,
    "the kernel does not list TCP sockets; load tcp_diag, and allow netlink"};

struct Request {
  nlmsghdr header;
  inet_diag_req_v2 body;
};

struct Reply {
  nlmsghdr header;
  inet_diag_msg body;
  char attributes[2048];
};

void store_end(const Address& address, __be16& port, __be32* host) {
  port = htons(address.port());
  if (address.is_ipv6()) {
    std::memcpy(host, &reinterpret_cast<const sockaddr_in6*>(address.as_sockaddr())->sin6_addr, 16);
  } else {
    *host = reinterpret_cast<const sockaddr_in*>(address.as_sockaddr())->sin_addr.s_addr;
  }
}

Request request_for(const Address& local, const Address& peer) {
  Request request{};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  request.body.sdiag_family = local.is_ipv6() ? AF_INET6 : AF_INET;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.idiag_ext = 1 << (INET_DIAG_INFO - 1);
  inet_diag_sockid& id = request.body.id;
  store_end(local, id.idiag_sport, id.idiag_src);
  store_end(peer, id.idiag_dport, id.idiag_dst);
  if (local.is_ipv6()) {
    id.idiag_if = reinterpret_cast<const sockaddr_in6*>(local.as_sockaddr())->sin6_scope_id;
  }
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  return request;
}

tcp_info info_in(Reply& reply, ssize_t bytes) {
  tcp_info info{};
  ssize_t left = bytes - static_cast<ssize_t>(NLMSG_LENGTH(sizeof reply.body));
  for (auto* attribute = reinterpret_cast<rtattr*>(reply.attributes); RTA_OK(attribute, left);
       attribute = RTA_NEXT(attribute, left)) {
    if (attribute->rta_type != INET_DIAG_INFO) continue;
    std::memcpy(&info, RTA_DATA(attribute), std::min(sizeof info, RTA_PAYLOAD(attribute)));
  }
  return info;
}

}  // namespace

Result<std::optional<TcpSocket>> find_tcp_socket(const Address& local, const Address& peer) {
  const int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (netlink < 0) return kCannotAsk;
  const Request request = request_for(local, peer);
  Reply reply{};
  // Only a process with CAP_NET_ADMIN could send this socket a false answer.
  const ssize_t bytes = send(netlink, &request, sizeof request, 0) < 0
                            ? -1
                            : recv(netlink, &reply, sizeof reply, MSG_DONTWAIT);
  close(netlink);
  if (bytes < 0) return kCannotAsk;

  // In place of a connection that it does not have, the kernel tells of a listener on its port.
  const inet_diag_msg& found = reply.body;
  if (reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      found.id.idiag_dport != request.body.id.idiag_dport) {
    return std::optional<TcpSocket>();
  }
  const tcp_info info = info_in(reply, bytes);
  return std::optional(TcpSocket{
      found.idiag_uid, found.idiag_inode, found.idiag_state, found.idiag_rqueue, found.idiag_wqueue,
      info.tcpi_bytes_sent - info.tcpi_bytes_retrans, info.tcpi_bytes_received});
}

}  // namespace weir::os
