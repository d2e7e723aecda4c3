#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "core/transport/runtime.h"
#include "core/transport/transport.h"
#include "weir/address.h"

namespace weir::contract {

enum class Side : std::uint8_t { kClient, kServer };

// Two hosts of one backend that can reach each other. Each test gets a new one.
class Testbed {
 public:
  virtual ~Testbed() = default;

  virtual transport::Transport& transport(Side side) = 0;
  virtual transport::Runtime& runtime(Side side) = 0;
  [[nodiscard]] virtual Address address(Side side) const = 0;  // With port 0.

  virtual void limit_locked_memory(Side side, std::size_t bytes) = 0;

  // UC and UD, which no limit tells of. An iWARP device lacks them whatever this says.
  [[nodiscard]] virtual bool has_unreliable_services() const { return true; }

  // Whether the fabric may lose, repeat or reorder packets. Only the unreliable services show it.
  [[nodiscard]] virtual bool may_lose_packets() const { return false; }
};

struct Backend {
  std::string name;
  std::function<std::unique_ptr<Testbed>()> make;

  friend std::ostream& operator<<(std::ostream& out, const Backend& backend) {
    return out << backend.name;
  }
};

// What the suite runs on. Each binary that links the suite defines it.
std::vector<Backend> backends();

}  // namespace weir::contract
