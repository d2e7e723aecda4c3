// Usage: COMMAND | traffic_classes READY
//
// Creates the file READY once it is watching. When its input ends, it prints each interface and
// traffic class with which the RoCE packets of reliable connections have left since.
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <utility>

namespace {

constexpr int kRocePort = 4791;
constexpr int kFirstUnreliableOpcode = 0x20;  // The connection manager's datagrams are past it.

using Headers = std::array<std::uint8_t, 128>;  // From IP's on.

std::optional<int> class_of(const Headers& packet, int protocol) {
  if (protocol != ETH_P_IP && protocol != ETH_P_IPV6) return std::nullopt;
  const bool is_ipv6 = protocol == ETH_P_IPV6;
  const std::size_t udp = is_ipv6 ? 40 : 20;
  if (packet[is_ipv6 ? 6 : 9] != IPPROTO_UDP ||
      (packet[udp + 2] << 8 | packet[udp + 3]) != kRocePort ||
      packet[udp + 8] >= kFirstUnreliableOpcode) {
    return std::nullopt;
  }
  return is_ipv6 ? (packet[0] & 0xf) << 4 | packet[1] >> 4 : packet[1];
}

}  // namespace

int main(int argc, char** argv) {
  const int capture = socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_ALL));
  const int room = 64 << 20;
  if (argc != 2 || setsockopt(capture, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room) != 0) {
    std::fputs("traffic_classes: run it as root, with the name of one file\n", stderr);
    return 1;
  }
  std::ofstream{argv[1]}.flush();
  while (std::getchar() != EOF) {
  }

  std::set<std::pair<std::string, int>> seen;
  Headers packet{};
  sockaddr_ll from{};
  socklen_t length = sizeof from;
  while (recvfrom(capture, packet.data(), packet.size(), MSG_DONTWAIT,
                  reinterpret_cast<sockaddr*>(&from), &length) >= 0) {
    const std::optional<int> traffic_class = class_of(packet, ntohs(from.sll_protocol));
    std::array<char, IF_NAMESIZE> name{};
    if_indextoname(static_cast<unsigned>(from.sll_ifindex), name.data());
    if (traffic_class && from.sll_pkttype == PACKET_OUTGOING)
      seen.emplace(name.data(), *traffic_class);
    length = sizeof from;
  }
  for (const auto& [name, traffic_class] : seen)
    std::printf("%s=0x%02x\n", name.c_str(), traffic_class);
}
