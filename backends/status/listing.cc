#include "backends/status/listing.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <optional>

#include "backends/status/segment.h"

namespace weir::status {
namespace {

std::string printable(std::string text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  std::ranges::replace_if(text, is_control, '?');
  return text;
}

// Nothing if its process was stopped in the middle of writing it.
std::optional<Label> read_label(const Record& record) {
  for (int attempt = 0; attempt < 100; ++attempt) {
    const std::uint32_t edits = record.edits;
    Record::Words words;
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = record.label[i];
    if (edits % 2 == 0 && edits == record.edits) return std::bit_cast<Label>(words);
    sched_yield();
  }
  return std::nullopt;
}

std::optional<Description> describe(const Label& label) {
  const auto address = [](const sockaddr_in6& stored) {
    return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&stored), sizeof stored);
  };
  const Result<Address> local = address(label.local);
  const Result<Address> peer = address(label.peer);
  if (!local || !peer || label.state > State::kConnected || label.path > Path::kRdmaAndTcp) {
    return std::nullopt;
  }
  const std::size_t length = strnlen(label.reason.data(), Description::kMaxReasonBytes);
  return Description{label.descriptor, label.state, label.path,
                     *local,           *peer,       printable({label.reason.data(), length})};
}

void store_end(const Address& address, __be16& port, __be32* host) {
  port = htons(address.port());
  if (address.is_ipv6()) {
    std::memcpy(host, &reinterpret_cast<const sockaddr_in6*>(address.as_sockaddr())->sin6_addr, 16);
  } else {
    *host = reinterpret_cast<const sockaddr_in*>(address.as_sockaddr())->sin_addr.s_addr;
  }
}

// Weir is not on the path of a TCP connection, so the kernel has its figures. It gives none
// without its tcp_diag module, or for another network namespace.
void add_tcp_figures(int netlink, Line& line) {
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

void list_segment(const Segment& segment, pid_t pid, std::vector<Line>& lines) {
  if (segment.magic != Segment::kMagic || segment.version != Segment::kVersion) return;
  // Another reader may be all that keeps the segment of a dead process.
  std::string program;
  if (!std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/comm"), program)) return;

  const std::uint32_t used = std::min(segment.records_used.load(), Segment::kRecords);
  for (std::uint32_t i = 0; i < used; ++i) {
    const std::optional<Label> label = read_label(segment.records[i]);
    const std::optional<Description> socket = label ? describe(*label) : std::nullopt;
    if (!socket) continue;
    const sockets::Gauges& gauges = segment.records[i].gauges;
    lines.push_back({.pid = pid,
                     .program = printable(program),
                     .socket = *socket,
                     .bytes_sent = gauges.bytes_sent,
                     .bytes_received = gauges.bytes_received,
                     .credit_stalls = gauges.credit_stalls,
                     .credits = gauges.credits,
                     .unread_bytes = gauges.unread_bytes,
                     .unsent_bytes = gauges.unsent_bytes});
  }
}

}  // namespace

std::vector<Line> list_sockets() {
  std::vector<Line> lines;
  shm_info totals{};
  const int last_index = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&totals));
  for (int index = 0; index <= last_index; ++index) {
    shmid_ds found{};
    const int id = shmctl(index, SHM_STAT, &found);  // Fails for another user's.
    if (id < 0 || found.shm_segsz != sizeof(Segment) || found.shm_perm.mode != (SHM_DEST | 0600)) {
      continue;
    }
    const void* const memory = shmat(id, nullptr, SHM_RDONLY);
    if (memory == MAP_FAILED) continue;
    list_segment(*static_cast<const Segment*>(memory), found.shm_cpid, lines);
    shmdt(memory);
  }

  const int netlink = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  for (Line& line : lines) {
    if (line.socket.path == Path::kTcp && line.socket.state == State::kConnected) {
      add_tcp_figures(netlink, line);
    }
  }
  close(netlink);

  std::ranges::sort(lines, {},
                    [](const Line& line) { return std::pair(line.pid, line.socket.descriptor); });
  return lines;
}

}  // namespace weir::status
