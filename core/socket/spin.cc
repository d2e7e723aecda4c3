#include "core/socket/spin.h"

#include <algorithm>
#include <utility>

namespace weir::sockets {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;

// In longest spins. A few may fail in a row, and a yield that loses a whole time slice to another
// program is paid off before the next.
constexpr int kMostCredit = 4;
constexpr int kMostDebt = 200;

// So many sleeps earn one more trial.
constexpr int kSleepsToATrial = 32;

// An end that has caught up with a stream stays away from its cursor for this long. Or the cursor's
// cache line would cross between the cores for each message, and the other end wait for it.
constexpr Duration kStreamPause = std::chrono::microseconds(2);

}  // namespace

void SpinAccount::note_wait(std::uint64_t sent, std::uint64_t received, bool shares_processor) {
  const std::uint64_t output = sent - std::exchange(sent_, sent);
  const std::uint64_t input = received - std::exchange(received_, received);
  is_one_way_.store(output == 0 || input == 0, kRelaxed);
  shares_processor_.store(shares_processor, kRelaxed);
  // A long yield was well spent if it let the peer move many bytes: a nanosecond for each.
  if (shares_processor) {
    const Duration earned(std::min<std::uint64_t>(output + input, INT32_MAX));
    const Duration balance = balance_.load(kRelaxed);
    if (balance <= Duration::zero()) balance_.store(balance + earned, kRelaxed);
  }
}

void SpinAccount::add(Duration amount, Duration longest_spin) {
  const Duration most = kMostCredit * longest_spin;
  const Duration balance = std::min(balance_.load(kRelaxed), most) + amount;
  balance_.store(std::clamp(balance, -kMostDebt * longest_spin, most), kRelaxed);
}

void Spin::consult(SpinAccount* account) {
  if (account == nullptr) return;
  if (account_ == nullptr) account_ = account;
  yields_ |= account->shares_processor_.load(kRelaxed);
}

bool Spin::turn_beside_peer(transport::Time now) {
  if (state_ == State::kOver) return false;
  const bool is_first = std::exchange(state_, State::kSpinning) == State::kFresh;
  if (is_first && account_->balance_.load(kRelaxed) <= Duration::zero()) {
    settle(start_, longest_ / kSleepsToATrial);
    return false;
  }
  if (now - start_ >= longest_) {
    settle(now, Duration::zero());
    return false;
  }
  if (yields_) {
    runtime_->yield();  // The peer can do nothing while this task runs.
  } else if (is_first && account_->is_one_way_.load(kRelaxed)) {
    while (runtime_->now() - now < kStreamPause) runtime_->pause();
  } else {
    runtime_->pause();
  }
  return true;
}

void Spin::settle(transport::Time now, Duration earned) {
  account_->add(earned - (now - start_), longest_);
  state_ = State::kOver;
}

}  // namespace weir::sockets
