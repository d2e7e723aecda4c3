#include "tools/cli/stat.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace weir::cli {
namespace {

using status::Line;
using status::Path;
using status::State;

constexpr std::array kStates{"listening", "connecting", "connected"};
constexpr std::array kPaths{"rdma", "relayed", "tcp", "rdma+tcp", "shm", "rdma+shm"};

struct Column {
  const char* title;
  bool is_number;
};

constexpr std::array<Column, 12> kColumns{{{"Program", false},
                                           {"PID/FD", false},
                                           {"State", false},
                                           {"Local", false},
                                           {"Peer", false},
                                           {"Recv-Q", true},
                                           {"Send-Q", true},
                                           {"Received", true},
                                           {"Sent", true},
                                           {"Credits", true},
                                           {"Stalls", true},
                                           {"Path", false}}};

using Row = std::array<std::string, kColumns.size()>;

const char* state_of(const Line& line) {
  return kStates.at(static_cast<std::size_t>(line.socket.state));
}

const char* path_of(const Line& line) {
  return kPaths.at(static_cast<std::size_t>(line.socket.path));
}

bool has_peer(const Line& line) { return line.socket.state != State::kListening; }
bool has_bytes(const Line& line) {
  return line.socket.state == State::kConnected && line.has_figures;
}
bool has_credits(const Line& line) {
  return has_bytes(line) && line.socket.path != Path::kTcp &&
         line.socket.path != Path::kSharedMemory;
}

// A wildcard would take RDMA clients too, if it could.
std::string reason_of(const Line& line) {
  const status::Description& socket = line.socket;
  const bool lacks_rdma =
      !has_peer(line) && socket.path == Path::kSharedMemory && socket.local.is_wildcard();
  return lacks_rdma ? "loopback only: no RDMA device" : socket.reason;
}

Row row_of(const Line& line) {
  const auto number = [](bool applies, std::uint64_t value) {
    return applies ? std::to_string(value) : "-";
  };
  const status::Description& socket = line.socket;
  const std::string reason = reason_of(line);
  return {line.program,
          fmt::format("{}/{}", line.pid,
                      socket.descriptor < 0 ? "-" : std::to_string(socket.descriptor)),
          state_of(line),
          socket.local.to_string(),
          has_peer(line) ? socket.peer.to_string() : "*",
          number(has_bytes(line), line.unread_bytes),
          number(has_bytes(line), line.unsent_bytes),
          number(has_bytes(line), line.bytes_received),
          number(has_bytes(line), line.bytes_sent),
          number(has_credits(line), line.credits),
          number(has_credits(line), line.credit_stalls),
          path_of(line) + (reason.empty() ? "" : " (" + reason + ')')};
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
  const auto if_so = [](bool applies, Json value) { return applies ? std::move(value) : Json(); };
  Json listeners = Json::array();
  Json connections = Json::array();
  for (const Line& line : sockets) {
    const status::Description& socket = line.socket;
    const std::string reason = reason_of(line);
    Json item{{"program", line.program},
              {"pid", line.pid},
              {"descriptor", socket.descriptor},
              {"path", path_of(line)},
              {"reason", if_so(!reason.empty(), reason)},
              {"local", socket.local.to_string()}};
    if (has_peer(line)) {
      item.update({{"peer", socket.peer.to_string()},
                   {"state", state_of(line)},
                   {"bytes_sent", if_so(line.has_figures, line.bytes_sent)},
                   {"bytes_received", if_so(line.has_figures, line.bytes_received)},
                   {"unsent_bytes", if_so(line.has_figures, line.unsent_bytes)},
                   {"unread_bytes", if_so(line.has_figures, line.unread_bytes)},
                   {"credits", if_so(has_credits(line), line.credits)},
                   {"credit_stalls", if_so(has_credits(line), line.credit_stalls)}});
    }
    (has_peer(line) ? connections : listeners).push_back(std::move(item));
  }
  // The kernel cuts a program's name at 15 bytes, even inside a character.
  return Json{{"version", 1}, {"listeners", listeners}, {"connections", connections}}.dump(
             2, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

}  // namespace weir::cli
