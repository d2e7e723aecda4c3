#include "core/posix/bypass_thread.h"

#include <algorithm>

#include "core/bypass/errors.h"
#include "core/posix/eligibility.h"
#include "core/posix/process.h"
#include "core/posix/reasons.h"
#include "core/settings/settings.h"
#include "core/transport/assert.h"

namespace weir::posix {
namespace {

using bypass::Medium;

constexpr Error kPaused =
    reasons::because("it was closed for an exec, a change of credentials or a lack of descriptors");

// A stateful firewall between two hosts forgets a TCP connection that stays silent.
constexpr Duration kDetourInterval = std::chrono::seconds(30);

}  // namespace

bool is_eager() { return settings::current().bypass == settings::Settings::Bypass::kEager; }

std::uint64_t busy_work() { return is_eager() ? 1 : 256 * KernelPath::kCallWeight; }

// Passes a search's or a link's wake-ups on to the socket's waits, and to the thread if it asked.
class BypassThread::Alarm final : public sockets::Watcher {
 public:
  Alarm(BypassThread& thread, const std::shared_ptr<TcpSocket>& socket)
      : tender(thread), socket_(socket) {}

  void wake() override {
    if (const std::shared_ptr<TcpSocket> socket = socket_.lock()) socket->wake();
    if (is_set.exchange(false)) tender.wake();
  }

  // Wakes the thread in any case.
  struct Tender final : sockets::Watcher {
    explicit Tender(BypassThread& thread) : thread(thread) {}

    void wake() override {
      if (!is_due.exchange(true)) thread.interrupt();
    }

    BypassThread& thread;
    std::atomic<bool> is_due = true;
  } tender;

  std::atomic<bool> is_set = true;

