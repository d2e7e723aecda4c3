#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

namespace weir::posix {

// Counts the processes that hold a socket. A bypass opens only while there is one, so every process
// that could use the socket has the bypass too. One that is killed, or that Weir cannot follow,
// stays counted, and the connection stays on TCP. The socket's lock guards this.
class Holders {
 public:
  using Cell = std::atomic<std::uint64_t>;

  // Memory that a fork will share, for the counts of so many sockets. It takes no descriptor.
  class Cells {
   public:
    explicit Cells(std::size_t count) : left_(count) {}
    std::shared_ptr<Cell> take();

   private:
    std::shared_ptr<Cell> next_;
    std::size_t left_;
  };

  [[nodiscard]] bool has_cell() const { return cell_ != nullptr; }

  // Before a fork, and before the socket goes to another program.
  void add_child(Cells& cells);
  void add_stranger();

  [[nodiscard]] bool is_alone() const;

  // For a bypass. False unless this process is alone.
  bool claim();

  // This process lets go. True if it was the last.
  bool leave();

  // After an exec has failed. False if a bypass has opened since leave().
  bool rejoin();

 private:
  // The low half counts holders, and the high half claims.
  static constexpr std::uint64_t kClaim = std::uint64_t{1} << 32;

  std::shared_ptr<Cell> cell_;  // From the first fork on.
  std::uint64_t claims_at_leave_ = 0;
  bool has_left_ = false;
  bool has_stranger_ = false;
};

}  // namespace weir::posix
