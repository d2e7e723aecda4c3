#pragma once

#include <memory>

#include "backends/linux/status/entry.h"
#include "core/transport/directory.h"

namespace weir::status {

// Lists the sockets of the C++ API. The preload knows more of its own, and makes their entries.
class Directory final : public transport::Directory {
 public:
  std::unique_ptr<Line> list_listener(const Address& local) override {
    return std::make_unique<Published>(Description{.state = State::kListening, .local = local});
  }

  std::unique_ptr<Line> list_connection(const Address& local, const Address& peer) override {
    return std::make_unique<Published>(Description{.local = local, .peer = peer});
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
