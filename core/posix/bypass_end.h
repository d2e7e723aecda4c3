#pragma once

#include <memory>
#include <optional>

#include "core/bypass/bypass.h"
#include "core/posix/bypass_file.h"
#include "core/posix/kernel_tcp.h"
#include "core/socket/spin.h"

namespace weir::posix {

// One process's hold on its end of a bypass. The socket's lock guards it.
//
// The owner opened it, and has a thread that tends it. Any other is a guest, which sends the
// connection back to TCP as soon as it uses it.
class BypassEnd {
 public:
  // Takes the lock that the processes share, if there is more than one.
  class Access {
   public:
    explicit Access(BypassEnd& end);
    Access(const Access&) = delete;
    Access& operator=(const Access&) = delete;
    ~Access() {
      if (is_locked_) end_.file_->unlock();
    }

    bypass::Bypass* operator->() const { return &*end_.bypass_; }

   private:
    BypassEnd& end_;
    const bool is_locked_;
  };

  // Without a link, it is a guest in a new program.
  BypassEnd(const File& socket, std::unique_ptr<BypassFile> file,
            std::unique_ptr<bypass::Link> link);

  [[nodiscard]] bool is_guest() const { return is_guest_; }
  [[nodiscard]] BypassFile& file() const { return *file_; }
  [[nodiscard]] KernelTcp& tcp() { return tcp_; }
  [[nodiscard]] bypass::Link* link() const { return link_.get(); }

  // Another process is about to get the file.
  void share() { is_shared_ = true; }
  void become_guest();

  // One step of going back to TCP, with no wait. True once the link has been released. A caller
  // that cannot reach it, as the child of vfork() cannot, leaves that to the owner's thread.
  bool depart(bool can_reach_link);

  // Once it has been released. It may be null.
  std::unique_ptr<bypass::Link> take_link() { return std::move(link_); }

 private:
  void make_bypass();

  const std::unique_ptr<BypassFile> file_;
  KernelTcp tcp_;
  std::unique_ptr<bypass::Link> link_;
  std::optional<bypass::Bypass> bypass_;
  bool is_guest_;
  bool is_shared_;
};

inline BypassEnd::Access::Access(BypassEnd& end) : end_(end), is_locked_(end.is_shared_) {
  // A process that died in the middle of a change may have taken or sent bytes without counting
  // them.
  if (is_locked_ && !end.file_->lock()) end.bypass_->abort();
}

}  // namespace weir::posix
