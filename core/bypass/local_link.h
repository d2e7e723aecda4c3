#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "core/bypass/link.h"
#include "core/protocol/shared_ring.h"
#include "core/transport/shared_memory.h"

namespace weir::bypass {

// A process on this host that has proved to hold the other TCP end. Each region has
// protocol::Cursors::kRegionBytes, and memory for its first page.
class Neighbour : public transport::SharedMemory {
 public:
  [[nodiscard]] virtual std::span<std::byte> own_region() const = 0;
  [[nodiscard]] virtual std::span<std::byte> peer_region() const = 0;

  [[nodiscard]] virtual transport::Channel doorbell() const = 0;
  virtual void ring() = 0;

  enum class Answer : std::uint8_t { kSilent, kRang, kHungUp };
  virtual Answer answer() = 0;
};

// A link in shared memory, where a byte or a notice lands as it is stored, and outlives its sender.
// A forked child's copy can take the news, post notices and read, whatever the parent did since.
class LocalLink final : public Link {
 public:
  // At most `capacity` of this end's bytes will be unread.
  LocalLink(std::unique_ptr<Neighbour> neighbour, std::size_t capacity,
            protocol::RingBudget budget);

  [[nodiscard]] Medium medium() const override { return Medium::kSharedMemory; }

  // The ring's own cursors say how much room there is.
  [[nodiscard]] std::uint64_t window() const override { return kBoundless; }

  OutputNews output_news(const SenderNotice& posted) override;
  InputNews input_news(const ReaderNotice& posted) override;
  [[nodiscard]] bool is_lost() override { return state_ != State::kUp; }
  void post(const SenderNotice& notice) override;
  void post(const ReaderNotice& notice) override;

  std::span<std::byte> writable(std::size_t wanted) override;
  void commit(std::size_t bytes) override { rings_.writer.commit(bytes); }
  std::span<const std::byte> readable(std::uint64_t position) override;
  void release(std::uint64_t position, std::size_t bytes) override;

  void watch(bool input, bool output) override;
  void on_peer_gone() override;
  [[nodiscard]] transport::Channel doorbell() const override;
  void answer_doorbell() override;

  void mark_sending(bool is_sending) override;
  [[nodiscard]] bool may_peer_be_sending() const override { return from_peer_.is_sending != 0; }
  bool shares_processor(int processor) override { return rings_.shares_processor(processor); }

 private:
  static constexpr std::uint64_t kBoundless = std::uint64_t{1} << 62;

  enum class State : std::uint8_t { kUp, kPeerHasGone, kBroken };

  // A notice that its reader finds whole, also if its writer dies while it changes. It holds all
  // but the count that moves with each byte, so it changes only with a turn or a stage.
  class Board {
   public:
    struct Words {
      std::uint64_t turn, offset, bytes, stage;
    };

    void write(const Words& words);

    // `meanwhile` runs while those words are current. Nothing if they never keep still.
    template <typename Meanwhile>
    std::optional<Words> read(Meanwhile meanwhile) const;

   private:
    std::atomic<std::uint64_t> version_;  // Its lowest bit says which copy is current.
    std::array<std::array<std::atomic<std::uint64_t>, 4>, 2> copies_;
  };

  // It lies behind the Cursors, and like them is written by the peer of the region's owner.
  struct Notices {
    alignas(protocol::Cursors::kApart) Board sender;
    alignas(protocol::Cursors::kApart) Board reader;
    alignas(protocol::Cursors::kApart) std::atomic<std::uint32_t> is_sending;
  };

  static Notices& notices_in(std::span<std::byte> region);
  bool check(const Status& status);

  const std::unique_ptr<Neighbour> neighbour_;
  protocol::SharedRings rings_;
  const protocol::Cursors& cursors_;  // From the peer.
  const Notices& from_peer_;
  Notices& to_peer_;

  State state_ = State::kUp;
  SenderNotice posted_output_;
  ReaderNotice posted_input_;
  SenderNotice heard_output_;  // The peer's.
  ReaderNotice heard_input_{.limit = kBoundless};
};

}  // namespace weir::bypass
