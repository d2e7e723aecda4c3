#pragma once

#include <memory>

#include "backends/linux/status/entry.h"
#include "core/transport/directory.h"

namespace weir::status {

// Lists the sockets of the C++ API. The preload knows more of its own, and makes their entries.
class Directory final : public transport::Directory {
 public:
  std::unique_ptr<Line> list_listener(const Address& local, transport::Medium medium) override {
    return std::make_unique<Published>(
        Description{.state = State::kListening, .path = path_of(medium), .local = local});
  }

  std::unique_ptr<Line> list_connection(const Address& local, const Address& peer,
                                        transport::Medium medium) override {
    return std::make_unique<Published>(
        Description{.path = path_of(medium), .local = local, .peer = peer});
  }

  static Path path_of(transport::Medium medium) {
    if (medium == transport::Medium::kBoth) return Path::kRdmaAndSharedMemory;
    return medium == transport::Medium::kRdma ? Path::kRdma : Path::kSharedMemory;
  }

 private:
  class Published final : public Line {
   public:
    explicit Published(const Description& description) { entry_.publish(description); }
    transport::Gauges* gauges() override { return entry_.gauges(); }

   private:
    Entry entry_;
  };
};

}  // namespace weir::status
