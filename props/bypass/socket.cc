#include "props/bypass/socket.h"

#include <chrono>
#include <utility>

#include "core/bypass/errors.h"

namespace weir::props {
namespace {

using namespace std::chrono_literals;
using transport::Time;

constexpr Duration kIdle = 3s;
constexpr Duration kSearchPause = 1s;

}  // namespace

// The process's task is woken only while it waits for something, so that it hides no lost wake-up.
class BypassSocket::Watcher final : public sockets::Watcher {
 public:
  explicit Watcher(BypassSocket& socket) : program_(socket.alarm), task_(socket.process.alarm) {}

  void wake() override {
    program_->wake();
    if (wakes_task) task_->wake();
  }

  bool wakes_task = true;

 private:
  const std::shared_ptr<Alarm> program_;
  const std::shared_ptr<Alarm> task_;
};

BypassSocket::BypassSocket(BypassProcess& process, const SimulatedTcp::Path& path,
                           const bypass::Terms& terms, Neighbourhood* neighbourhood, Judge judge)
    : process(process),
      mutex(process.runtime.make_mutex()),
      alarm(std::make_shared<Alarm>(process.runtime)),
      tcp(path,
          [this] {
            has_tcp_news_ = true;
            wake_from_kernel();
          }),
      judge(std::move(judge)),
      terms_(terms),
      neighbourhood_(neighbourhood),
      watcher_(std::make_shared<Watcher>(*this)) {
  process.add(*this);
  if (neighbourhood == nullptr) return;
  neighbourhood->add_end(terms.role, [this] {
    has_rung_ = true;
    wake_from_kernel();
  });
}

// Only a task can wait for the alarm's mutex.
void BypassSocket::wake_from_kernel() {
  if (!process.is_killed) process.simulation.spawn(process.id, "kernel", [this] { alarm->wake(); });
}

void BypassSocket::on_killed() {
  if (neighbourhood_ != nullptr) neighbourhood_->hang_up(terms_.role);
  tcp.close();
}

bypass::Bypass* BypassSocket::bypass() {
  if (bypass_ && !link_ && bypass_->is_finished()) bypass_.reset();
  return bypass_ ? &*bypass_ : nullptr;
}

void BypassSocket::note_call() {
  const Time now = process.runtime.now();
  const bool was_idle = now >= std::exchange(busy_until_, now + kIdle);
  if (was_idle || (!bypass_ && !search_ && wants_bypass_ && now >= search_at_)) {
    process.alarm->wake();
  }
}

Result<BypassSocket::Sent> BypassSocket::send(bypass::Pieces& pieces, bool takes_detour) {
  if (bypass() == nullptr) {
    const Status status = tcp.send(pieces);
    if (!status && status.error().code() != std::errc::operation_would_block) return status.error();
    return pieces.remaining() == 0 ? Sent::kAll : Sent::kBlocked;
  }
  if (takes_detour) bypass_->take_detour();
  const std::uint64_t before = bypass_->bytes_sent();
  const Result<Sent> sent = bypass_->send(pieces);
  sent_by_link += bypass_->bytes_sent() - before;
  return sent;
}

Status BypassSocket::receive(bypass::Pieces& pieces, bool peeks) {
  if (bypass() != nullptr) return peeks ? bypass_->peek(pieces) : bypass_->receive(pieces);
  return peeks ? tcp.peek(pieces, pieces.remaining()) : tcp.receive(pieces, pieces.remaining());
}

bool BypassSocket::is_ready(bool for_output) {
  if (bypass() == nullptr) {
    const bypass::Tcp::Sample sample = tcp.sample();
    return for_output ? sample.is_writable : sample.unread != 0 || sample.has_fin;
  }
  if (std::exchange(has_rung_, false) && link_) link_->answer_doorbell();
  const bypass::Bypass::Readiness readiness =
      bypass_->poll({!for_output, for_output, true, std::exchange(has_tcp_news_, false)});
  return for_output ? readiness.is_writable || readiness.has_failed : readiness.is_readable;
}

std::size_t BypassSocket::unread() {
  return bypass() != nullptr ? bypass_->unread() : tcp.sample().unread;
}

void BypassSocket::shut_output() {
  if (bypass() == nullptr) return tcp.send_fin();
  bypass_->shut_output();
  begin_to_leave();
}

void BypassSocket::shut_input() {
  tcp.shut_input();
  wants_bypass_ = false;
  if (bypass() != nullptr) bypass_->shut_input();
}

void BypassSocket::close() {
  is_closed_ = true;
  wants_bypass_ = false;
  if (bypass() != nullptr) bypass_->close();
  if (!link_) tcp.close();
  begin_to_leave();
}

void BypassSocket::abort() {
  bypass() != nullptr ? bypass_->abort() : tcp.reset();
  close();
}

void BypassSocket::depart() {
  wants_bypass_ = false;
  has_departed = true;
  if (bypass() != nullptr) bypass_->depart();
  begin_to_leave();
}

void BypassSocket::begin_to_leave() {
  alarm->wake();
  process.alarm->wake();
}

bool BypassSocket::tend() {
  const transport::Lock lock(*mutex);
  const Time now = process.runtime.now();
  if (!wants_bypass_ || now >= busy_until_) {
    search_.reset();
  } else if (bypass() == nullptr) {
    search(now);
  }
  if (link_) tend_bypass(now);
  return search_ || link_;
}

void BypassSocket::search(Time now) {
  std::optional<bypass::Search::Outcome> outcome;
  if (!search_) {
    if (now < search_at_) return;
    watcher_->wakes_task = true;
    auto search = neighbourhood_ != nullptr ? neighbourhood_->search(terms_)
                                            : process.finder().search(terms_, watcher_);
    if (search) {
      search_ = std::move(*search);
    } else {
      outcome.emplace(search.error());
    }
  }
  if (search_) {
    outcome = search_->step(now);
    obstacle = search_->obstacle();
  }
  if (!outcome) return;
  search_.reset();
  if (!*outcome) {
    obstacle = outcome->error();
    search_at_ = now + kSearchPause;
    judge.tell("has no bypass: {}", obstacle->message());
    judge.reach_if(bypass::is(*obstacle, bypass::kWrongKey), Rare::kBypassWrongKey);
    judge.reach_if(bypass::is(*obstacle, bypass::kPortTaken), Rare::kBypassSquatted);
    return alarm->wake();
  }

  link_ = std::move(**outcome);
  state_.emplace(*link_);
  bypass_.emplace(*state_, tcp, static_cast<Leftovers&>(*this), link_.get(), process.runtime,
                  bypass::Tuning{});
  judge.tell("opens a bypass");
  judge.reach_if(neighbourhood_ != nullptr, Rare::kBypassInSharedMemory);
  judge.reach_if(++links_opened == 2, Rare::kBypassReopened);
  judge.reach_if(tcp.receivers + tcp.senders != 0, Rare::kBypassBesideKernelCall);
  judge.reach_if(terms_.sizes.receive_buffer_bytes == 0 && link_->window() < (256 << 10),
                 Rare::kBypassSmallRing);
  alarm->wake();
}

void BypassSocket::tend_bypass(Time now) {
  if (now >= busy_until_ && bypass_->has_link()) {
    bypass_->depart_at_leisure();
    alarm->wake();
  }
  watcher_->wakes_task = bypass_->is_waiting_for_peer();
  if (bypass_->tend(
          {.will_sleep = watcher_->wakes_task && neighbourhood_ == nullptr, .has_tcp_news = true}))
    alarm->wake();
  if (!bypass_->is_over()) return;

  bypass_->release_link();
  judge.tell("closes its bypass, with {} bytes left over", bypass_->unread_in_ring());
  link_.reset();
  search_at_ = now + kSearchPause;
  if (is_closed_) tcp.close();
  alarm->wake();
}

Result<std::span<std::byte>> BypassSocket::make_room(std::size_t bytes) {
  judge.reach_if(!is_closed_, Rare::kBypassLeftovers);
  leftovers_.assign(bytes, {});
  return std::span(leftovers_);
}

void BypassSocket::forget_bypass() {
  bypass_.reset();
  link_.reset();
  search_.reset();
}

}  // namespace weir::props
