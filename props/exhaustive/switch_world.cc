#include "props/exhaustive/switch_world.h"

namespace weir::props::exhaustive {
namespace {

using protocol::ReaderNotice;
using protocol::SenderNotice;
using Kind = protocol::InputSwitch::Source::Kind;
using Route = protocol::OutputSwitch::Route;
using End = SwitchWorld::Tcp::End;
using Sending = SwitchWorld::Sender::Call;
using Reading = SwitchWorld::Reader::Call;
using enum SwitchWorld::Actor;

constexpr bool kDue = true;
constexpr bool kMay = false;

// The steps that one world can take. Each changes `next_`, which starts as a copy of it.
class Steps {
 public:
  using Visit = std::function<void(const SwitchWorld::Step&, const SwitchWorld&)>;

  Steps(const SwitchBounds& bounds, const SwitchWorld& world, const Visit& visit)
      : bounds_(bounds), now_(world), next_(world), visit_(visit) {}

  void take_all() {
    if (now_.reader.call == Reading::kDone) return;
    if (now_.sender.call != Sending::kGone) {
      send();
      tend_output();
      end_sender();
    }
    if (now_.reader.call == Reading::kWithoutWeir) {
      step({"reads without Weir", kReader, kDue}, true, [&] { read_from_kernel(); });
    } else {
      read();
      tend_input();
    }
    carry_tcp();
    if (bounds_.is_rdma) carry_rdma();
  }

 private:
  template <typename Change>
  void step(const SwitchWorld::Step& step, bool is_possible, Change change) {
    if (!is_possible) return;
    change();
    if (next_ == now_) return;
    forget_the_dead();
    visit_(step, next_);
    next_ = now_;
  }

  // Histories that differ only in what nobody can read again are one state.
  void forget_the_dead() {
    if (next_.sender.call == Sending::kGone) {
      next_.sender.output = {};
      next_.sender.is_child = false;
      next_.to_reader.acknowledged = {};
      if (bounds_.is_rdma) next_.to_sender = {};
    }
    if (next_.reader.call == Reading::kDone && next_.broken_rule == nullptr) {
      next_ = SwitchWorld(bounds_);
      next_.reader.call = Reading::kDone;
    }
  }

  void require(bool holds, const char* rule) {
    if (!holds) next_.broken_rule = rule;
  }

  // The sender.

  void send() {
    const protocol::OutputSwitch& output = now_.sender.output;
    SwitchWorld::Sender& sender = next_.sender;
    const bool has_more = now_.sender.call == Sending::kNone && now_.sender.offered < bounds_.bytes;

    step({"enters the kernel to send", kSender, kDue}, has_more && output.route() == Route::kTcp,
         [&] { sender.call = Sending::kInKernel; });
    step({"sends by TCP", kSender, kDue}, now_.sender.call == Sending::kInKernel, [&] {
      if (next_.tcp.end == End::kNone) next_.tcp.written.push(sender.offered);
      sender.accepted = ++sender.offered;
      sender.call = Sending::kNone;
    });

    const bool is_on_tcp = output.route() == Route::kTcp;
    step({"sends by the bypass", kSender, !is_on_tcp}, has_more && output.room() != 0, [&] {
      is_on_tcp ? sender.output.move(next_.tcp.written.size(), 1) : sender.output.sent(1);
      next_.ring.push(sender.offered++);
      require(next_.ring.size() - next_.reader.received_from_ring <= bounds_.ring_bytes,
              "it overwrote a byte that was unread");
      if (bounds_.is_rdma) sender.accepted = sender.offered;
      if (!bounds_.is_rdma) sender.call = Sending::kWroteRing;
    });
    step({"comes back to TCP", kSender, has_more && output.room() == 0}, true,
         [&] { sender.output.come_back(); });
  }