 private:
  const std::weak_ptr<TcpSocket> socket_;
};

BypassThread::Pause::Pause(BypassThread& thread, Duration timeout) : count_(thread.pauses_) {
  ++count_;
  if (!thread.is_running_) return;
  {
    const Inside inside;
    thread.interrupt();
  }
  poll_until(timeout, [&] { return !thread.is_running_; });
}

Status BypassThread::add(std::shared_ptr<TcpSocket> socket) {
  std::unique_ptr<transport::Task> ended;
  const std::scoped_lock lock(mutex_);
  if (!is_running_.exchange(true)) {
    Status started = pauses_ != 0                 ? kPaused
                     : has_descriptors_to_spare() ? Status{}
                                                  : reasons::kNoDescriptors;
    Result<std::unique_ptr<transport::Selector>> selector =
        started ? runtime_.make_selector() : started.error();
    if (selector) ended = std::exchange(task_, runtime_.spawn("bypass", [this] { run(); }));
    if (!selector || !task_) {
      is_running_ = false;
      return selector ? reasons::kNoThread : selector.error();
    }
    selector_ = std::move(*selector);
  }
  new_sockets_.push_back(std::move(socket));
  selector_->interrupt();
  return {};
}

void BypassThread::interrupt() {
  const std::scoped_lock lock(mutex_);
  if (selector_) selector_->interrupt();
}

void BypassThread::close_all_soon() {
  if (is_running_ && !closes_all_.exchange(true)) interrupt();
}

void BypassThread::before_fork() {
  step_mutex_.lock();
  finders_.before_fork();
}

void BypassThread::after_fork_in_parent() {
  finders_.after_fork_in_parent();
  step_mutex_.unlock();
}

void BypassThread::after_fork_in_child() {
  for (Job& job : jobs_) {
    auto* const open = std::get_if<Open>(&job.state);
    if (open == nullptr) continue;
    open->end->become_guest();
    open->end = nullptr;
  }
  step_mutex_.unlock();
}

void BypassThread::run() {
  for (channels_.clear();;) {
    std::unique_lock lock(step_mutex_);
    if (!take_new_jobs()) return;
    const Time deadline = step_jobs(channels_);
    lock.unlock();
    if (!jobs_.empty() || has_rdma_) selector_->wait(channels_, deadline);
  }
}

// False if the thread has nothing left to do.
bool BypassThread::take_new_jobs() {
  const std::scoped_lock lock(mutex_);
  for (std::shared_ptr<TcpSocket>& socket : std::exchange(new_sockets_, {})) {
    jobs_.push_back({.socket = socket, .alarm = std::make_shared<Alarm>(*this, socket)});
  }
  if (!jobs_.empty() || has_rdma_) return true;
  selector_.reset();
  is_running_ = false;
  Process::get().wakeups().clear();
  return false;
}

// `channels` holds those that are ready, and is given those to sleep on.
Time BypassThread::step_jobs(std::vector<transport::Channel>& channels) {
  const Time time = now();
  const bool is_tick = time >= next_tick_;
  if (is_tick) next_tick_ = time + kTick;
  const bool must_end = closes_all_.exchange(false) || pauses_ != 0;

  std::vector<transport::Channel> ready = std::exchange(channels, {});
  std::ranges::sort(ready);
  Time deadline = next_tick_;
  bool uses_rdma = false;
  jobs_.remove_if([&](Job& job) {
    bool is_due = job.alarm->tender.is_due.exchange(false) || is_tick || must_end;
    const std::size_t listed = channels.size();
    if (const auto* searching = std::get_if<Searching>(&job.state)) {
      searching->search->list_channels(channels);
      is_due |=
          time >= searching->search->next_step() ||
          std::any_of(channels.begin() + static_cast<std::ptrdiff_t>(listed), channels.end(),
                      [&](int channel) { return std::ranges::binary_search(ready, channel); });
      channels.resize(listed);
    }
    if (is_due && !step(job, time, is_tick, must_end)) return true;
    if (const auto* searching = std::get_if<Searching>(&job.state)) {
      searching->search->list_channels(channels);
      deadline = std::min(deadline, searching->search->next_step());
    }
    uses_rdma |= job.medium == Medium::kRdma;
    return false;
  });
  if (!uses_rdma && has_rdma_) {
    has_rdma_ = !finders_.close_rdma();
    deadline = std::min(deadline, time + std::chrono::milliseconds(1));
  }
  return deadline;
}

bool BypassThread::step(Job& job, Time now, bool is_tick, bool must_end) {
  const std::optional<std::uint64_t> work = job.socket->work();
  if (std::holds_alternative<Starting>(job.state)) {
    job.work_when_busy = work.value_or(0);
    job.busy_at = job.started_at = now;
    if (!must_end && !start_search(job)) return false;
  }
  must_end |= !work;
  const bool is_idle = work && has_gone_idle(job, *work, now);
  if (!std::holds_alternative<Open>(job.state) && !go_on_searching(job, now, must_end || is_idle))
    return false;
  const bool is_program_away =
      !work || (is_tick ? std::exchange(job.work_at_tick, *work) : job.work_at_tick) == *work;
  auto* const open = std::get_if<Open>(&job.state);
  if (open == nullptr) return true;
  open->departs |= must_end;
  open->is_idle |= is_idle;
  return tend(job, now, is_program_away);
}

// A quarter of the work that opens a bypass keeps it open for thrice as long.
bool BypassThread::has_gone_idle(Job& job, std::uint64_t work, Time now) {
  if (work - job.work_when_busy > busy_work() / 4) {
    job.work_when_busy = work;
    job.busy_at = now;
  }
  return now - job.busy_at >= kIdleTime;
}

bool BypassThread::start_search(Job& job) {
  const auto start = [&]() -> Result<std::unique_ptr<bypass::Search>> {
    const Result<bypass::Terms> terms = job.socket->terms();
    if (!terms) return terms.error();
    if (has_liburing()) return reasons::kConfined;
    if (jobs_.size() > finders_.most_links()) return reasons::kNoMemory;
    if (!has_descriptors_to_spare()) return reasons::kNoDescriptors;
    auto search = finders_.search_here(*terms, job.alarm);
    if (!bypass::is(search.error(), bypass::kPeerIsElsewhere)) return search;
    if (!settings::current().allows_rdma) return search;
    has_rdma_ = true;
    job.medium = Medium::kRdma;
    return finders_.search_by_rdma(*terms, job.alarm);
  };
  Result<std::unique_ptr<bypass::Search>> search = start();
  if (!search) {
    job.socket->stop_search(search.error());
    return false;
  }
  job.state = Searching{std::move(*search)};
  return true;
}

bool BypassThread::go_on_searching(Job& job, Time now, bool must_end) {
  const auto* const searching = std::get_if<Searching>(&job.state);
  if (must_end) {
    job.socket->stop_search(searching != nullptr ? searching->search->obstacle() : kPaused);
    return false;
  }
  job.alarm->is_set = true;
  std::optional<bypass::Search::Outcome> outcome = searching->search->step(now);
  if (!outcome) {
    // The peer has had time enough to become busy too.
    if (now - job.started_at >= kBusyTime / 2)
      job.socket->note_obstacle(searching->search->obstacle());
    return true;
  }
  const Result<std::shared_ptr<BypassEnd>> end =
      *outcome ? job.socket->attach(std::move(**outcome), {job.alarm, &job.alarm->tender})
               : outcome->error();
  if (!end) {
    job.socket->stop_search(end.error());
    return false;
  }
  job.state = Open{*end, now + kDetourInterval};
  return true;
}

bool BypassThread::tend(Job& job, Time now, bool is_program_away) {
  Open& open = std::get<Open>(job.state);
  job.alarm->is_set = true;
  const bool gives_up = open.awaits_peer_since != kNever &&
                        now - open.awaits_peer_since > 2 * TcpSocket::kLandingTime;
  const bool takes_detour = job.medium == Medium::kRdma && now >= open.next_detour;
  if (takes_detour) open.next_detour = now + kDetourInterval;
  const TcpSocket::Tended tended = job.socket->tend(
      *open.end, {is_program_away, takes_detour, open.is_idle, open.departs, gives_up});
  const bool awaits_peer = tended == TcpSocket::Tended::kAwaitsPeer;
  open.awaits_peer_since =
      awaits_peer && open.departs ? std::min(open.awaits_peer_since, now) : kNever;
  if (!awaits_peer && !is_program_away) job.alarm->is_set = false;
  if (tended != TcpSocket::Tended::kOver) return true;
  if (job.medium == Medium::kRdma) open.end->file().stop_owning();
  job.socket->destroy_link(*open.end);
  return false;
}

}  // namespace weir::posix
