#include "backends/verbs/driver.h"

namespace weir::verbs {

Driver Driver::of(std::uint32_t vendor_id) {
  constexpr std::uint32_t kAsGranted = UINT32_MAX;
  switch (vendor_id) {
    case 0x02c9:  // mlx5 and mlx4, by their IEEE number or their PCI one.
    case 0x15b3:
    case 0xff'ffff:  // Soft-RoCE.
      return {.builds_in_place = true,
              .max_inline_bytes = kAsGranted,
              .flushes_exactly = true,
              .chains_empty_requests = true,
              .shares_completion_queues = true};

    // bnxt_re. Since rdma-core 56, ibv_wr_complete finishes only a batch's last request. In 47 to
    // 49, an empty request takes the length of the one before it.
    case 0x14e4:
      return {.max_inline_bytes = kAsGranted, .shares_completion_queues = true};

    // hns. Up to rdma-core 45 it refuses inline data past 32 bytes, whatever it granted. From 40 to
    // 51, ibv_wr_* writes the wrong owner bit when the queue wraps.
    case 0x19e5:
      return {
          .max_inline_bytes = 32, .chains_empty_requests = true, .shares_completion_queues = true};

    case 0x8086:     // irdma
    case 0x62'6d74:  // siw
      return {.max_inline_bytes = kAsGranted,
              .chains_empty_requests = true,
              .shares_completion_queues = true};

    case 0x1077:  // qedr, whose poll follows a pointer to the destroyed queue pair.
    case 0x1425:  // cxgb4
    case 0x1dd8:  // ionic
    case 0x1ded:  // erdma
      return {.max_inline_bytes = kAsGranted, .chains_empty_requests = true};

    // MANA, which names no vendor in Linux 6.12. It grants any inline size, and then takes the
    // pointer for an address in registered memory. Up to rdma-core 56 it hands the adapter a
    // receive with no entry, which that does not take.
    case 0:
    case 0x1414:
      return {.needs_receive_entry = true};

    default:
      return {};
  }
}

}  // namespace weir::verbs
