#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "core/bypass/finder.h"
#include "core/bypass/tcp.h"
#include "core/posix/file.h"

namespace weir::posix {

// The kernel's socket under a file, for a bypass. The file's lock guards it.
class KernelTcp final : public bypass::Tcp {
 public:
  // What all processes that hold the socket must agree on.
  struct Shared {
    std::uint64_t inode;
    bypass::Role role;
    bool hides_linger = false;
    ::linger programs_linger{};
  };

  KernelTcp(const File& file, Shared& shared) : file_(file), shared_(shared) {}

  Sample sample() override;
  std::optional<std::uint64_t> bytes_read() override;
  std::optional<std::uint64_t> bytes_written() override;
  Status send(bypass::Pieces& pieces) override;
  Status receive(bypass::Pieces& pieces, std::size_t most) override;
  Status peek(bypass::Pieces& pieces, std::size_t most) override;
  void send_fin() override;
  void reset_on_close(bool resets) override;
  void reset() override;

  // As of the last sample.
  [[nodiscard]] bool has_urgent_data() const { return has_urgent_data_; }

  // The program's SO_LINGER. The second is for when the kernel has just taken a new one.
  [[nodiscard]] ::linger linger() const;
  void on_linger_changed();

  // Resets the connection under any descriptor, so that both ends get ECONNRESET.
  static void reset(int fd);

 private:
  Status receive(bypass::Pieces& pieces, std::size_t most, int flags);
  [[nodiscard]] int fd() const { return file_.number(); }

  // A raw system call may have closed the number, which may now be another file's.
  [[nodiscard]] bool is_still_ours() const { return socket_inode(fd()) == shared_.inode; }

  const File& file_;
  Shared& shared_;
  bool has_urgent_data_ = false;
};

}  // namespace weir::posix
