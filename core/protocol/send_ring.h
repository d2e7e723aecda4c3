#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "core/transport/assert.h"
#include "core/transport/requests.h"

namespace weir::protocol {

// The registered circular buffer that holds bytes until the adapter has sent them. A byte is free,
// then held, then posted, and then free again. No run that it hands out crosses the buffer's end,
// so a work request never needs a second scatter entry.
class SendRing {
 public:
  explicit SendRing(transport::LocalBuffer buffer) : buffer_(buffer) {}

  [[nodiscard]] std::uint32_t size() const { return buffer_.length; }
  [[nodiscard]] std::uint32_t used() const { return committed_ - released_; }
  [[nodiscard]] std::uint32_t free() const { return size() - used(); }
  [[nodiscard]] std::uint32_t held() const { return committed_ - posted_; }

  // The longest free run.
  [[nodiscard]] std::span<std::byte> writable() const {
    return {buffer_.data + commit_offset_, std::min(free(), size() - commit_offset_)};
  }

  // The first `bytes` of writable() are now held.
  void commit(std::uint32_t bytes) {
    WEIR_ASSERT(bytes <= writable().size());
    committed_ += bytes;
    commit_offset_ = advanced(commit_offset_, bytes);
    appendable_ = 0;
  }

  // A cheaper way to hold bytes, since its bounds are worked out once for many calls. It lasts
  // until just before `held_bytes` are held or writable() is used up, or until the next commit().
  void allow_appends(std::uint32_t held_bytes) {
    const auto run = static_cast<std::uint32_t>(writable().size());
    appendable_ = std::min(run, held_bytes - std::min(held_bytes, held()));
  }
  [[nodiscard]] bool can_append(std::size_t bytes) const {
    return bytes != 0 && bytes < appendable_;
  }
  void append(std::span<const std::byte> data) {
    WEIR_ASSERT(can_append(data.size()));
    const auto bytes = static_cast<std::uint32_t>(data.size());
    appendable_ -= bytes;
    committed_ += bytes;
    std::memcpy(buffer_.data + std::exchange(commit_offset_, commit_offset_ + bytes), data.data(),
                data.size());
  }

  // The oldest held run.
  [[nodiscard]] transport::LocalBuffer postable() const {
    return {buffer_.data + post_offset_, std::min(held(), size() - post_offset_), buffer_.key};
  }

  // The first `bytes` of postable() are now the adapter's. Returns whether they end the buffer.
  bool post(std::uint32_t bytes) {
    WEIR_ASSERT(bytes != 0 && bytes <= postable().length);
    posted_ += bytes;
    post_offset_ = advanced(post_offset_, bytes);
    return post_offset_ == 0;
  }

  // Names all that has been posted so far.
  [[nodiscard]] std::uint32_t position() const { return posted_; }

  // The adapter is done with all that was posted before `position`.
  void release_to(std::uint32_t position) {
    WEIR_ASSERT(position - released_ <= posted_ - released_);
    left_behind_ -= std::min(left_behind_, position - released_);
    released_ = position;
  }

  void drop_held() {
    committed_ = posted_;
    commit_offset_ = post_offset_;
    appendable_ = 0;
  }

  // Moves to a buffer of another size, and takes the held bytes along. Posted bytes stay where they
  // are, and count as used until they are released.
  void move_to(transport::LocalBuffer buffer) {
    WEIR_ASSERT(used() <= buffer.length && buffer.length != 0);
    const transport::LocalBuffer first = postable();
    std::copy_n(buffer_.data, held() - first.length,
                std::copy_n(first.data, first.length, buffer.data));
    buffer_ = buffer;
    post_offset_ = 0;
    commit_offset_ = advanced(0, held());
    left_behind_ = posted_ - released_;
    appendable_ = 0;
  }

  // Whether the adapter may still read a buffer that the ring has moved from.
  [[nodiscard]] bool uses_old_buffer() const { return left_behind_ != 0; }

 private:
  [[nodiscard]] std::uint32_t advanced(std::uint32_t offset, std::uint32_t bytes) const {
    return offset + bytes == size() ? 0 : offset + bytes;
  }

  transport::LocalBuffer buffer_;

  // Byte counts, modulo 2^32: released_ <= posted_ <= committed_ <= released_ + size().
  std::uint32_t committed_ = 0;
  std::uint32_t posted_ = 0;
  std::uint32_t released_ = 0;

  // Kept apart from the counts, since the size need not divide 2^32.
  std::uint32_t commit_offset_ = 0;
  std::uint32_t post_offset_ = 0;

  std::uint32_t appendable_ = 0;   // At most writable().size().
  std::uint32_t left_behind_ = 0;  // Posted bytes in old buffers.
};

}  // namespace weir::protocol
