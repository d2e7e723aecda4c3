#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/transport/assert.h"
#include "core/transport/requests.h"

namespace weir::protocol {

// The registered circular buffer that holds bytes until the adapter has sent them. A byte is free,
// then held, then posted, and then free again. No run that it hands out crosses the buffer's end,
// so a work request never needs a second scatter entry.
class SendRing {
 public:
  explicit SendRing(transport::LocalBuffer buffer) : buffer_(buffer) {
    WEIR_ASSERT(buffer.length != 0);
  }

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

  std::uint32_t left_behind_ = 0;  // Posted bytes in old buffers.
};

}  // namespace weir::protocol
