#include "core/socket/settings.h"

#include "core/protocol/wire.h"

namespace weir::sockets {
namespace {

constexpr Error invalid(const char* message) { return {std::errc::invalid_argument, message}; }

bool is_buffer_size(std::size_t bytes) {
  return bytes == Options::kAutomatic ||
         (bytes >= Options::kMinBufferBytes && bytes <= Options::kMaxBufferBytes);
}

bool is_queue_size(std::uint32_t size) {
  return size >= Options::kMinQueueSize && size <= Options::kMaxQueueSize;
}

}  // namespace

Result<Settings> resolve(Settings settings) {
  settings.iomap_slots = protocol::expressible_iomap_slots(settings.iomap_slots);
  const Options& options = settings.options;
  if (!is_buffer_size(options.send_buffer_bytes)) {
    return invalid("the send buffer's size is impossible; choose from 2 bytes to 512 MiB");
  }
  if (!is_buffer_size(options.receive_buffer_bytes)) {
    return invalid("the receive buffer's size is impossible; choose from 2 bytes to 512 MiB");
  }
  if (!is_queue_size(options.send_queue_size)) {
    return invalid("the send queue's size is impossible; choose from 8 to 65534");
  }
  if (!is_queue_size(options.receive_queue_size)) {
    return invalid("the receive queue's size is impossible; choose from 8 to 65534");
  }
  if (options.inline_bytes > Options::kMaxInlineBytes) {
    return invalid("the inline size is impossible; choose from 0 to 1024 bytes");
  }
  if (const auto timeout = settings.fabric.ack_timeout;
      timeout &&
      (*timeout < FabricOptions::kMinAckTimeout || *timeout > FabricOptions::kMaxAckTimeout)) {
    return invalid("the acknowledgement time-out is impossible; choose from 8 us to 2 hours");
  }
  return settings;
}

}  // namespace weir::sockets
