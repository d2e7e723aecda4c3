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

constexpr std::uint32_t kCqeBytes = sizeof(mlx5::Cqe);

// A write's control and address segments, and the header of its inline data.
constexpr std::uint32_t kOverheadBytes = 2 * kSegmentBytes + mlx5::kInlineHeaderBytes;

// How much CPU time a task may owe and still look at a queue.
constexpr Picoseconds kSlack = 200 * kNanosecond;

constexpr std::uint32_t round_up(std::uint32_t bytes, std::uint32_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

// A budget for each request, not a stride: a WQE takes only the blocks that it needs.
std::uint32_t slot_bytes(const QueueSizes& sizes) {
  return round_up(kOverheadBytes + sizes.inline_bytes, kBlockBytes);
}

constexpr Opcode opcode_of(const transport::Send&) { return Opcode::kSend; }
constexpr Opcode opcode_of(const transport::Write&) { return Opcode::kWrite; }
constexpr Opcode opcode_of(const transport::WriteWithImm&) { return Opcode::kWriteWithImm; }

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

std::optional<QueueSizes> Driver::grant(QueueSizes wanted, const Device& device) {
  const std::uint32_t max_inline =
      std::min(device.max_inline_bytes, mlx5::kMaxWqeBytes - kOverheadBytes);
  if (wanted.inline_bytes > max_inline ||
      wanted.send_depth > mlx5::kMaxRingEntries / (slot_bytes(wanted) / kBlockBytes)) {
    return std::nullopt;
  }
  wanted.inline_bytes = std::min(max_inline, slot_bytes(wanted) - kOverheadBytes);
  return wanted;
}

Driver::Driver(Environment& environment, Scheduler& scheduler, HostId host, Adapter& adapter,
               QueueSizes granted, std::uint32_t domain)
    : environment_(environment),
      scheduler_(scheduler),
      host_(host),
      adapter_(adapter),
      sizes_(granted),
      send_memory_(std::bit_ceil(granted.send_depth * slot_bytes(granted))),
      receive_memory_(std::bit_ceil(granted.receive_depth * kSegmentBytes)),
      completion_memory_(std::bit_ceil((granted.send_depth + granted.receive_depth) * kCqeBytes)),
      cqn_(adapter.create_completion_queue(completion_ring_, &completion_record_)),
      qpn_(adapter.create_queue_pair({send_ring_, receive_ring_, &record_, cqn_, domain})),
      requests_(send_ring_.size() / kBlockBytes),
      receives_(receive_ring_.size() / kSegmentBytes) {
  for (std::uint32_t end = kCqeBytes; end <= completion_ring_.size(); end += kCqeBytes) {
    mlx5::store(completion_ring_.at(end - 1), mlx5::Cqe::last_byte(CqeOpcode::kInvalid, 0, 0));
  }
}

Driver::~Driver() {
  adapter_.destroy_queue_pair(qpn_);
  adapter_.destroy_completion_queue(cqn_);
}

Status Driver::post(const transport::Batch& batch) {
  if (requests_posted_ - requests_freed_ + batch.size() > sizes_.send_depth) {
    return overflow("the send queue");
  }
  bool inline_fits = true;
  batch.for_each([&](const auto& /*verb*/, const transport::Payload& payload) {
    inline_fits &= !payload.is_inline || payload.length <= sizes_.inline_bytes;
  });
  if (!inline_fits) return overflow("the room for inline data");

  const Profile::Cpu& cpu = environment_.profile().cpu;
  scheduler_.current().idle_pauses = 0;
  scheduler_.maybe_preempt();

  mlx5::ControlSegment last{};
  batch.for_each([&](const auto& verb, const transport::Payload& payload) {
    last = write_wqe(verb, payload);
  });
  record_.send_blocks = blocks_posted_;
  scheduler_.spend(cpu.post + batch.size() * cpu.build_request, kNoTime);
  ring_doorbell(last, batch.size() == 1);
  return {};
}

template <typename Verb>
mlx5::ControlSegment Driver::write_wqe(const Verb& verb, const transport::Payload& payload) {
  const std::uint32_t start = blocks_posted_ * kBlockBytes;
  std::uint32_t bytes = kSegmentBytes;
  if constexpr (!std::is_same_v<Verb, transport::Send>) {
    mlx5::store(send_ring_.at(start + bytes),
                mlx5::RemoteSegment{verb.target.address, verb.target.key, 0});
    bytes += kSegmentBytes;
  }
  bytes += write_payload(start + bytes, payload);

  std::uint32_t immediate = 0;
  if constexpr (std::is_same_v<Verb, transport::WriteWithImm>) immediate = verb.immediate;
  const auto control = mlx5::ControlSegment::make(opcode_of(verb), blocks_posted_, qpn_, bytes,
                                                  verb.signalled, immediate);
  mlx5::store(send_ring_.at(start), control);

  requests_[blocks_posted_ & (requests_.size() - 1)] = {verb.id, ++requests_posted_};
  blocks_posted_ = static_cast<std::uint16_t>(blocks_posted_ + control.blocks());
  return control;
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

void Driver::ring_doorbell(const mlx5::ControlSegment& last, bool is_alone) {
  const bool blueflame =
      is_alone && last.bytes() > kSegmentBytes && last.bytes() <= mlx5::kBlueFlameBytes;
  const std::uint32_t length = blueflame ? last.blocks() * kBlockBytes : mlx5::kDoorbellBytes;
  scheduler_.spend(blueflame ? last.blocks() * environment_.profile().cpu.blueflame_block : 0, 0);

  std::array<std::byte, mlx5::kBlueFlameBytes> bytes;
  send_ring_.read(last.index() * kBlockBytes, bytes.data(), length);
  adapter_.write_send_register({bytes.data(), length});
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
  scheduler_.spend(receives.size() * environment_.profile().cpu.post_receive, kNoTime);
  return {};
}

Result<std::size_t> Driver::poll(std::span<transport::Completion> completions) {
  const Picoseconds cost = environment_.profile().cpu.poll;
  scheduler_.maybe_preempt();
  scheduler_.spend(cost, kSlack);
  // A killed program must not live to see its own connections fail.
  if (scheduler_.current().is_killed) return std::size_t{0};

  const std::uint32_t entries = completion_ring_.size() / kCqeBytes;
  std::size_t found = 0;
  for (; found < completions.size(); ++found, ++consumed_) {
    const auto cqe = mlx5::load<mlx5::Cqe>(completion_ring_.at(consumed_ * kCqeBytes));
    const bool is_ours = ((cqe.opcode_owner & 1) != 0) == ((consumed_ & entries) != 0);
    if (cqe.opcode() == CqeOpcode::kInvalid || !is_ours) break;
    completions[found] = read_cqe(cqe);
  }
  if (found != 0) {
    completion_record_.consumed = consumed_ & mlx5::kMask24;
    scheduler_.current().idle_pauses = 0;
    scheduler_.spend(found * cost, kNoTime);
  }
  return found;
}

transport::Completion Driver::read_cqe(const mlx5::Cqe& cqe) {
  const CqeOpcode opcode = cqe.opcode();
  transport::Completion completion{0, cqe.byte_count, cqe.immediate, CompletionStatus::kSuccess,
                                   CompletionKind::kRequest};
  if (opcode == CqeOpcode::kRequest || opcode == CqeOpcode::kRequestError) {
    const Posted& posted = requests_[cqe.wqe_counter & (requests_.size() - 1)];
    completion.id = posted.id;
    requests_freed_ = posted.count;  // With every unsignalled one before it.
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

Status Driver::arm() {
  // A completion that lands here, after the caller's last poll, gives no event.
  scheduler_.maybe_preempt();
  scheduler_.spend(environment_.profile().cpu.arm, kSlack);
  completion_record_.arm = (arm_sequence_ & 3) << 28 | (consumed_ & mlx5::kMask24);
  adapter_.write_arm_register({completion_record_.arm, cqn_});
  return {};
}

Error Driver::overflow(const char* what) {
  environment_.report_violation(host_, "qp {}: a post would overflow {}", qpn_, what);
  return {std::errc::not_enough_memory, "more was posted than the queue pair was created for"};
}

}  // namespace weir::sim