  void tend_output() {
    SwitchWorld::Sender& sender = next_.sender;
    const bool has_link = now_.sender.has_link;
    const auto take_news = [&] {
      const ReaderNotice& heard = next_.to_sender.landed;
      sender.output.on_news(next_.to_reader.acknowledged, heard);
      require(heard.stage == ReaderNotice::Stage::kReading || sender.output.room() == 0,
              "it would go on with the bypass although the reader is leaving");
    };
    const bool is_posted = now_.to_reader.posted == now_.sender.output.notice();
    step({"posts its notice", kSender, kDue}, has_link || !bounds_.is_rdma,
         [&] { post(next_.to_reader, sender.output.notice()); });
    step({"takes the news", kSender, kDue}, true, [&] {
      take_news();
      if (sender.call != Sending::kWroteRing || !is_posted) return;
      if (sender.output.route() != Route::kReset) sender.accepted = sender.offered;
      sender.call = Sending::kNone;
    });

    const bool is_peer_gone = !now_.reader.has_link && (bounds_.is_rdma || is_posted);
    step({"finds the link lost", kSender, kDue}, has_link && (is_peer_gone || !now_.is_link_up),
         [&] {
           next_.may_be_reset |= !now_.is_link_up;  // An outage that outlasts its patience.
           sender.has_link = false;
           take_news();
           sender.output.on_link_lost();
         });
  }

  void end_sender() {
    SwitchWorld::Sender& sender = next_.sender;
    const Route route = now_.sender.output.route();
    const bool is_idle = now_.sender.call == Sending::kNone;
    const auto close = [&](End end) {
      if (next_.tcp.end == End::kNone) next_.tcp.end = end;
      sender.call = Sending::kGone;
      sender.has_link = false;
    };
    step({"retires, as for an exec", kSender, kMay}, is_idle, [&] { sender.output.retire(); });
    step({"begins to close", kSender, kDue}, is_idle && now_.sender.offered == bounds_.bytes, [&] {
      sender.output.retire();
      sender.call = Sending::kClosing;
    });
    step({"sends its FIN", kSender, kDue},
         now_.sender.call == Sending::kClosing && route == Route::kTcp,
         [&] { close(End::kFinSent); });
    step({"resets", kSender, kDue}, route == Route::kReset, [&] {
      require(sender.output.status().error().code() == std::errc::connection_reset,
              "it took an honest reader's notice for a bad one");
      close(End::kResetSent);
    });

    // In shared memory a send that finds a loss resets before it returns.
    const bool lingers = bounds_.is_rdma && route != Route::kTcp;
    const bool may_die = bounds_.sender_may_be_killed && (lingers || route != Route::kReset);
    step({"is killed", kSender, kMay}, may_die, [&] {
      next_.may_be_reset |= lingers;
      close(lingers ? End::kResetSent : End::kFinSent);
    });
    step({"is killed, and its child goes on", kSender, kMay},
         may_die && bounds_.sender_has_forked && !now_.sender.is_child &&
             now_.sender.call != Sending::kInKernel,
         [&] {
           next_.may_be_reset |= lingers;
           sender.is_child = true;
           sender.has_link = false;
           sender.call = Sending::kNone;
           // What the parent counted and never told, the reader may have given up waiting for.
           next_.may_be_reset |= next_.to_reader.acknowledged.sent != next_.ring.size();
           sender.output.on_news(next_.to_reader.acknowledged, next_.to_sender.landed);
           sender.output.on_link_lost();
         });
  }

  // The reader.

  void receive(std::uint8_t byte) {
    require(byte == next_.reader.received++, "it read a byte out of its place");
  }

  void see_end() {
    require(next_.reader.received >= next_.sender.accepted, "it saw a clean end behind a loss");
    next_.reader.call = Reading::kDone;
  }

  void see_reset() {
    const ReaderNotice& notice = next_.reader.input.notice();
    const bool has_left_bytes = notice.stage == ReaderNotice::Stage::kLeft && next_.has_hurried &&
                                notice.taken != next_.ring.size();
    require(next_.may_be_reset || has_left_bytes,
            "it was reset for no reason that the promises allow");
    next_.reader.call = Reading::kDone;
  }

  // Returns whether the call returns.
  bool read_from_kernel() {
    SwitchWorld::Tcp& tcp = next_.tcp;
    if (tcp.read < tcp.arrived) {
      receive(tcp.written[tcp.read++]);
      return true;
    }
    if (tcp.end == End::kFin) see_end();
    if (tcp.end == End::kReset) see_reset();
    return false;
  }

