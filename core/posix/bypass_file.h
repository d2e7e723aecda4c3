#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "backends/linux/pages.h"
#include "core/bypass/bypass.h"
#include "core/posix/kernel_tcp.h"
#include "core/posix/own_descriptor.h"

namespace weir::posix {

// A memfd with the state of one end of a bypass, and then its leftovers. Every process that holds
// the socket maps it: a forked child, and a new program that inherits unread bytes. The peer never
// has it.
class BypassFile final : public bypass::Leftovers {
 public:
  // What it takes of the address space.
  static constexpr std::size_t kBytes = std::size_t{17} << 20;

  // Null if there is no descriptor or memory for it.
  static std::unique_ptr<BypassFile> make(const bypass::Link& link, const KernelTcp::Shared& tcp);

  // For a descriptor that came through exec. Null, and it is left alone, unless it is such a file.
  static std::unique_ptr<BypassFile> adopt(int fd);

  BypassFile(OwnDescriptor fd, os::Pages pages) : fd_(std::move(fd)), pages_(std::move(pages)) {}

  // False if another release of Weir wrote it. Then only tcp().inode has a meaning.
  [[nodiscard]] bool is_readable() const;

  [[nodiscard]] bypass::Bypass::State& state() const { return header().state; }
  [[nodiscard]] KernelTcp::Shared& tcp() const { return header().tcp; }

  // False if a process died while it held the lock, which is held all the same.
  [[nodiscard]] bool lock();
  void unlock();

  // Only the process that opened an RDMA link can reach it. One of its threads says so for as long
  // as it lives and has the link, and the others ask that thread to close it.
  void become_owner();
  void stop_owning();
  [[nodiscard]] bool has_owner();
  void ask_to_close() { header().is_asked_to_close = true; }
  [[nodiscard]] bool is_asked_to_close() const { return header().is_asked_to_close; }

  // The mapping stays, but no new program can have the file.
  void close_descriptor() { fd_ = {}; }

  // False if the descriptor has been closed, perhaps behind Weir's back.
  bool keep_across_exec(bool keeps);

  Result<std::span<std::byte>> make_room(std::size_t bytes) override;
  [[nodiscard]] std::span<const std::byte> bytes() const override;

 private:
  struct Header {
    Header(const bypass::Link& link, const KernelTcp::Shared& tcp);

    // The first three and tcp.inode keep their places in every release.
    std::uint64_t magic;
    std::uint32_t version;
    std::uint32_t header_bytes;
    KernelTcp::Shared tcp;

    pthread_mutex_t lock;
    pthread_mutex_t owner;
    std::atomic<bool> is_asked_to_close = false;
    std::uint64_t leftover_bytes = 0;
    bypass::Bypass::State state;
  };

  [[nodiscard]] Header& header() const { return *static_cast<Header*>(pages_.get()); }
  [[nodiscard]] std::span<std::byte> room() const;

  OwnDescriptor fd_;
  os::Pages pages_;
};

}  // namespace weir::posix
