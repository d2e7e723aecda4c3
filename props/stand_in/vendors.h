// Vendors' ids, and the faults that their providers have in some version of rdma-core.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "props/stand_in/quirks.h"

namespace weir::stand_in {

inline constexpr std::uint32_t kMellanox = 0x02c9;
inline constexpr std::uint32_t kSoftRoce = 0xff'ffff;
inline constexpr std::uint32_t kBroadcom = 0x14e4;
inline constexpr std::uint32_t kHiSilicon = 0x19e5;
inline constexpr std::uint32_t kIntel = 0x8086;
inline constexpr std::uint32_t kMana = 0;
inline constexpr std::uint32_t kUnknown = 0x1234;

struct Fault {
  std::string name;
  Quirks quirks;
};

inline const std::vector<Fault> kFaults{
    {"BroadcomBatches", {.vendor_id = kBroadcom, .builder = Builder::kKeepsLastRequest}},
    {"BroadcomChains", {.vendor_id = kBroadcom, .inherits_lengths = true}},
    {"ManaInline", {.vendor_id = kMana, .ignores_inline_flag = true}},
    {"ManaReceives", {.vendor_id = kMana, .needs_receive_entry = true}},
    {"HiSiliconInline", {.vendor_id = kHiSilicon, .most_inline_posted = 32}},
    {"HiSiliconBuilder", {.vendor_id = kHiSilicon, .builder = Builder::kKeepsLastRequest}},
    {"UnknownVendor",
     {.vendor_id = kUnknown,
      .builder = Builder::kKeepsLastRequest,
      .ignores_inline_flag = true,
      .inherits_lengths = true}}};

}  // namespace weir::stand_in