  void read() {
    SwitchWorld::Reader& reader = next_.reader;
    const Kind kind = now_.reader.input.source().kind;
    const bool is_idle = now_.reader.call == Reading::kNone;

    step({"enters the kernel to read", kReader, kDue}, is_idle && kind == Kind::kKernel,
         [&] { reader.call = Reading::kInKernel; });
    step({"reads in the kernel", kReader, kDue}, !is_idle, [&] {
      if (!read_from_kernel()) return;
      reader.call = Reading::kNone;
    });
    for (std::uint64_t bytes = 1; is_idle && bytes <= now_.reader.input.source().bytes; ++bytes) {
      step({kind == Kind::kTcp ? "reads from TCP" : "reads from the ring", kReader, kDue}, true,
           [&] {
             for (std::uint64_t i = 0; i < bytes; ++i) {
               if (kind == Kind::kTcp) {
                 require(read_from_kernel(), "it counted on bytes that TCP does not have");
               } else {
                 receive(next_.ring[reader.received_from_ring++]);
               }
             }
             reader.input.read(bytes);
           });
    }
    step({"is told of the end", kReader, kDue}, is_idle && kind == Kind::kEnd, [&] { see_end(); });
    step({"is told of a reset", kReader, kDue},
         is_idle && (kind == Kind::kReset || (kind == Kind::kWait && now_.tcp.end == End::kReset)),
         [&] {
           require(reader.input.status().error().code() != std::errc::protocol_error,
                   "it took an honest sender's notice for a bad one");
           see_reset();
         });
  }

  void tend_input() {
    SwitchWorld::Reader& reader = next_.reader;
    const protocol::InputSwitch& input = now_.reader.input;
    const bool has_link = now_.reader.has_link;
    const auto take_news = [&] {
      reader.input.on_news({next_.tcp.arrived, next_.tcp.end == End::kFin},
                           next_.to_sender.acknowledged, next_.to_reader.landed);
    };
    const auto lose_link = [&] {
      reader.has_link = false;
      take_news();
      reader.input.on_link_lost();
    };
    step({"grants a turn", kReader, kMay}, input.can_grant() && now_.reader.call == Reading::kNone,
         [&] { reader.input.grant(next_.tcp.read); });
    step({"posts its notice", kReader, kDue},
         (has_link && now_.sender.call != Sending::kGone) || !bounds_.is_rdma,
         [&] { post(next_.to_sender, reader.input.notice()); });
    step({"takes the news", kReader, kDue}, true, take_news);

    const bool is_peer_gone = !now_.sender.has_link;
    step({"finds the link lost", kReader, kDue}, has_link && (is_peer_gone || !now_.is_link_up),
         [&] {
           next_.may_be_reset |= !now_.is_link_up;
           lose_link();
         });

    step({"recalls", kReader, kMay}, bounds_.reader_may_leave, [&] {
      reader.is_leaving = true;
      reader.input.recall();
    });
    step({"waits no longer for the sender", kReader, kDue},
         now_.reader.is_leaving && input.notice().stage != ReaderNotice::Stage::kLeft, [&] {
           next_.has_hurried = true;
           reader.input.leave();
         });
    step({"closes the link", kReader, kDue}, input.has_left(), [&] { reader.has_link = false; });
    step({"becomes a program without Weir", kReader, kMay},
         now_.reader.is_leaving && input.has_left() && now_.reader.call == Reading::kNone &&
             input.status(),
         [&] {
           reader.has_link = false;
           reader.call = input.unread_in_ring() == 0 ? Reading::kWithoutWeir : Reading::kDone;
         });
    step({"is killed, and its child goes on", kReader, kMay},
         bounds_.reader_has_forked && has_link && now_.reader.call == Reading::kNone, [&] {
           reader.is_leaving = true;
           if (!bounds_.is_rdma) {
             reader.has_link = false;
             return reader.input.recall();
           }
           // The sender cannot tell which of its bytes the child can reach.
           next_.may_be_reset |= input.notice().turn != 0;
           lose_link();
         });
  }

  // The network.

  template <typename Notice>
  void post(SwitchWorld::Lane<Notice>& lane, const Notice& notice) {
    if (lane.posted == notice) return;
    if (!bounds_.is_rdma) {
      lane.posted = lane.landed = lane.acknowledged = notice;
    } else if (now_.is_link_up && lane.posted == lane.landed) {
      lane.posted = notice;
    }
  }

