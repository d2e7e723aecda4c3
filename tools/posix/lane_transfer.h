// For calls_transfer.cc alone.
#pragma once

#include <pthread.h>

#include <type_traits>

#include "tools/posix/dispatch.h"
#include "tools/posix/signals.h"

namespace weir::posix {

// Goes on by the long way with a call that the lane began. It takes over the reference.
template <auto kMove>
[[gnu::noinline]] ssize_t finish_transfer(table::Description* counted, int fd, iovec piece,
                                          std::size_t done, int flags) {
  table::Reference file(counted);
  const OnJump on_jump([&file] { file = {}; });
  Pieces pieces({&piece, 1});
  pieces.advance(done);
  return *kMove(*file.as<Socket>(), fd, pieces, flags);
}

// What most calls come to: one buffer, and a connection that can serve it at once. Returns a count,
// -EAGAIN, or zero if nothing has happened and the call must go the long way.
template <typename Byte>
[[gnu::always_inline]] inline ssize_t by_lane(table::Description& description, int fd, Byte* data,
                                              std::size_t size, int flags) {
  constexpr bool kSends = std::is_const_v<Byte>;
  constexpr int kKnownFlags = MSG_DONTWAIT | MSG_NOSIGNAL | (kSends ? MSG_MORE : MSG_WAITALL);
  if ((flags & ~kKnownFlags) != 0 || data == nullptr || static_cast<ssize_t>(size) <= 0) return 0;
  pthread_testcancel();

  ssize_t done = 0;
  table::Description* unfinished = nullptr;
  {
    const BrieflyInside inside;
    Lane& lane = description.lane;
    sockets::Connection* const connection = lane.take();
    if (connection == nullptr) return 0;
    if (table::peek(fd) == &description) [[likely]] {
      const std::span<Byte> piece(data, size);
      const Result<std::size_t> count = [&]() __attribute__((always_inline)) {
        if constexpr (kSends) {
          return connection->send(piece);
        } else {
          return connection->receive(piece);
        }
      }
      ();
      if (count) [[likely]] {
        done = static_cast<ssize_t>(*count);
        const bool wants_more = (kSends || (flags & MSG_WAITALL) != 0) && *count < size;
        if (wants_more && done != 0) unfinished = table::refer_to(description).release();
      } else if (!kSends && count.error().code() == std::errc::operation_would_block &&
                 (lane.is_nonblocking() || (flags & MSG_DONTWAIT) != 0)) {
        done = -EAGAIN;
      }
    }
    lane.give_back(connection);
  }
  if (unfinished == nullptr) [[likely]]
    return done;
  return finish_transfer < kSends
             ? send_on
             : receive_on > (unfinished, fd, {const_cast<std::byte*>(data), size},
                             static_cast<std::size_t>(done), flags);
}

// `kLongWay` is the whole call for any of Weir's descriptors.
template <auto kLongWay, typename Byte>
[[gnu::noinline]] ssize_t transfer(table::Description& description, int fd, Byte* data,
                                   std::size_t size, int flags) {
  const ssize_t result = by_lane(description, fd, data, size, flags);
  return result != 0 ? to_libc<ssize_t>(result) : kLongWay(fd, data, size, flags);
}

}  // namespace weir::posix
