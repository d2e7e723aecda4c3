#include "props/bypass/simulated_neighbour.h"

#include <algorithm>
#include <utility>

#include "backends/linux/pages.h"
#include "core/bypass/errors.h"
#include "core/bypass/local_link.h"
#include "core/transport/errors.h"

namespace weir::props {
namespace {

constexpr std::size_t kRegionBytes = protocol::Cursors::kRegionBytes;
constexpr std::size_t kDefaultCapacity = std::size_t{1} << 20;

}  // namespace

struct Neighbourhood::Memory {
  std::array<os::Pages, 2> regions{os::map_pages(kRegionBytes), os::map_pages(kRegionBytes)};
  std::array<int, 2> unanswered{};
  std::array<bool, 2> has_hung_up{};
};

class Neighbourhood::Neighbour final : public bypass::Neighbour {
 public:
  Neighbour(Neighbourhood& place, std::shared_ptr<Memory> memory, std::size_t own)
      : place_(place), memory_(std::move(memory)), own_(own), peer_(1 - own) {}
  Neighbour(const Neighbour&) = delete;
  Neighbour& operator=(const Neighbour&) = delete;
  ~Neighbour() override {
    memory_->has_hung_up[own_] = true;
    place_.rings_[peer_]();
  }

  [[nodiscard]] std::span<std::byte> own_region() const override { return region(own_); }
  [[nodiscard]] std::span<std::byte> peer_region() const override { return region(peer_); }
  [[nodiscard]] transport::Channel doorbell() const override { return 0; }

  void ring() override {
    ++memory_->unanswered[peer_];
    place_.rings_[peer_]();
  }

  Answer answer() override {
    if (std::exchange(memory_->unanswered[own_], 0) == 0) {
      return memory_->has_hung_up[peer_] ? Answer::kHungUp : Answer::kSilent;
    }
    if (memory_->has_hung_up[peer_]) place_.rings_[own_]();  // It is still ready.
    return Answer::kRang;
  }

  Result<std::span<std::byte>> map(transport::RemoteAddress /*start*/,
                                   std::size_t /*bytes*/) override {
    return transport::kUnsupported;
  }
  Status back(std::span<std::byte> /*bytes*/) override { return {}; }
  void discard(std::span<std::byte> /*bytes*/) override {}

 private:
  [[nodiscard]] std::span<std::byte> region(std::size_t end) const {
    return {static_cast<std::byte*>(memory_->regions[end].get()), kRegionBytes};
  }

  Neighbourhood& place_;
  const std::shared_ptr<Memory> memory_;
  const std::size_t own_;
  const std::size_t peer_;
};

class Neighbourhood::Search final : public bypass::Search {
 public:
  Search(Neighbourhood& place, const bypass::Terms& terms)
      : place_(place), own_(index_of(terms.role)), capacity_(terms.sizes.send_buffer_bytes) {
    place_.searches_[own_] = this;
    Search* const peer = place_.searches_[1 - own_];
    if (peer == nullptr || peer->link_) return;
    const auto memory = std::make_shared<Memory>();
    open(memory);
    peer->open(memory);
  }
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;
  ~Search() override { place_.searches_[own_] = nullptr; }

  std::optional<Outcome> step(transport::Time /*now*/) override {
    if (!link_) return std::nullopt;
    return Outcome(std::move(link_));
  }
  [[nodiscard]] Error obstacle() const override { return bypass::kNoWeirAtPeer; }

 private:
  void open(const std::shared_ptr<Memory>& memory) {
    place_.last_[own_] = memory;
    link_ = std::make_unique<bypass::LocalLink>(
        std::make_unique<Neighbour>(place_, memory, own_),
        capacity_ != 0 ? std::min(capacity_, kDefaultCapacity) : kDefaultCapacity,
        protocol::RingBudget{place_.used_bytes_, SIZE_MAX});
  }

  Neighbourhood& place_;
  const std::size_t own_;
  const std::size_t capacity_;
  std::unique_ptr<bypass::Link> link_;
};

std::unique_ptr<bypass::Search> Neighbourhood::search(const bypass::Terms& terms) {
  return std::make_unique<Search>(*this, terms);
}

void Neighbourhood::hang_up(bypass::Role role) {
  const std::size_t own = index_of(role);
  searches_[own] = nullptr;
  if (const std::shared_ptr<Memory> memory = last_[own].lock()) memory->has_hung_up[own] = true;
  rings_[1 - own]();
}

}  // namespace weir::props
