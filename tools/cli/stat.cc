#include "tools/cli/stat.h"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <optional>

namespace weir::cli {
namespace {

using status::Line;
using status::Path;
using status::State;

constexpr std::array kStates{"listening", "connecting", "connected"};
constexpr std::array kPaths{"rdma", "tcp", "rdma+tcp", "shm", "rdma+shm"};
constexpr std::array kCarriers{Path::kTcp, Path::kSharedMemory, Path::kRdma};

struct Column {
  const char* title;
  bool is_number;
};

constexpr std::array<Column, 15> kColumns{{{"Program", false},
                                           {"PID/FD", false},
                                           {"State", false},
                                           {"Local", false},
                                           {"Peer", false},
                                           {"Recv-Q", true},
                                           {"Send-Q", true},
                                           {"Received", true},
                                           {"Sent", true},
                                           {"By-TCP", true},
                                           {"By-shm", true},
                                           {"By-RDMA", true},
                                           {"Credits", true},
                                           {"Stalls", true},
                                           {"Path", false}}};

using Row = std::array<std::string, kColumns.size()>;

using Figure = std::optional<std::uint64_t>;  // Nothing if it is unknown, or does not apply.

Figure operator+(Figure a, Figure b) { return a && b ? Figure(*a + *b) : std::nullopt; }

// What one path has carried, or all of them.
struct Traffic {
  Figure sent{};
  Figure received{};
  Figure unsent{};
  Figure unread{};
};

const char* name_of(Path path) { return kPaths.at(static_cast<std::size_t>(path)); }

const char* state_of(const Line& line) {
  if (!line.tcp) return kStates.at(static_cast<std::size_t>(line.socket.state));
  switch (line.tcp->state) {
    case TCP_SYN_SENT:
    case TCP_SYN_RECV:
      return "connecting";
    case TCP_ESTABLISHED:
      return "connected";
    case TCP_CLOSE:
    case TCP_TIME_WAIT:
      return "closed";
    default:
      return "closing";
  }
}

bool has_peer(const Line& line) { return line.socket.state != State::kListening; }

// A bypass has no credits to show: where its ring is full, the bytes go by TCP.
bool has_credits(const Line& line) {
  return line.socket.state == State::kConnected && line.socket.path == Path::kRdma &&
         !line.is_tcp_connection();
}

Traffic traffic_of(const Line& line, Path path) {
  constexpr Traffic kNone{0, 0, 0, 0};
  if (!has_peer(line)) return {};
  if (path == Path::kTcp) {
    if (!line.is_tcp_connection()) return kNone;
    if (!line.tcp || !line.tcp->has_bytes) return {};
    return {line.tcp->bytes_sent, line.tcp->bytes_received, line.tcp->unsent_bytes,
            line.tcp->unread_bytes};
  }
  const Path counted = line.is_tcp_connection() ? line.socket.bypass : line.socket.path;
  if (path != counted) return kNone;
  return {line.bytes_sent, line.bytes_received, line.unsent_bytes, line.unread_bytes};
}

Traffic total_of(const Line& line) {
  Traffic total{0, 0, 0, 0};
  for (const Path path : kCarriers) {
    const Traffic part = traffic_of(line, path);
    total = {total.sent + part.sent, total.received + part.received, total.unsent + part.unsent,
             total.unread + part.unread};
  }
  return total;
}

Figure if_so(bool applies, std::uint64_t value) { return applies ? Figure(value) : std::nullopt; }

// A wildcard would take RDMA clients too, if it could.
std::string reason_of(const Line& line) {
  const status::Description& socket = line.socket;
  const bool lacks_rdma =
      !has_peer(line) && socket.path == Path::kSharedMemory && socket.local.is_wildcard();
  return lacks_rdma ? "loopback only: no RDMA device" : socket.reason;
}

Row row_of(const Line& line) {
  const auto number = [](Figure figure) { return figure ? std::to_string(*figure) : "-"; };
  const auto both_ways = [&](Path path) {
    const Traffic traffic = traffic_of(line, path);
    return number(traffic.sent + traffic.received);
  };
  const Traffic total = total_of(line);
  const status::Description& socket = line.socket;
  const std::string reason = reason_of(line);
  return {line.program,
          fmt::format("{}/{}", line.pid,
                      socket.descriptor < 0 ? "-" : std::to_string(socket.descriptor)),
          state_of(line),
          socket.local.to_string(),
          has_peer(line) ? socket.peer.to_string() : "*",
          number(total.unread),
          number(total.unsent),
          number(total.received),
          number(total.sent),
          both_ways(Path::kTcp),
          both_ways(Path::kSharedMemory),
          both_ways(Path::kRdma),
          number(if_so(has_credits(line), line.credits)),
          number(if_so(has_credits(line), line.credit_stalls)),
          name_of(socket.path) + (reason.empty() ? "" : " (" + reason + ')')};
}

}  // namespace

std::string as_text(const std::vector<Line>& sockets) {
  if (sockets.empty()) {
    return "No program of yours has a Weir socket. 'weir run -- COMMAND' starts one.\n";
  }
  std::vector<Row> rows(1);
  std::ranges::transform(kColumns, rows[0].begin(), &Column::title);
  std::ranges::transform(sockets, std::back_inserter(rows), row_of);

  std::array<std::size_t, kColumns.size()> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      text += (kColumns[i].is_number ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += row.back() + '\n';
  }
  return text;
}

std::string as_json(const std::vector<Line>& sockets) {
  using Json = nlohmann::ordered_json;
  const auto number = [](Figure figure) { return figure ? Json(*figure) : Json(); };
  Json listeners = Json::array();
  Json connections = Json::array();
  for (const Line& line : sockets) {
    const status::Description& socket = line.socket;
    const std::string reason = reason_of(line);
    Json item{{"program", line.program},
              {"pid", line.pid},
              {"descriptor", socket.descriptor},
              {"path", name_of(socket.path)},
              {"reason", reason.empty() ? Json() : Json(reason)},
              {"local", socket.local.to_string()}};
    if (has_peer(line)) {
      const Traffic total = total_of(line);
      item.update({{"peer", socket.peer.to_string()},
                   {"state", state_of(line)},
                   {"bytes_sent", number(total.sent)},
                   {"bytes_received", number(total.received)},
                   {"unsent_bytes", number(total.unsent)},
                   {"unread_bytes", number(total.unread)},
                   {"credits", number(if_so(has_credits(line), line.credits))},
                   {"credit_stalls", number(if_so(has_credits(line), line.credit_stalls))}});
      for (const Path path : kCarriers) {
        const Traffic part = traffic_of(line, path);
        item["paths"][name_of(path)] = {{"bytes_sent", number(part.sent)},
                                        {"bytes_received", number(part.received)}};
      }
    }
    (has_peer(line) ? connections : listeners).push_back(std::move(item));
  }
  // The kernel cuts a program's name at 15 bytes, even inside a character.
  return Json{{"version", 1}, {"listeners", listeners}, {"connections", connections}}.dump(
             2, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

}  // namespace weir::cli
