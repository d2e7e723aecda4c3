#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>

#include "core/transport/requests.h"
#include "core/transport/work_queues.h"
#include "weir/result.h"

namespace weir::transport {

// Bytes that travel inside the request itself. They need no registration.
struct Inline {
  std::span<const std::byte> bytes;
};

// The same, but read only by commit(), which saves a copy. Keep the bytes until then.
struct BorrowedInline {
  std::span<const std::byte> bytes;
};

struct InlineList {
  std::span<const std::span<const std::byte>> pieces;
};

// A request's data as a backend sees it: one run of bytes, even if it was given as a list.
struct Payload {
  const std::byte* data;
  std::uint32_t length;
  std::uint32_t key;  // Unless inline.
  bool is_inline;     // Never set on an empty payload.
};

// Requests that are posted together with one doorbell, or not at all. The first error sticks, and
// commit() reports it. Checking is done here, because ibv_post_send would post half a chain.
template <typename Queues, typename... Verbs>
class BatchOf {
 public:
  static constexpr std::uint32_t kMaxRequests = 16;
  static constexpr std::uint32_t kMaxInlineBytes = 1024;  // Of one request.

  BatchOf(Queues& queues, std::uint32_t free_slots, std::uint32_t max_inline_bytes)
      : queues_(queues), free_slots_(free_slots), max_inline_bytes_(max_inline_bytes) {}
  BatchOf(const BatchOf&) = delete;
  BatchOf& operator=(const BatchOf&) = delete;

  template <typename Verb>
  void add(const Verb& verb, LocalBuffer buffer = {}) {
    if constexpr (kIsAtomic<Verb>) {
      if (buffer.length != kAtomicBytes || verb.target.address % kAtomicBytes != 0) {
        return fail(kNotAWord);
      }
    }
    append(verb, stage(buffer));
  }

  template <typename Verb>
  void add(const Verb& verb, Inline data) {
    add(verb, InlineList{{&data.bytes, 1}});
  }

  template <typename Verb>
  void add(const Verb& verb, InlineList data) {
    static_assert(!kIsFetch<Verb>, "a fetch needs a LocalBuffer to fill");
    append(verb, stage(data));
  }

  template <typename Verb>
  void add(const Verb& verb, BorrowedInline data) {
    static_assert(!kIsFetch<Verb>, "a fetch needs a LocalBuffer to fill");
    const std::size_t length = data.bytes.size();
    if (length > max_inline_bytes_ || length > kMaxInlineBytes) return fail(kInlineTooLarge);
    append(verb, {data.bytes.data(), static_cast<std::uint32_t>(length), 0, length != 0});
  }

  // Posts everything or nothing, and leaves the batch empty.
  Status commit() {
    Status status;
    if (error_ != nullptr) {
      status = *error_;
    } else if (size_ != 0) {
      status = queues_.post(*this);
      if (status) free_slots_ -= size_;
    }
    error_ = nullptr;
    size_ = 0;
    records_used_ = 0;
    inline_used_ = 0;
    return status;
  }

  [[nodiscard]] std::uint32_t size() const { return size_; }

  // Whether that many more requests fit this object, whatever their inline data.
  [[nodiscard]] bool has_room_for(std::uint32_t requests) const {
    return size_ + requests <= kMaxRequests &&
           inline_used_ + std::size_t{requests} * kMaxInlineBytes <= inline_bytes_.size();
  }

  // For backends: calls visit(const Verb&, const Payload&) for each request, in order.
  template <typename Visitor>
  void for_each(Visitor&& visit) const {
    const std::byte* record = records_.data();
    for (std::uint32_t i = 0; i < size_; ++i) {
      const std::uint8_t kind = kinds_[i];
      static_cast<void>(
          ((kind == kKindOf<Verbs> && (record = visit_record<Verbs>(record, visit), true)) || ...));
    }
  }

 private:
  friend class DatagramBatch;

  // A verb's place in Verbs.
  template <typename Verb>
  static constexpr std::uint8_t kKindOf = [] {
    constexpr std::array kMatches{std::is_same_v<Verb, Verbs>...};
    return static_cast<std::uint8_t>(std::ranges::find(kMatches, true) - kMatches.begin());
  }();

  // Records lie end to end, each as long as its own verb.
  template <typename Verb>
  struct Record {
    Verb verb;
    Payload payload;
  };

  static constexpr Error kInlineTooLarge{std::errc::message_size,
                                         "inline data is larger than the queue pair takes"};
  static constexpr Error kQueueFull{std::errc::no_buffer_space, "the send queue is full"};
  static constexpr Error kBatchFull{std::errc::argument_list_too_long, "the batch is full"};
  static constexpr Error kNotAWord{std::errc::invalid_argument,
                                   "an atomic needs an 8-byte buffer and a target aligned to 8"};

  static Payload stage(LocalBuffer buffer) {
    return {buffer.data, buffer.length, buffer.key, false};
  }

  Payload stage(Inline data) { return stage(InlineList{{&data.bytes, 1}}); }

  Payload stage(InlineList data) {
    std::size_t length = 0;
    for (const auto piece : data.pieces) length += piece.size();
    if (length > max_inline_bytes_ || length > kMaxInlineBytes) {
      fail(kInlineTooLarge);
      return {};
    }
    if (length > inline_bytes_.size() - inline_used_) {
      fail(kBatchFull);
      return {};
    }
    const std::byte* const start = inline_bytes_.data() + inline_used_;
    for (const auto piece : data.pieces) {
      if (!piece.empty()) std::memcpy(&inline_bytes_[inline_used_], piece.data(), piece.size());
      inline_used_ += piece.size();
    }
    return {start, static_cast<std::uint32_t>(length), 0, length != 0};
  }

  template <typename Verb, typename Visitor>
  static const std::byte* visit_record(const std::byte* place, Visitor& visit) {
    const auto* record = std::launder(reinterpret_cast<const Record<Verb>*>(place));
    visit(record->verb, record->payload);
    return place + sizeof *record;
  }

  template <typename Verb>
  void append(const Verb& verb, const Payload& payload) {
    static_assert(kKindOf<Verb> < sizeof...(Verbs), "this kind of batch does not take that verb");
    if (size_ == free_slots_) return fail(kQueueFull);
    if (size_ == kMaxRequests) return fail(kBatchFull);
    new (&records_[records_used_]) Record<Verb>{verb, payload};
    records_used_ += sizeof(Record<Verb>);
    kinds_[size_++] = kKindOf<Verb>;
  }

  void fail(const Error& error) {
    if (error_ == nullptr) error_ = &error;
  }

  Queues& queues_;
  std::uint32_t free_slots_;
  std::uint32_t max_inline_bytes_;
  std::uint32_t size_ = 0;
  std::size_t records_used_ = 0;
  std::size_t inline_used_ = 0;
  const Error* error_ = nullptr;

  // Left uninitialised: a batch lives on the stack of the fast path.
  std::array<std::uint8_t, kMaxRequests> kinds_;
  alignas(RequestId)
      std::array<std::byte, kMaxRequests * std::max({sizeof(Record<Verbs>)...})> records_;
  std::array<std::byte, std::size_t{4} * kMaxInlineBytes> inline_bytes_;
};

}  // namespace weir::transport