  void carry_tcp() {
    SwitchWorld::Tcp& tcp = next_.tcp;
    const bool has_more = now_.tcp.arrived < now_.tcp.written.size();
    step({"delivers a TCP byte", kNetwork, kDue}, has_more && now_.tcp.end != End::kReset,
         [&] { ++tcp.arrived; });
    step({"delivers the FIN", kNetwork, kDue}, !has_more && now_.tcp.end == End::kFinSent,
         [&] { tcp.end = End::kFin; });
    step({"delivers the reset", kNetwork, kDue}, now_.tcp.end == End::kResetSent,
         [&] { tcp.end = End::kReset; });
  }

  // What is on its way may land after its sender has closed the link, and need not.
  template <typename Notice>
  void carry(SwitchWorld::Lane<Notice>& lane, bool has_source, bool has_target) {
    step({"lands a notice", kNetwork, has_source}, has_target, [&] { lane.landed = lane.posted; });
    step({"acknowledges a notice", kNetwork, kDue}, now_.is_link_up && has_source && has_target,
         [&] { lane.acknowledged = lane.landed; });
  }

  void carry_rdma() {
    const bool has_both = now_.sender.has_link && now_.reader.has_link;
    carry(next_.to_reader, now_.sender.has_link, now_.reader.has_link);
    carry(next_.to_sender, now_.reader.has_link, now_.sender.has_link);
    step({"fails the queue pair", kNetwork, kMay}, has_both && bounds_.link_may_fail, [&] {
      next_.is_link_up = false;
      next_.to_reader.posted = next_.to_reader.landed;
      next_.to_sender.posted = next_.to_sender.landed;
    });
    step({"lets the ends dial again", kNetwork, kMay}, has_both && !now_.is_link_up,
         [&] { next_.is_link_up = true; });
  }

  const SwitchBounds& bounds_;
  const SwitchWorld& now_;
  SwitchWorld next_;
  const Visit& visit_;
};

}  // namespace

SwitchWorld::SwitchWorld(const SwitchBounds& bounds)
    : reader{protocol::InputSwitch(bounds.ring_bytes)} {
  to_sender.posted = to_sender.landed = to_sender.acknowledged = reader.input.notice();
}

void SwitchWorld::for_each_step(
    const SwitchBounds& bounds,
    const std::function<void(const Step&, const SwitchWorld&)>& visit) const {
  Steps(bounds, *this, visit).take_all();
}

const char* SwitchWorld::stalled_rule(unsigned busy_actors) const {
  if (reader.call == Reading::kDone || (busy_actors & kNetwork) != 0) return nullptr;
  if ((busy_actors & kSender) == 0 && sender.call != Sending::kGone) {
    return "the sender cannot go on while the reader is stopped";
  }
  if ((busy_actors & kReader) != 0) return nullptr;
  if (reader.is_leaving && !reader.input.has_left() && reader.input.status()) {
    return "the reader cannot leave while the sender is stopped";
  }
  return sender.call == Sending::kGone ? "the reader waits for ever" : nullptr;
}

std::size_t SwitchWorld::hash() const {
  std::size_t sum = 0;
  const auto add = [&](auto... values) {
    ((sum = (sum + static_cast<std::size_t>(values)) * 0x9e37'79b9'7f4a'7c15 + (sum >> 29)), ...);
  };
  for (const SenderNotice& each :
       {sender.output.notice(), to_reader.posted, to_reader.landed, to_reader.acknowledged}) {
    add(each.turn, each.tcp_end, each.sent, each.stage);
  }
  for (const ReaderNotice& each :
       {reader.input.notice(), to_sender.posted, to_sender.landed, to_sender.acknowledged}) {
    add(each.turn, each.limit, each.stage);
  }
  add(sender.call, sender.is_child, sender.has_link, sender.offered, sender.output.route(),
      sender.output.room());
  add(reader.call, reader.has_link, reader.is_leaving, reader.received, reader.input.source().kind,
      reader.input.source().bytes, reader.input.unread_in_ring(), reader.input.has_left());
  add(tcp.arrived, tcp.end, is_link_up, may_be_reset, has_hurried);
  return sum;
}

}  // namespace weir::props::exhaustive
