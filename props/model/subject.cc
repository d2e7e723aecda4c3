#include "props/model/subject.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>
#include <vector>

namespace weir::props {
namespace {

constexpr std::uint16_t kPort = 7000;

// Half a receive buffer, and a quarter of its queue, hold all that the model lets go unread.
constexpr Options kClientSizes{131, 257, 8, 48, 16};
constexpr Options kServerSizes{173, 300, 24, 40, 0};
static_assert(kMaxUnreadSends * kMaxSendBytes <= kClientSizes.receive_buffer_bytes / 2);

constexpr std::size_t kFloodBytes = 1000;

std::string word_for(Error error) {
  switch (error.code()) {
    case std::errc::operation_would_block:
      return "would block";
    case std::errc::connection_reset:
      return "reset";
    case std::errc::connection_aborted:
      return "aborted";
    case std::errc::connection_refused:
      return "refused";
    case std::errc::broken_pipe:
      return "broken pipe";
    case std::errc::bad_file_descriptor:
      return "not open";
    default:
      return error.message();
  }
}

}  // namespace

Subject::Subject(std::uint64_t seed)
    : testbed_(seed, sim::Adversity::draw(seed), 65'530),
      client_(testbed_.add_machine({.is_iwarp = seed % 5 == 4})),
      server_(testbed_.add_machine({.is_iwarp = seed % 5 == 4}, std::chrono::microseconds(2))) {
  testbed_.spawn(server_, "listener", [this] {
    listener_ =
        server_.stack.listen(server_.address.with_port(kPort), kServerSizes, kBacklog).value();
    listener_.set_nonblocking(true);
  });
  testbed_.run_to_rest();
}

Transcript Subject::perform(const Operation& operation) {
  const std::size_t end = operation.end;
  if (operation.verb == Verb::kPollAll) {
    testbed_.spawn(client_, "poll", [this] { poll(client_); });
    testbed_.spawn(server_, "poll", [this] { poll(server_); });
  } else if (operation.verb == Verb::kStartFlood) {
    testbed_.spawn(machine_of(end), "flood", [this, end] { flood(end, 'X'); });
    testbed_.spawn(machine_of(end), "flood", [this, end] { flood(end, 'Y'); });
  } else {
    Machine& machine = operation.verb == Verb::kConnect  ? client_
                       : operation.verb < Verb::kPollAll ? server_
                                                         : machine_of(end);
    testbed_.spawn(machine, describe(operation), [this, operation] { act(operation); });
  }

  if (!testbed_.run_to_rest()) transcript_.insert(testbed_.result().violation->detail);
  return std::exchange(transcript_, {});
}

void Subject::act(const Operation& operation) {
  const std::size_t end = operation.end;
  switch (operation.verb) {
    case Verb::kConnect:
      return connect();
    case Verb::kAccept:
      return accept();
    case Verb::kCloseListener:
      for (; next_to_accept_ < ends_.size(); next_to_accept_ += 2) {
        ends_[next_to_accept_].is_closed = true;
      }
      return listener_.close();
    case Verb::kSend:
      return send(end, operation.bytes);
    case Verb::kReceive:
      return receive(end, operation.bytes, {.dont_wait = true});
    case Verb::kPeek:
      return receive(end, operation.bytes, {.dont_wait = true, .peek = true});
    case Verb::kStartReader:
      return receive(end, 1, {});
    case Verb::kDrain: {
      const Status status = ends_[end].socket.drain();
      if (!ends_[end ^ 1].is_closed) say(end, status ? "drained" : word_for(status.error()));
      return;
    }
    case Verb::kShutOutput:
      return static_cast<void>(ends_[end].socket.shutdown(Shutdown::kSend));
    case Verb::kShutInput:
      return static_cast<void>(ends_[end].socket.shutdown(Shutdown::kReceive));
    case Verb::kClose:
      ends_[end].is_closed = true;
      return ends_[end].socket.close();
    case Verb::kAbort:
      ends_[end].is_closed = true;
      return ends_[end].socket.abort();
    case Verb::kStartPoller: {
      PollEntry entry{.socket = &ends_[end].socket, .wanted = {.readable = true}};
      const Result<std::size_t> ready = machine_of(end).stack.poll({&entry, 1});
      return say(end, ready && *ready == 1 && entry.ready.readable ? "poll woke" : "poll failed");
    }
    case Verb::kDrinkFlood:
      return drink(end);
    default:
      return;
  }
}

void Subject::connect() {
  Result<Socket> socket = client_.stack.connect(server_.address.with_port(kPort), kClientSizes);
  transcript_.insert("connect: " + word_for(socket.error()));
  if (!socket) return;
  ends_.push_back({std::move(*socket)});
  ends_.emplace_back();
}

void Subject::accept() {
  Result<Socket> socket = listener_.accept();
  if (!socket) {
    transcript_.insert("accept: " + word_for(socket.error()));
    return;
  }
  const Options sizes = socket->options();
  const bool inherits = sizes.send_buffer_bytes == kServerSizes.send_buffer_bytes &&
                        sizes.receive_buffer_bytes == kServerSizes.receive_buffer_bytes &&
                        sizes.send_queue_size == kServerSizes.send_queue_size &&
                        sizes.receive_queue_size == kServerSizes.receive_queue_size;
  say(next_to_accept_, inherits ? "accepted, with the listener's sizes" : "accepted");
  ends_.at(next_to_accept_).socket = std::move(*socket);
  next_to_accept_ += 2;
}

void Subject::poll(Machine& machine) {
  std::vector<PollEntry> entries(ends_.size() + 1);
  for (std::size_t end = 0; end < ends_.size(); ++end) {
    if (&machine_of(end) != &machine || !ends_[end].socket.is_open()) continue;
    entries[end] = {.socket = &ends_[end].socket, .wanted = {true, true, true}};
  }
  if (&machine == &server_ && listener_.is_open()) {
    entries.back() = {.listener = &listener_, .wanted = {.readable = true}};
  }

  const std::size_t count = machine.stack.poll(entries, Duration::zero()).value();
  const auto idle = std::ranges::count(entries, Readiness{}, &PollEntry::ready);
  if (count + static_cast<std::size_t>(idle) != entries.size()) transcript_.insert("wrong count");
  if (entries.back().ready.readable) transcript_.insert("the listener is readable");
  for (std::size_t end = 0; end < ends_.size(); ++end) {
    if (entries[end].socket == nullptr) continue;
    const Readiness is = entries[end].ready;
    say(end, fmt::format("readable {}, writable {}, input ended {}, hung up {}, failed {}",
                         is.readable, is.writable, is.input_ended, is.hung_up, is.failed));
  }
}

void Subject::send(std::size_t end, std::size_t bytes) {
  const std::string text = letters(end, ends_[end].sent, bytes);
  const Result<std::size_t> sent = ends_[end].socket.send(std::as_bytes(std::span(text)));
  if (!sent) return say(end, word_for(sent.error()));
  ends_[end].sent += *sent;
  say(end, fmt::format("sent {}", *sent));
}

void Subject::receive(std::size_t end, std::size_t bytes, Flags flags) {
  std::string text(bytes, '\0');
  const Result<std::size_t> got =
      ends_[end].socket.receive(std::as_writable_bytes(std::span(text)), flags);
  if (!got) return say(end, word_for(got.error()));
  say(end, *got == 0 ? "end of stream" : "got " + text.substr(0, *got));
}

void Subject::flood(std::size_t end, char letter) {
  const std::string text(kFloodBytes, letter);
  const Result<std::size_t> sent = ends_[end].socket.send(std::as_bytes(std::span(text)));
  say(end, sent && *sent == text.size() ? "flood sent" : "flood cut short");
}

void Subject::drink(std::size_t end) {
  std::string text(2 * kFloodBytes, '\0');
  const Result<std::size_t> got =
      ends_[end].socket.receive(std::as_writable_bytes(std::span(text)), {.wait_all = true});
  std::ranges::sort(text);
  const bool is_whole = text == std::string(kFloodBytes, 'X') + std::string(kFloodBytes, 'Y');
  say(end, got && is_whole ? "drank both floods" : "drank something else");
}

}  // namespace weir::props
