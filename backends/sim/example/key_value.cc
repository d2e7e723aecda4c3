#include "backends/sim/example/key_value.h"

#include <array>
#include <chrono>
#include <span>
#include <vector>

namespace key_value {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr std::size_t kLongestLine = std::size_t{1} << 20;

weir::Status receive_more(weir::Socket& socket, std::string& input, weir::Flags flags = {}) {
  std::array<char, 4096> buffer;
  const auto count = socket.receive(std::as_writable_bytes(std::span(buffer)), flags);
  if (!count) return count.error();
  if (*count == 0) return weir::Error{std::errc::connection_aborted, "the peer hung up"};
  input.append(buffer.data(), *count);
  if (input.size() > kLongestLine) return weir::Error{std::errc::message_size, "line too long"};
  return {};
}

weir::Status send_line(weir::Socket& socket, std::string line) {
  line += '\n';
  const auto count = socket.send(std::as_bytes(std::span(line)));
  if (!count) return count.error();
  if (*count < line.size()) return weir::Error{std::errc::timed_out, "the peer does not read"};
  return {};
}

std::optional<std::string> take_line(std::string& input) {
  const std::size_t end = input.find('\n');
  if (end == std::string::npos) return std::nullopt;
  std::string line = input.substr(0, end);
  input.erase(0, end + 1);
  return line;
}

}  // namespace

Server::Server(weir::Stack& stack, const weir::Address& address)
    : stack_(stack), listener_(stack.listen(address).value()) {
  listener_.set_nonblocking(true);
}

void Server::run(const std::function<bool()>& should_stop) {
  std::vector<Session> sessions;
  while (!should_stop()) {
    std::vector<weir::PollEntry> entries;
    entries.reserve(sessions.size() + 1);
    for (Session& session : sessions) {
      entries.push_back({.socket = &session.socket, .wanted = {.readable = true}});
    }
    entries.push_back({.listener = &listener_, .wanted = {.readable = true}});
    stack_.poll(entries, milliseconds(100)).value();

    for (std::size_t i = 0; i < sessions.size(); ++i) {
      if (entries[i].ready != weir::Readiness{}) serve(sessions[i]);
    }
    std::erase_if(sessions, [](const Session& session) { return !session.socket.is_open(); });
    if (auto socket = listener_.accept()) {
      socket->set_send_timeout(seconds(1));
      sessions.push_back({std::move(*socket)});
    }
  }
}

void Server::serve(Session& session) {
  weir::Status status = receive_more(session.socket, session.input, {.dont_wait = true});
  if (status.error().code() == std::errc::operation_would_block) return;
  for (std::optional<std::string> line; status && (line = take_line(session.input));) {
    status = send_line(session.socket, answer(*line));
  }
  if (!status) session.socket.close();
}

std::string Server::answer(const std::string& request) {
  constexpr std::size_t kKeyStart = 4;
  const std::size_t space = request.find(' ', kKeyStart);
  if (request.starts_with("put ") && space != std::string::npos) {
    values_[request.substr(kKeyStart, space - kKeyStart)] = request.substr(space + 1);
    return "+";
  }
  if (!request.starts_with("get ")) return "-";
  const auto found = values_.find(request.substr(kKeyStart));
  return found != values_.end() ? '+' + found->second : "-";
}

void Client::put(const std::string& key, const std::string& value) {
  call("put " + key + ' ' + value);
}

std::optional<std::string> Client::get(const std::string& key) {
  const std::string reply = call("get " + key);
  if (!reply.starts_with('+')) return std::nullopt;
  return reply.substr(1);
}

std::string Client::call(const std::string& request) {
  const weir::Duration deadline = stack_.now() + seconds(10);
  for (;;) {
    weir::Result<std::string> reply = try_call(request);
    if (reply) return *reply;
    socket_.abort();  // A late reply must not be taken for the next request's.
    if (stack_.now() >= deadline) reply.error().raise();
    stack_.sleep_for(milliseconds(50));
  }
}

weir::Result<std::string> Client::try_call(const std::string& request) {
  if (!socket_.is_open()) {
    auto socket = stack_.connect(server_, {}, seconds(1));
    if (!socket) return socket.error();
    socket_ = std::move(*socket);
    socket_.set_send_timeout(seconds(2));
    socket_.set_receive_timeout(seconds(2));
    ++connections_made_;
  }
  std::string input;
  weir::Status status = send_line(socket_, request);
  while (status) {
    if (std::optional<std::string> reply = take_line(input)) return *reply;
    status = receive_more(socket_, input);
  }
  return status.error();
}

}  // namespace key_value
