// What `weir doctor` finds out about this host, before it judges any of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "weir/address.h"
#include "weir/result.h"

namespace weir::cli {

struct Survey {
  struct Port {
    unsigned number = 0;
    bool is_active = false;
    bool awaits_subnet_manager = false;
    std::string fabric{};  // InfiniBand, RoCE or iWARP.
    unsigned mtu = 0;
    std::vector<Address> addresses{};
    std::optional<Status> transfer{};         // If one was tried, from the first address to itself.
    std::optional<unsigned> default_class{};  // The connection manager's, if configfs shows it.
  };

  struct Device {
    std::string name{};
    bool has_file = true;  // In /dev/infiniband.
    int open_error = 0;    // An errno; ENODEV if libibverbs does not list the device.
    std::vector<Port> ports{};
  };

  static constexpr std::size_t kTransferBytes = std::size_t{1} << 20;
  static constexpr const char* kManagerFolder = "/sys/kernel/config/rdma_cm";

  std::vector<Device> devices{};  // Those that the kernel has.
  int manager_error = 0;          // The errno of using /dev/infiniband/rdma_cm.
  std::optional<std::uint64_t> locked_memory_limit{};  // None if it does not bind this process.
  std::optional<std::string> preload_library{};
  std::vector<std::string> bad_settings{};
  std::optional<std::uint8_t> traffic_class{};  // The setting.
  Status loopback_transfer{};
  Status local_bypass{};  // Of opening one between two ends in this process.

  std::string key_file{};  // Empty if this user has none.
  Status key{};
  bool allows_shared_memory_bypass = true;  // By the settings.
  bool allows_rdma_bypass = true;
};

// It sends only to this host's own addresses.
Survey survey_this_host();

}  // namespace weir::cli
