#include "backends/sim/driver.h"

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>

namespace weir::sim {
namespace {

using mlx5::CqeOpcode;
using mlx5::kBlockBytes;
using mlx5::kSegmentBytes;
using mlx5::Opcode;
using mlx5::Syndrome;
using transport::CompletionKind;
using transport::CompletionStatus;
using transport::QueueSizes;

constexpr std::uint32_t round_up(std::uint32_t bytes, std::uint32_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

// What precedes inline data: the control segment, the address, and the data's own header.
constexpr std::uint32_t overhead_bytes(transport::Service service) {
  const bool is_datagram = service == transport::Service::kDatagram;
  return kSegmentBytes + (is_datagram ? sizeof(mlx5::DatagramSegment) : kSegmentBytes) +
         mlx5::kInlineHeaderBytes;
}

// A budget for each request, not a stride: a WQE takes only the blocks that it needs. The least
// has room for an atomic, or for a write with two scatter entries.
std::uint32_t slot_bytes(const QueueSizes& sizes, transport::Service service) {
  return round_up(overhead_bytes(service) + sizes.inline_bytes, kBlockBytes);
}

constexpr Service service_of(transport::Service service) {
  if (service == transport::Service::kReliable) return Service::kReliable;
  return service == transport::Service::kUnreliable ? Service::kUnreliable : Service::kDatagram;
}

constexpr Opcode opcode_of(const transport::Send&) { return Opcode::kSend; }
constexpr Opcode opcode_of(const transport::Write&) { return Opcode::kWrite; }
constexpr Opcode opcode_of(const transport::WriteWithImm&) { return Opcode::kWriteWithImm; }
constexpr Opcode opcode_of(const transport::Read&) { return Opcode::kRead; }
constexpr Opcode opcode_of(const transport::CompareSwap&) { return Opcode::kCompareSwap; }
constexpr Opcode opcode_of(const transport::FetchAdd&) { return Opcode::kFetchAdd; }
constexpr Opcode opcode_of(const transport::DatagramSend&) { return Opcode::kSend; }

mlx5::AtomicSegment operands_of(const transport::CompareSwap& verb) {
  return {verb.swap, verb.compare};
}
mlx5::AtomicSegment operands_of(const transport::FetchAdd& verb) { return {verb.addend, 0}; }

mlx5::DataSegment data_segment(const std::byte* data, std::uint32_t length, std::uint32_t key) {
  return {length, key, reinterpret_cast<std::uintptr_t>(data)};
}

CompletionStatus status_of(Syndrome syndrome) {
  switch (syndrome) {
    case Syndrome::kLocalLength:
      return CompletionStatus::kLocalLength;
    case Syndrome::kLocalOperation:
      return CompletionStatus::kLocalOperation;
    case Syndrome::kLocalProtection:
      return CompletionStatus::kLocalProtection;
    case Syndrome::kFlushed:
      return CompletionStatus::kFlushed;
    case Syndrome::kLocalAccess:
      return CompletionStatus::kLocalAccess;
    case Syndrome::kRemoteInvalidRequest:
      return CompletionStatus::kRemoteInvalidRequest;
    case Syndrome::kRemoteAccess:
      return CompletionStatus::kRemoteAccess;
    case Syndrome::kRemoteOperation:
      return CompletionStatus::kRemoteOperation;
    case Syndrome::kRetriesExceeded:
      return CompletionStatus::kRetriesExceeded;
    case Syndrome::kNone:
      break;
  }
  return CompletionStatus::kOther;
}

}  // namespace

std::optional<QueueSizes> Driver::grant(QueueSizes wanted, transport::Service service,
                                        const Device& device) {
  const std::uint32_t max_inline =
      std::min(device.max_inline_bytes, mlx5::kMaxWqeBytes - overhead_bytes(service));
  if (wanted.inline_bytes > max_inline ||
      wanted.send_depth > mlx5::kMaxRingEntries / (slot_bytes(wanted, service) / kBlockBytes)) {
    return std::nullopt;
  }
  wanted.inline_bytes = std::min(max_inline, slot_bytes(wanted, service) - overhead_bytes(service));
  return wanted;
}

Driver::Driver(Environment& environment, Scheduler& scheduler, HostId host, Adapter& adapter,
               CompletionRing& completions, QueueSizes granted, transport::Service service,
               std::uint32_t domain, bool flushes_exactly)
    : environment_(environment),
      scheduler_(scheduler),
      host_(host),
      adapter_(adapter),
      completions_(completions),
      sizes_(granted),
      send_memory_(std::bit_ceil(granted.send_depth * slot_bytes(granted, service))),
      receive_memory_(std::bit_ceil(granted.receive_depth * kSegmentBytes)),
      qpn_(adapter.create_queue_pair({send_ring_, receive_ring_, &record_, completions.cqn(),
                                      domain, service_of(service), granted.fetch_depth, kQueueKey,
                                      flushes_exactly})),
      requests_(send_ring_.size() / kBlockBytes),
      receives_(receive_ring_.size() / kSegmentBytes) {
  completions_.attach(*this);
}

Driver::~Driver() {
  adapter_.destroy_queue_pair(qpn_);
  completions_.detach(*this);
}

bool Driver::has_slots(std::uint32_t count) const {
  return requests_posted_ - requests_freed_ + count <= sizes_.send_depth;
}

template <typename Batch>
Status Driver::post(const Batch& batch) {
  if (!has_slots(batch.size())) return overflow("the send queue");
  bool inline_fits = true;
  batch.for_each([&](const auto& /*verb*/, const transport::Payload& payload) {
    inline_fits &= !payload.is_inline || payload.length <= sizes_.inline_bytes;
  });
  if (!inline_fits) return overflow("the room for inline data");

  scheduler_.maybe_preempt();
  Written last{};
  batch.for_each([&](const auto& verb, const transport::Payload& payload) {
    last = write_wqe(verb, {&payload, 1});
  });
  ring_doorbell(last, batch.size() == 1);
  return {};
}

template Status Driver::post(const transport::Batch&);
template Status Driver::post(const transport::ReliableBatch&);
template Status Driver::post(const transport::Datagrams&);

Status Driver::post_gathered(const transport::WriteWithImm& verb, const transport::Payload& first,
                             const transport::Payload& second) {
  if (!has_slots(1)) return overflow("the send queue");
  ring_doorbell(write_wqe(verb, std::array{first, second}), true);
  return {};
}

template <typename Verb>
Driver::Written Driver::write_wqe(const Verb& verb, std::span<const transport::Payload> payloads) {
  const std::uint32_t start = blocks_posted_ * kBlockBytes;
  const std::uint32_t headers = kSegmentBytes + write_target(start + kSegmentBytes, verb);
  std::uint32_t bytes = headers;
  for (const transport::Payload& payload : payloads) bytes += write_payload(start + bytes, payload);

  std::uint32_t immediate = 0;
  if constexpr (std::is_base_of_v<transport::WriteWithImm, Verb>) immediate = verb.immediate;
  std::uint8_t flags = transport::kIsFenced<Verb> ? mlx5::ControlSegment::kFenced : 0;
  if (verb.signalled) flags |= mlx5::ControlSegment::kSignalled;
  const auto control =
      mlx5::ControlSegment::make(opcode_of(verb), blocks_posted_, qpn_, bytes, flags, immediate);
  mlx5::store(send_ring_.at(start), control);
  scheduler_.work("build WQE", environment_.profile().cpu.build_request, kNoTime,
                  tag_of(host_, qpn_, requests_posted_));

  requests_[blocks_posted_ & (requests_.size() - 1)] = {verb.id, ++requests_posted_};
  blocks_posted_ = static_cast<std::uint16_t>(blocks_posted_ + control.blocks());
  return {control, payloads.front().is_inline, bytes == headers};
}

// All of this lies in the WQE's first block, so it never wraps.
template <typename Verb>
std::uint32_t Driver::write_target(std::uint32_t offset, const Verb& verb) {
  std::byte* const place = send_ring_.at(offset);
  if constexpr (std::is_base_of_v<transport::Send, Verb>) {
    return 0;
  } else if constexpr (std::is_same_v<Verb, transport::DatagramSend>) {
    mlx5::DatagramSegment segment{};
    segment.queue_key = verb.destination.key;
    segment.extended_qpn = verb.destination.queue_pair | mlx5::DatagramSegment::kExtended;
    segment.lid = static_cast<const AddressHandle*>(verb.destination.route)->lid;
    mlx5::store(place, segment);
    return sizeof segment;
  } else {
    mlx5::store(place, mlx5::RemoteSegment{verb.target.address, verb.target.key, 0});
    if constexpr (transport::kIsAtomic<Verb>) mlx5::store(place + kSegmentBytes, operands_of(verb));
    return transport::kIsAtomic<Verb> ? 2 * kSegmentBytes : kSegmentBytes;
  }
}

std::uint32_t Driver::write_payload(std::uint32_t offset, const transport::Payload& payload) {
  if (payload.length == 0) return 0;
  if (!payload.is_inline) {
    mlx5::store(send_ring_.at(offset), data_segment(payload.data, payload.length, payload.key));
    return kSegmentBytes;
  }
  mlx5::store(send_ring_.at(offset), mlx5::Be32(payload.length | mlx5::kInlineFlag));
  send_ring_.write(offset + mlx5::kInlineHeaderBytes, payload.data, payload.length);
  return round_up(mlx5::kInlineHeaderBytes + payload.length, kSegmentBytes);
}

bool Driver::suits_blueflame(const Written& wqe) const {
  const Profile::Driver& driver = environment_.profile().driver;
  const std::uint32_t bytes = wqe.control.bytes();
  if (driver.blueflame == BlueFlame::kOff || bytes <= kSegmentBytes ||
      bytes > mlx5::kBlueFlameBytes) {
    return false;
  }
  const Opcode opcode = wqe.control.opcode();
  if (wqe.is_empty && (opcode == Opcode::kWrite || opcode == Opcode::kWriteWithImm)) {
    return driver.blueflame_without_data;
  }
  return driver.blueflame == BlueFlame::kMlx5 || wqe.is_inline || opcode == Opcode::kRead;
}

void Driver::ring_doorbell(const Written& last, bool is_alone) {
  const Profile::Cpu& cpu = environment_.profile().cpu;
  const RequestTag request = tag_of(host_, qpn_, requests_posted_ - 1);
  const std::uint32_t copied_blocks = is_alone && suits_blueflame(last) ? last.control.blocks() : 0;
  record_.send_blocks = blocks_posted_;
  report_fill();
  scheduler_.current().idle_pauses = 0;
  scheduler_.work("post", cpu.post, kNoTime, request);
  scheduler_.work("BlueFlame copy", copied_blocks * cpu.blueflame_block, 0, request);

  const std::uint32_t length = std::max(copied_blocks * kBlockBytes, mlx5::kDoorbellBytes);
  std::array<std::byte, mlx5::kBlueFlameBytes> bytes;
  send_ring_.read(last.control.index() * kBlockBytes, bytes.data(), length);
  adapter_.write_send_register({bytes.data(), length}, request);
  scheduler_.work("doorbell flush", cpu.doorbell_flush, kNoTime);
}

void Driver::report_fill() const {
  if (const auto& report = environment_.observer().level) [[unlikely]] {
    report({host_, "qp", qpn_, "send queue requests", scheduler_.task_time(),
            requests_posted_ - requests_freed_});
  }
}

Status Driver::post_receives(std::span<const transport::Receive> receives) {
  if (receives_posted_ - receives_freed_ + receives.size() > sizes_.receive_depth) {
    return overflow("the receive queue");
  }
  scheduler_.maybe_preempt();
  for (const transport::Receive& receive : receives) {
    const transport::LocalBuffer& buffer = receive.buffer;
    mlx5::store(receive_ring_.at(receives_posted_ * kSegmentBytes),
                data_segment(buffer.data, buffer.length,
                             buffer.length != 0 ? buffer.key : mlx5::kInvalidKey));
    receives_[receives_posted_++ & (receives_.size() - 1)] = receive.id;
  }
  record_.receives = receives_posted_ & 0xffff;
  scheduler_.work("post receives", receives.size() * environment_.profile().cpu.post_receive,
                  kNoTime);
  return {};
}

transport::Completion Driver::complete(const mlx5::Cqe& cqe) {
  const CqeOpcode opcode = cqe.opcode();
  transport::Completion completion{
      0,      cqe.byte_count, cqe.immediate, CompletionStatus::kSuccess, CompletionKind::kRequest,
      number_};
  if (opcode == CqeOpcode::kRequest || opcode == CqeOpcode::kRequestError) {
    const Posted& posted = requests_[cqe.wqe_counter & (requests_.size() - 1)];
    completion.id = posted.id;
    requests_freed_ = posted.count;  // With every unsignalled one before it.
    report_fill();
  } else {
    completion.id = receives_[cqe.wqe_counter & (receives_.size() - 1)];
    completion.kind = opcode == CqeOpcode::kReceivedSend ? CompletionKind::kReceivedSend
                                                         : CompletionKind::kReceivedWriteWithImm;
    ++receives_freed_;
  }

  if (opcode == CqeOpcode::kRequestError || opcode == CqeOpcode::kReceiveError) {
    // The other fields mean nothing now. Garbage exposes a caller that reads them.
    Random& random = environment_.random();
    completion.status = status_of(cqe.syndrome);
    completion.kind = static_cast<CompletionKind>(random.below(3));
    completion.length = static_cast<std::uint32_t>(random.next());
    completion.immediate = static_cast<std::uint32_t>(random.next());
  }
  return completion;
}

Error Driver::overflow(const char* what) {
  environment_.report_violation(host_, "qp {}: a post would overflow {}", qpn_, what);
  return {std::errc::not_enough_memory, "more was posted than the queue pair was created for"};
}

}  // namespace weir::sim
