#include "sim/wqe.h"

#include "sim/random.h"

namespace weir::sim {
namespace {

using mlx5::kSegmentBytes;
using mlx5::load;
using mlx5::Opcode;
using mlx5::Syndrome;

constexpr std::uint64_t kMaxMessageBytes = std::uint64_t{1} << 31;

bool carries(Service service, const Wqe& wqe) {
  if (wqe.opcode == Opcode::kWrite || wqe.opcode == Opcode::kWriteWithImm) {
    return service != Service::kDatagram;
  }
  return wqe.opcode == Opcode::kSend || (wqe.is_fetch() && service == Service::kReliable);
}

// These take the bytes of the WQE that are used so far, and return those that are used then.
std::uint32_t decode_target(Wqe& wqe, const mlx5::Ring& ring, std::uint32_t offset,
                            std::uint32_t used, Service service) {
  if (service == Service::kDatagram) {
    const auto datagram = load<mlx5::DatagramSegment>(ring.at(offset + used));
    wqe.remote_key = datagram.queue_key;
    wqe.destination = datagram.lid - 1U;
    wqe.destination_qpn = datagram.extended_qpn & mlx5::kMask24;
    return used + sizeof datagram;
  }
  if (wqe.opcode == Opcode::kSend) return used;

  const auto remote = load<mlx5::RemoteSegment>(ring.at(offset + used));
  wqe.remote_address = remote.address;
  wqe.remote_key = remote.key;
  used += kSegmentBytes;
  if (!wqe.is_atomic()) return used;

  const auto atomic = load<mlx5::AtomicSegment>(ring.at(offset + used));
  wqe.swap_add = atomic.swap_add;
  wqe.compare = atomic.compare;
  return used + kSegmentBytes;
}

std::uint32_t decode_payload(Wqe& wqe, const mlx5::Ring& ring, std::uint32_t offset,
                             std::uint32_t used) {
  const std::size_t most = wqe.is_fetch() ? 1 : wqe.entries.size();
  for (std::size_t i = 0; i < most && used < wqe.bytes; ++i, used += kSegmentBytes) {
    const auto data = load<mlx5::DataSegment>(ring.at(offset + used));
    if ((data.length & mlx5::kInlineFlag) != 0) {
      if (i != 0 || wqe.is_fetch()) break;
      wqe.length = data.length & ~mlx5::kInlineFlag;
      wqe.inline_offset = used + mlx5::kInlineHeaderBytes;
      return (wqe.inline_offset + wqe.length + kSegmentBytes - 1) & ~(kSegmentBytes - 1);
    }
    wqe.entries[i] = {data.length, data.key, data.address};
    wqe.length += data.length;
  }
  return used;
}

}  // namespace

Wqe decode_wqe(const mlx5::Ring& ring, std::uint32_t offset, Service service) {
  const auto control = load<mlx5::ControlSegment>(ring.at(offset));
  Wqe wqe{};
  wqe.opcode = control.opcode();
  wqe.signalled = (control.flags & mlx5::ControlSegment::kSignalled) != 0;
  wqe.fenced = (control.flags & mlx5::ControlSegment::kFenced) != 0;
  wqe.index = control.index();
  wqe.blocks = control.blocks();
  wqe.bytes = control.bytes();
  wqe.immediate = control.immediate;
  wqe.checksum = checksum(ring, offset, wqe.bytes);

  const std::uint32_t used =
      decode_payload(wqe, ring, offset, decode_target(wqe, ring, offset, kSegmentBytes, service));
  if (used != wqe.bytes || !carries(service, wqe)) {
    wqe.syndrome = Syndrome::kLocalOperation;
  } else if (wqe.length > kMaxMessageBytes ||
             (wqe.is_atomic() && wqe.length != mlx5::kAtomicBytes)) {
    wqe.syndrome = Syndrome::kLocalLength;
  }
  if (wqe.syndrome != Syndrome::kNone) wqe.length = 0;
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
    case Opcode::kRead:
      return "read";
    case Opcode::kCompareSwap:
      return "compare and swap";
    case Opcode::kFetchAdd:
      return "fetch and add";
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
