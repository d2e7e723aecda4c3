// Names of sockets: bind(2), getsockname(2), ip(7) and ipv6(7).

#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

namespace weir::differential {
namespace {

int reusing(int option) {
  const int fd = tcp_socket();
  MUST(set_option(fd, SOL_SOCKET, option, 1));
  return fd;
}

// Records an address without its port, which varies.
void see_host(const char* what, const Address& address) {
  char text[INET6_ADDRSTRLEN] = "";
  const void* host = &address.ipv6.sin6_addr;
  if (address.family() == AF_INET) host = &address.ipv4.sin_addr;
  inet_ntop(address.family(), host, text, sizeof text);
  note("%s: %s in %u bytes", what, text, address.size);
}

void see_names(const Address& bound, const Address& target) {
  const Listener listener = listening(1, bound);
  const int client = client_of(target.with_port(listener.address.port()));
  Address accepted;
  const int server = MUST(accept(listener.fd, accepted.raw(), &accepted.size));
  see_host("listener", local_address(listener.fd));
  see_host("client", local_address(client));
  see_host("client's peer", peer_address(client));
  see_host("server", local_address(server));
  see_host("server's peer", peer_address(server));
  SEE(accepted == peer_address(server));
  SEE(accepted.port() == local_address(client).port());
  SEE(local_address(server).port() == listener.address.port());
  SEE(peer_address(client).port() == listener.address.port());
  SEE_OPTION(server, SOL_SOCKET, SO_DOMAIN);
  see_exchange(client, server);
}

CASE(address, ipv4) { see_names(ipv4_host(), ipv4_host()); }

CASE(address, ipv4_wildcard) { see_names(wildcard(AF_INET), ipv4_host()); }

CASE(address, ipv6) {
  if (has_ipv6()) see_names(ipv6_host(), ipv6_host());
}

CASE(address, ipv6_wildcard) {
  if (has_ipv6()) see_names(wildcard(AF_INET6), ipv6_host());
}

CASE(address, ipv4_client_of_a_dual_stack_listener) {
  if (has_ipv6()) see_names(wildcard(AF_INET6), ipv4_host());
}

CASE(address, mapped_client_of_an_ipv4_listener) {
  if (has_ipv6()) see_names(ipv4_host(), mapped_host());
}

CASE(address, mapped_at_both_ends) {
  if (has_ipv6()) see_names(mapped_host(), mapped_host());
}

CASE(address, ipv6_only_listener_shares_its_port_with_ipv4) {
  if (!has_ipv6()) return;
  const Listener ipv4 = listening(1, wildcard(AF_INET));
  const int port = ipv4.address.port();
  const int ipv6 = tcp_socket(0, AF_INET6);
  SEE(set_option(ipv6, IPPROTO_IPV6, IPV6_V6ONLY, 1));
  SEE(bind_to(ipv6, wildcard(AF_INET6).with_port(port)));
  SEE(listen(ipv6, 1));
  say(client_of(ipv6_host().with_port(port)), "6");
  say(client_of(ipv4_host().with_port(port)), "4");
  see_recv(MUST(accept_from(ipv4.fd)));
  see_recv(MUST(accept_from(ipv6)));
  MUST(close(ipv4.fd));
  SEE(connect_to(tcp_socket(), ipv4_host().with_port(port)));
}

CASE(address, ipv6_only_client_refuses_a_mapped_address) {
  if (!has_ipv6()) return;
  const Listener listener = listening();
  const int fd = tcp_socket(0, AF_INET6);
  MUST(set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1));
  SEE(connect_to(fd, mapped_host().with_port(listener.address.port())));
  SEE(connect_to(tcp_socket(0, AF_INET6), listener.address));
}

CASE(address, loopback_client_of_a_wildcard_listener) {
  restart_with("WEIR_TRANSPORTS", "shm");  // Loopback has no RDMA device.
  see_names(wildcard(AF_INET), loopback(1));
}

CASE(address, cut_to_the_buffer) {
  const Listener listener = listening();
  const int client = client_of(listener.address);
  Address name;
  const auto see_cut = [&name] {
    note("length %u, family %d, host %u", name.size, name.family(), name.ipv4.sin_addr.s_addr);
    name = Address();
    name.size = 4;
  };
  name.size = 4;
  SEE_OK(accept(listener.fd, name.raw(), &name.size));
  see_cut();
  SEE(getpeername(client, name.raw(), &name.size));
  see_cut();
  SEE(getsockname(client, name.raw(), &name.size));
  see_cut();
  name.size = ~socklen_t{0};
  SEE(getpeername(client, name.raw(), &name.size));
  SEE(getsockname(client, name.raw(), nullptr));
}

CASE(address, bound_client_keeps_its_port) {
  const Listener listener = listening();
  const int client = tcp_socket();
  MUST(bind_to(client, ipv4_host()));
  const Address bound = local_address(client);
  SEE(connect_to(client, listener.address));
  SEE(local_address(client) == bound);
  SEE(peer_address(MUST(accept_from(listener.fd))) == bound);
  SEE(bind_to(tcp_socket(), bound));
}

CASE(address, bind_errors) {
  const Listener listener = listening();
  const int fd = tcp_socket();
  Address foreign = ipv4_host();
  inet_pton(AF_INET, "203.0.113.77", &foreign.ipv4.sin_addr);
  SEE(bind_to(fd, listener.address));
  SEE(bind_to(fd, wildcard(AF_INET).with_port(listener.address.port())));
  SEE(bind_to(reusing(SO_REUSEADDR), listener.address));
  SEE(bind_to(fd, foreign));
  SEE(bind(fd, listener.address.raw(), 4));
  SEE(bind_to(fd, ipv4_host()));
  SEE(bind_to(fd, ipv4_host()));
}

CASE(address, server_restarts_while_a_connection_lives) {
  const int first = reusing(SO_REUSEADDR);
  MUST(bind_to(first, ipv4_host()));
  MUST(listen(first, 1));
  const Address address = local_address(first);
  const int old_client = client_of(address);
  const int old_server = MUST(accept_from(first));
  MUST(close(first));

  const int second = reusing(SO_REUSEADDR);
  SEE(bind_to(second, address));
  SEE(listen(second, 1));
  const int client = client_of(address);
  see_exchange(client, MUST(accept_from(second)));
  see_exchange(old_client, old_server);
}

CASE(address, port_is_free_after_close) {
  const Listener first = listening();
  MUST(close(first.fd));
  const Listener second = listening(1, first.address);
  const int client = client_of(second.address);
  see_exchange(client, MUST(accept_from(second.fd)));
}

CASE(address, listeners_share_a_port) {
  pollfd listeners[] = {{reusing(SO_REUSEPORT), POLLIN, 0}, {reusing(SO_REUSEPORT), POLLIN, 0}};
  MUST(bind_to(listeners[0].fd, ipv4_host()));
  const Address address = local_address(listeners[0].fd);
  SEE(bind_to(listeners[1].fd, address));
  for (const pollfd& listener : listeners) SEE(listen(listener.fd, 4));
  for (int i = 0; i < 3; ++i) {
    const int client = client_of(address);
    SEE(poll(listeners, 2, -1));
    see_exchange(client, MUST(accept_from(listeners[listeners[0].revents != 0 ? 0 : 1].fd)));
  }
}

CASE(address, listener_on_another_device_is_not_reached) {
  const int listener = tcp_socket();
  SEE(set_option(listener, SOL_SOCKET, SO_BINDTOIFINDEX, 9999));  // SO_BINDTODEVICE, by number.
  MUST(bind_to(listener, ipv4_host()));
  MUST(listen(listener, 1));
  SEE(connect_to(tcp_socket(), local_address(listener)));
  see_readiness(listener);
}

CASE(address, source_is_bound_without_a_port) {
  restart_with("WEIR_TRANSPORTS", "shm");
  const Listener listener = listening(1, loopback(1));
  const int client = tcp_socket();
  SEE(set_option(client, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1));
  SEE(bind_to(client, loopback(7)));
  SEE(local_address(client).port());
  SEE(connect_to(client, listener.address));
  const int server = MUST(accept_from(listener.fd));
  see_host("server's peer", peer_address(server));
  see_exchange(client, server);
}

CASE(address, clients_spread_over_listeners_that_share_a_port) {
  pollfd listeners[4];
  Address address = ipv4_host();
  for (pollfd& listener : listeners) {
    listener = {reusing(SO_REUSEPORT), POLLIN, 0};
    MUST(bind_to(listener.fd, address));
    MUST(listen(listener.fd, 4));
    address = local_address(listener.fd);
  }
  unsigned served = 0;
  for (int clients = 0; clients < 200 && served != 0xf; ++clients) {
    const int client = client_of(address);
    MUST(poll(listeners, 4, -1));
    unsigned chosen = 0;
    while (listeners[chosen].revents == 0) ++chosen;
    const int server = MUST(accept_from(listeners[chosen].fd));
    if ((served & (1U << chosen)) == 0) see_exchange(client, server);
    served |= 1U << chosen;
  }
  SEE(served);
}

CASE(address, exact_listener_wins_over_the_wildcard) {
  const int any = reusing(SO_REUSEPORT);
  const int exact = reusing(SO_REUSEPORT);
  MUST(bind_to(any, wildcard(AF_INET)));
  const Address address = ipv4_host().with_port(local_address(any).port());
  SEE(bind_to(exact, address));
  for (const int listener : {any, exact}) MUST(listen(listener, 4));
  for (int i = 0; i < 4; ++i) {
    const int client = client_of(address);
    see_exchange(client, MUST(accept_from(exact)));
  }
  see_readiness(any);
}

}  // namespace
}  // namespace weir::differential
