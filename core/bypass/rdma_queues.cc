#include "core/bypass/rdma_queues.h"

#include <algorithm>
#include <utility>

#include "core/bypass/errors.h"
#include "core/transport/batch.h"

namespace weir::bypass {
namespace {

constexpr std::size_t kDefaultRingBytes = std::size_t{256} << 10;
constexpr std::size_t kPageBytes = 4096;  // A smaller ring would lock no less.

// The send queue keeps one slot for the hello, which has no completion of its own.
constexpr std::uint32_t kLeastSendDepth = 2;
constexpr std::uint32_t kLeastReceives = RdmaStream::kReservedReceives + wire::Hello::kMinCredits;
constexpr std::uint32_t kMostReceives = RdmaStream::kReservedReceives + wire::Hello::kMaxCredits;

std::size_t ring_bytes(std::size_t wanted) {
  if (wanted == Options::kAutomatic) return kDefaultRingBytes;
  return std::min<std::size_t>(wanted, wire::Hello::kMaxRingBytes);
}

}  // namespace

Status RdmaQueues::create(const Options& sizes) {
  transport::Device& device = *pair_->info().device;
  const std::uint32_t most = device.limits().max_queue_depth;
  if (most < kLeastReceives) return kDeviceTooSmall;
  const transport::QueueSizes wanted{
      .send_depth = std::clamp(sizes.send_queue_size, kLeastSendDepth,
                               std::min(most, RdmaStream::kMaxSendDepth)),
      .receive_depth =
          std::clamp(sizes.receive_queue_size, kLeastReceives, std::min(most, kMostReceives)),
      .inline_bytes = sizes.inline_bytes};

  auto completions = device.create_completion_queue(wanted.send_depth + wanted.receive_depth);
  if (!completions) return completions.error();
  completions_ = std::move(*completions);
  const Result<transport::QueueSizes> granted = pair_->create(wanted, *completions_);
  if (!granted) return granted.error();
  sizes_ = {std::min(granted->send_depth, wanted.send_depth),
            std::min(granted->receive_depth, wanted.receive_depth),
            std::min(granted->inline_bytes, transport::Batch::kMaxInlineBytes)};
  if (sizes_.send_depth < kLeastSendDepth || sizes_.receive_depth < kLeastReceives) {
    return kDeviceTooSmall;
  }

  const std::size_t slots = sizes_.receive_depth + RdmaStream::kScratchSlots + 1;
  auto region = pair_->allocate(slots * wire::kMessageBytes, transport::Access::kLocal);
  if (!region) return region.error();
  messages_ = std::move(*region);
  for (std::uint32_t slot = 0; slot < sizes_.receive_depth; ++slot) {
    if (const Status status = post_receive(slot); !status) return status;
  }
  return {};
}

Status RdmaQueues::expose(Rings& rings, const Options& sizes, transport::Runtime& runtime) {
  if (rings.input) return expose(rings);
  std::size_t output = ring_bytes(sizes.send_buffer_bytes);
  std::size_t input = ring_bytes(sizes.receive_buffer_bytes);
  for (;;) {
    Rings made{runtime.allocate(output), runtime.allocate(input)};
    const Status status = made.output && made.input ? expose(made) : kNoMemory;
    if (status) rings = std::move(made);
    const std::size_t larger = std::max(output, input);
    if (status.error().code() != std::errc::not_enough_memory || larger <= kPageBytes)
      return status;
    output = std::min(output, std::max(larger / 2, kPageBytes));
    input = std::min(input, std::max(larger / 2, kPageBytes));
  }
}

// Only exposed memory can outlive a queue pair. The peer never learns the output's remote key.
Status RdmaQueues::expose(const Rings& rings) {
  auto output = pair_->expose(rings.output->bytes());
  if (!output) return output.error();
  auto input = pair_->expose(rings.input->bytes());
  if (!input) return input.error();
  output_ = std::move(*output);
  input_ = std::move(*input);
  return {};
}

wire::Hello RdmaQueues::hello() const {
  if (!input_) return {};
  return {.ring_address = input_->remote_address(),
          .ring_key = input_->remote_key(),
          .ring_bytes = static_cast<std::uint32_t>(input_->bytes().size()),
          .credits = static_cast<std::uint16_t>(for_stream().credits)};
}

Status RdmaQueues::send(const wire::Hello& hello) {
  wire::Message& message = messages().back();
  message = hello.encode();
  transport::Batch batch(*pair_, 1, 0);
  batch.add(transport::Send{},
            transport::LocalBuffer{message.data(), wire::kMessageBytes, messages_->local_key()});
  return batch.commit();
}

Result<std::optional<wire::Hello>> RdmaQueues::receive_hello() {
  transport::Completion completion{};
  const Result<std::size_t> found = completions_->poll({&completion, 1});
  if (!found) return found.error();
  if (*found == 0) return std::optional<wire::Hello>{};
  if (completion.status != transport::CompletionStatus::kSuccess ||
      completion.kind != transport::CompletionKind::kReceivedSend ||
      completion.length != wire::kMessageBytes) {
    return kBadHandshake;
  }
  const std::optional<wire::Hello> hello = wire::Hello::decode(messages().front());
  if (!hello) return kBadHandshake;
  if (const Status status = post_receive(0); !status) return status.error();
  return hello;
}

RdmaStream::Queues RdmaQueues::for_stream() const {
  return {.work = pair_.get(),
          .send_depth = sizes_.send_depth - 1,
          .inline_bytes = sizes_.inline_bytes,
          .credits = sizes_.receive_depth - RdmaStream::kReservedReceives,
          .flushes_exactly = pair_->info().device->limits().flushes_exactly,
          .receives = messages().first(sizes_.receive_depth),
          .scratch = messages().subspan(sizes_.receive_depth, RdmaStream::kScratchSlots),
          .message_key = messages_->local_key(),
          .output_key = output_->local_key()};
}

Status RdmaQueues::post_receive(std::uint32_t slot) {
  const transport::Receive receive{
      RdmaStream::kReceiveId | slot,
      {messages()[slot].data(), wire::kMessageBytes, messages_->local_key()}};
  return pair_->post_receives({&receive, 1});
}

std::span<wire::Message> RdmaQueues::messages() const {
  const std::span<std::byte> bytes = messages_->bytes();
  return {reinterpret_cast<wire::Message*>(bytes.data()), bytes.size() / wire::kMessageBytes};
}

}  // namespace weir::bypass
