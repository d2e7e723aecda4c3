#include "props/model/reference.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace weir::props {

bool Reference::allows(const Operation& operation) const {
  if (operation.verb <= Verb::kPollAll) return operation.verb != Verb::kCloseListener || listens_;
  if (operation.end >= ends_.size()) return false;
  const End& self = ends_[operation.end];
  const End& peer = ends_[operation.end ^ 1];
  if (!self.is_held) return false;

  switch (operation.verb) {
    case Verb::kSend:
      return !self.floods && peer.unread_sends < kMaxUnreadSends;
    case Verb::kDrain:
      return !self.floods && (peer.is_closed || self.error.empty());
    case Verb::kShutOutput:
      return !self.floods;
    case Verb::kClose:
    case Verb::kAbort:
      return self.readers == 0 && self.pollers == 0 && !self.floods;
    // A reader and a poller would race for the same byte.
    case Verb::kStartReader:
      return !peer.floods && self.pollers == 0;
    case Verb::kStartPoller:
      return !peer.floods && self.readers == 0;
    case Verb::kStartFlood:
      return !self.floods && !self.output_shut && !peer.is_closed && peer.inbox.empty() &&
             !peer.input_shut && peer.readers == 0 && peer.pollers == 0;
    case Verb::kDrinkFlood:
      return peer.floods;
    default:
      return !peer.floods;
  }
}

Transcript Reference::perform(const Operation& operation) {
  const std::size_t end = operation.end;
  switch (operation.verb) {
    case Verb::kConnect:
      connect();
      break;
    case Verb::kAccept:
      accept();
      break;
    case Verb::kCloseListener:
      listens_ = false;
      for (const std::size_t each : std::exchange(unaccepted_, {})) close(each, true);
      break;
    case Verb::kPollAll:
      poll_all();
      break;
    case Verb::kSend:
      send(end, operation.bytes);
      break;
    case Verb::kReceive:
    case Verb::kPeek:
      say(end, receive(end, operation.bytes, operation.verb == Verb::kPeek));
      break;
    case Verb::kDrain:
      // Once the peer has gone, the acknowledgement of bytes that it had may be lost with it.
      if (!ends_[end ^ 1].is_closed) say(end, "drained");
      break;
    case Verb::kShutOutput:
      ends_[end].output_shut = true;
      ends_[end ^ 1].input_ended |= ends_[end ^ 1].error.empty();
      break;
    case Verb::kShutInput:
      ends_[end].input_shut = true;
      break;
    case Verb::kClose:
      close(end, !ends_[end].inbox.empty() || ends_[end ^ 1].floods);
      break;
    case Verb::kAbort:
      close(end, true);
      break;
    case Verb::kStartReader:
      ++ends_[end].readers;
      break;
    case Verb::kStartPoller:
      ++ends_[end].pollers;
      break;
    case Verb::kStartFlood:
      ends_[end].floods = true;
      break;
    case Verb::kDrinkFlood:
      ends_[end ^ 1].floods = false;
      say(end, "drank both floods");
      for (int task = 0; task < 2; ++task) say(end ^ 1, "flood sent");
      break;
    case Verb::kCount:
      break;
  }
  for (std::size_t each = 0; each < ends_.size(); ++each) wake(each);
  return std::exchange(transcript_, {});
}

void Reference::connect() {
  if (!listens_ || unaccepted_.size() == kBacklog) {
    transcript_.insert("connect: refused");
    return;
  }
  transcript_.insert("connect: success");
  ends_.resize(ends_.size() + 2);
  ends_[ends_.size() - 2].is_held = true;
  unaccepted_.push_back(ends_.size() - 1);
}

void Reference::accept() {
  if (unaccepted_.empty()) {
    transcript_.insert(listens_ ? "accept: would block" : "accept: not open");
    return;
  }
  ends_[unaccepted_.front()].is_held = true;
  say(unaccepted_.front(), "accepted, with the listener's sizes");
  unaccepted_.pop_front();
}

void Reference::poll_all() {
  if (!unaccepted_.empty()) transcript_.insert("the listener is readable");
  for (std::size_t end = 0; end < ends_.size(); ++end) {
    const End& self = ends_[end];
    if (!self.is_held) continue;
    const bool failed = !self.error.empty();
    say(end, fmt::format("readable {}, writable {}, input ended {}, hung up {}, failed {}",
                         !self.inbox.empty() || ends_[end ^ 1].floods || self.input_is_over(),
                         !self.floods, self.input_is_over(),
                         failed || (self.input_is_over() && self.output_shut), failed));
  }
}

void Reference::send(std::size_t end, std::size_t bytes) {
  End& self = ends_[end];
  End& peer = ends_[end ^ 1];
  if (!self.error.empty()) return say(end, self.error);
  if (self.output_shut) return say(end, "broken pipe");

  say(end, fmt::format("sent {}", bytes));
  if (peer.is_closed) {
    self.error = "broken pipe";  // It takes one send into the void to learn of it.
    return;
  }
  peer.inbox += letters(end, self.sent, bytes);
  ++peer.unread_sends;
  self.sent += bytes;
  if (peer.input_shut && peer.output_shut) {
    peer.error = "aborted";
    self.error = "reset";
  }
}

std::string Reference::receive(std::size_t end, std::size_t bytes, bool peek) {
  End& self = ends_[end];
  if (self.inbox.empty()) {
    if (self.input_ended) return "end of stream";
    if (!self.error.empty()) return self.error;
    return self.input_shut ? "end of stream" : "would block";
  }
  const std::string text = self.inbox.substr(0, bytes);
  if (!peek) self.inbox.erase(0, bytes);
  if (self.inbox.empty()) self.unread_sends = 0;
  return "got " + text;
}

void Reference::close(std::size_t end, bool resets) {
  End& self = ends_[end];
  End& peer = ends_[end ^ 1];
  // After a shutdown each way the connection is already over, and there is nothing to reset.
  const bool was_over = self.output_shut && peer.output_shut;
  self = {};
  self.is_closed = true;
  if (!peer.error.empty()) return;
  if (!resets) {
    peer.input_ended = true;
  } else if (!was_over) {
    peer.error = "reset";
  }
  if (std::exchange(peer.floods, false)) {
    for (int task = 0; task < 2; ++task) say(end ^ 1, "flood cut short");
  }
}

void Reference::wake(std::size_t end) {
  End& self = ends_[end];
  const auto is_readable = [&] { return !self.inbox.empty() || self.input_is_over(); };
  for (; self.readers != 0 && is_readable(); --self.readers) say(end, receive(end, 1, false));
  for (; self.pollers != 0 && is_readable(); --self.pollers) say(end, "poll woke");
}

}  // namespace weir::props
