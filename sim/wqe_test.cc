#include "sim/wqe.h"

#include <gtest/gtest.h>
#include <infiniband/mlx5dv.h>

#include <array>
#include <cstddef>

namespace weir::sim {
namespace {

using mlx5::Opcode;
using mlx5::Syndrome;

template <typename T>
std::array<std::uint8_t, sizeof(T)> bytes_of(const T& value) {
  return std::bit_cast<std::array<std::uint8_t, sizeof(T)>>(value);
}

Wqe decode(std::array<std::uint8_t, 128> ring, Service service = Service::kReliable) {
  return decode_wqe(mlx5::Ring(std::as_writable_bytes(std::span(ring))), 0, service);
}

TEST(Formats, ControlSegmentIsRdmaCores) {
  mlx5_wqe_ctrl_seg theirs{};
  mlx5dv_set_ctrl_seg(&theirs, 0xabcd, MLX5_OPCODE_RDMA_WRITE_IMM, 0, 0x123456,
                      MLX5_WQE_CTRL_CQ_UPDATE, 3, 0, htobe32(0x01020304));
  const auto ours = mlx5::ControlSegment::make(Opcode::kWriteWithImm, 0xabcd, 0x123456, 48,
                                               mlx5::ControlSegment::kSignalled, 0x01020304);
  EXPECT_EQ(bytes_of(ours), bytes_of(theirs));
}

TEST(Formats, AddressSegmentsAreRdmaCores) {
  constexpr std::uint64_t kAddress = 0x0102030405060708;
  mlx5_wqe_data_seg data;
  mlx5dv_set_data_seg(&data, 0x1122, 0x3344, kAddress);
  EXPECT_EQ(bytes_of(mlx5::DataSegment{0x1122, 0x3344, kAddress}), bytes_of(data));
  EXPECT_EQ(bytes_of(mlx5::RemoteSegment{kAddress, 0x3344, 0}),
            bytes_of(mlx5_wqe_raddr_seg{htobe64(kAddress), htobe32(0x3344), 0}));
}

TEST(Formats, AtomicAndDatagramSegmentsAreRdmaCores) {
  EXPECT_EQ(bytes_of(mlx5::AtomicSegment{1, 2}),
            bytes_of(mlx5_wqe_atomic_seg{htobe64(1), htobe64(2)}));

  mlx5_wqe_datagram_seg theirs{};
  theirs.av.key.qkey.qkey = htobe32(0x11223344);
  theirs.av.dqp_dct = htobe32(0x556677 | MLX5_EXTENDED_UD_AV);
  theirs.av.rlid = htobe16(0x8899);
  const mlx5::DatagramSegment ours{0x11223344, 0,      0x556677 | mlx5::DatagramSegment::kExtended,
                                   0,          0x8899, {}};
  EXPECT_EQ(bytes_of(ours), bytes_of(theirs));
}

TEST(Formats, OpcodesAndFlagsAreRdmaCores) {
  EXPECT_EQ(static_cast<int>(Opcode::kRead), MLX5_OPCODE_RDMA_READ);
  EXPECT_EQ(static_cast<int>(Opcode::kCompareSwap), MLX5_OPCODE_ATOMIC_CS);
  EXPECT_EQ(static_cast<int>(Opcode::kFetchAdd), MLX5_OPCODE_ATOMIC_FA);
  EXPECT_EQ(mlx5::ControlSegment::kFenced, MLX5_WQE_CTRL_FENCE);
}

TEST(Formats, CqeFieldsLieWhereRdmaCoreHasThem) {
  EXPECT_EQ(offsetof(mlx5::Cqe, immediate), offsetof(mlx5_cqe64, imm_inval_pkey));
  EXPECT_EQ(offsetof(mlx5::Cqe, byte_count), offsetof(mlx5_cqe64, byte_cnt));
  EXPECT_EQ(offsetof(mlx5::Cqe, syndrome), offsetof(mlx5_err_cqe, syndrome));
  EXPECT_EQ(offsetof(mlx5::Cqe, opcode_qpn), offsetof(mlx5_cqe64, sop_drop_qpn));
  EXPECT_EQ(offsetof(mlx5::Cqe, wqe_counter), offsetof(mlx5_cqe64, wqe_counter));
  EXPECT_EQ(offsetof(mlx5::Cqe, opcode_owner), offsetof(mlx5_cqe64, op_own));
}

TEST(Wqe, DecodesAWriteWithImmediateAndOneScatterEntry) {
  const Wqe wqe =
      decode({0, 0x01, 0x02, 0x09, 0, 0, 5,    3,    0, 0, 0,    0x08, 0xa, 0xb, 0xc,  0xd,  //
              0, 0,    0,    0,    0, 0, 0x10, 0,    0, 0, 0x02, 0x4a, 0,   0,   0,    0,    //
              0, 0,    0x01, 0,    0, 0, 0x01, 0x25, 0, 0, 0,    0,    0,   0,   0x20, 0});
  EXPECT_EQ(wqe.syndrome, Syndrome::kNone);
  EXPECT_EQ(wqe.opcode, Opcode::kWriteWithImm);
  EXPECT_EQ(wqe.index, 0x102);
  EXPECT_EQ(wqe.blocks, 1);
  EXPECT_TRUE(wqe.signalled);
  EXPECT_EQ(wqe.immediate, 0x0a0b0c0dU);
  EXPECT_EQ(wqe.remote_address, 0x1000U);
  EXPECT_EQ(wqe.remote_key, 0x24aU);
  EXPECT_EQ(wqe.length, 256U);
  EXPECT_EQ(wqe.entries[0].key, 0x125U);
  EXPECT_EQ(wqe.entries[0].address, 0x2000U);
  EXPECT_EQ(wqe.inline_offset, 0U);
}

TEST(Wqe, DecodesAnInlineSend) {
  const Wqe wqe = decode({0, 0, 0, 0x0a, 0, 0, 5, 5, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0, 0, 45});
  EXPECT_EQ(wqe.syndrome, Syndrome::kNone);
  EXPECT_FALSE(wqe.signalled);
  EXPECT_EQ(wqe.blocks, 2);
  EXPECT_EQ(wqe.length, 45U);
  EXPECT_EQ(wqe.inline_offset, 20U);
}

TEST(Wqe, EachServiceTakesOnlyItsOwnVerbs) {
  const std::array<std::uint8_t, 128> write{0, 0, 0, 0x08, 0, 0, 5, 2};
  const std::array<std::uint8_t, 128> read{0, 0, 0, 0x10, 0, 0, 5, 2};
  const std::array<std::uint8_t, 128> addressed_write{0, 0, 0, 0x08, 0, 0, 5, 4};
  EXPECT_EQ(decode(write, Service::kUnreliable).syndrome, Syndrome::kNone);
  EXPECT_EQ(decode(read).syndrome, Syndrome::kNone);
  EXPECT_EQ(decode(read, Service::kUnreliable).syndrome, Syndrome::kLocalOperation);
  EXPECT_EQ(decode(addressed_write, Service::kDatagram).syndrome, Syndrome::kLocalOperation);
}

TEST(Wqe, AnAtomicNeedsAWordToFill) {
  EXPECT_EQ(decode({0, 0, 0, 0x12, 0, 0, 5, 3}).syndrome, Syndrome::kLocalLength);
}

TEST(Wqe, RefusesWhatIsMalformed) {
  const Wqe unknown_opcode = decode({0, 0, 0, 0x7f, 0, 0, 5, 1});
  const Wqe no_size = decode({0, 0, 0, 0x0a, 0, 0, 5, 0});
  const Wqe write_without_address = decode({0, 0, 0, 0x08, 0, 0, 5, 1});
  const Wqe inline_beyond_its_size =
      decode({0, 0, 0, 0x0a, 0, 0, 5, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0, 0, 13});
  for (const Wqe& wqe : {unknown_opcode, no_size, write_without_address, inline_beyond_its_size}) {
    EXPECT_EQ(wqe.syndrome, Syndrome::kLocalOperation);
    EXPECT_EQ(wqe.blocks, 1);
  }
}

}  // namespace
}  // namespace weir::sim
