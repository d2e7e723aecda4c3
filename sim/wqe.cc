#include "sim/wqe.h"

#include "sim/random.h"

namespace weir::sim {

using mlx5::kSegmentBytes;
using mlx5::load;
using mlx5::Opcode;
using mlx5::Syndrome;

Wqe decode_wqe(const mlx5::Ring& ring, std::uint32_t offset) {
  const auto control = load<mlx5::ControlSegment>(ring.at(offset));
  Wqe wqe{};
  wqe.opcode = control.opcode();
  wqe.signalled = (control.flags & mlx5::ControlSegment::kSignalled) != 0;
  wqe.index = control.index();
  wqe.blocks = control.blocks();
  wqe.bytes = control.bytes();
  wqe.immediate = control.immediate;
  wqe.checksum = checksum(ring, offset, wqe.bytes);

  std::uint32_t used = kSegmentBytes;
  const bool is_write = wqe.opcode == Opcode::kWrite || wqe.opcode == Opcode::kWriteWithImm;
  if (is_write) {
    const auto remote = load<mlx5::RemoteSegment>(ring.at(offset + used));
    wqe.remote_address = remote.address;
    wqe.remote_key = remote.key;
    used += kSegmentBytes;
  }
  if (used < wqe.bytes) {
    const auto data = load<mlx5::DataSegment>(ring.at(offset + used));
    wqe.length = data.length & ~mlx5::kInlineFlag;
    if ((data.length & mlx5::kInlineFlag) != 0) {
      wqe.inline_offset = used + mlx5::kInlineHeaderBytes;
      used = (wqe.inline_offset + wqe.length + kSegmentBytes - 1) & ~(kSegmentBytes - 1);
    } else {
      wqe.local_key = data.key;
      wqe.local_address = data.address;
      used += kSegmentBytes;
    }
  }
  if (used != wqe.bytes || !(is_write || wqe.opcode == Opcode::kSend)) {
    wqe.syndrome = Syndrome::kLocalOperation;
    wqe.length = 0;
  }
  return wqe;
}

std::uint64_t checksum(const mlx5::Ring& ring, std::uint32_t offset, std::uint32_t bytes) {
  std::uint64_t hash = 0;
  for (std::uint32_t done = 0; done < bytes; done += kSegmentBytes) {
    const auto words = load<std::array<std::uint64_t, 2>>(ring.at(offset + done));
    hash = mix(mix(hash, words[0]), words[1]);
  }
  return hash;
}

const char* mlx5::name_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::kWrite:
      return "write";
    case Opcode::kWriteWithImm:
      return "write with immediate";
    case Opcode::kSend:
      return "send";
  }
  return "unknown opcode";
}

const char* mlx5::name_of(Syndrome syndrome) {
  switch (syndrome) {
    case Syndrome::kNone:
      return "success";
    case Syndrome::kLocalLength:
      return "local length error";
    case Syndrome::kLocalOperation:
      return "local operation error";
    case Syndrome::kLocalProtection:
      return "local protection error";
    case Syndrome::kFlushed:
      return "flushed";
    case Syndrome::kLocalAccess:
      return "local access error";
    case Syndrome::kRemoteInvalidRequest:
      return "remote invalid request";
    case Syndrome::kRemoteAccess:
      return "remote access error";
    case Syndrome::kRemoteOperation:
      return "remote operation error";
    case Syndrome::kRetriesExceeded:
      return "retries exceeded";
  }
  return "unknown syndrome";
}

}  // namespace weir::sim
