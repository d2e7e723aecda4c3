#include "props/peers/rsocket.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>

namespace weir::props::peers {
namespace {

// Data leaves these free: enough for two UPDATEs and two CONTROLs on iWARP.
constexpr std::uint32_t kControlSlots = 8;

Buffer buffer_of(const transport::Region& region) {
  return {reinterpret_cast<std::uintptr_t>(region.bytes().data()), region.remote_key(),
          static_cast<std::uint32_t>(region.bytes().size())};
}

std::uint16_t distance(std::uint16_t from, std::uint16_t to) {
  return static_cast<std::uint16_t>(to - from);
}

}  // namespace

Rsocket::Shape Rsocket::Shape::draw(Arena& arena, bool poses_as_weir) {
  Trial& trial = arena.trial();
  Dice& dice = trial.dice;
  const Shape shape{.is_connector = dice.one_in(2),
                    .is_big_endian = dice.one_in(3) && !arena.is_iwarp(),
                    .half_bytes = dice.scale(1, 2000),
                    .receives = dice.pick<std::uint16_t>({1, 2, 16, 16, 17, 40}),
                    .table_slots = dice.pick({2U, 5U}),
                    .iomap_slots = dice.pick<std::uint8_t>({0, 1, 3}),
                    .poses_as_weir = poses_as_weir};
  trial.reach_if(true, shape.is_connector ? "Weir accepts" : "Weir connects");
  trial.tell(fmt::format("peer: connector {}, big-endian {}, halves of {}, {} receives, {} slots",
                         shape.is_connector, shape.is_big_endian, shape.half_bytes, shape.receives,
                         shape.table_slots));
  return shape;
}

Rsocket::Rsocket(Arena& arena, const Arena::Host& host, const Shape& shape, Flow& output,
                 Flow& input)
    : arena_(arena),
      trial_(arena.trial()),
      host_(host),
      shape_(shape),
      output_(output),
      input_(input),
      raw_(arena.simulation().transport(host.id), arena.simulation().runtime(host.id)),
      sent_(arena.first_sequence()),
      arrived_(sent_),
      read_(sent_),
      granted_limit_(static_cast<std::uint16_t>(sent_ + shape.receives)) {
  if (!shape.is_connector) raw_.listen(host.address);
}

bool Rsocket::connect(const Address& weir, const std::function<void(Hello&)>& tamper) {
  if (shape_.is_connector) {
    raw_.find(weir);
  } else {
    raw_.await_request();
  }
  raw_.open(shape_.receives);
  constexpr auto kExposed = transport::Access::kRemoteWrite;
  table_ = &raw_.allocate(shape_.table_slots * Buffer::kBytes + shape_.iomap_slots * kMappingBytes,
                          kExposed);
  ring_ = &raw_.allocate(std::size_t{2} * shape_.half_bytes, kExposed);
  mapped_ = &raw_.allocate(Flow::kMappedBytes, kExposed);

  Hello hello{.credit = shape_.receives,
              .iomap_byte = shape_.iomap_slots,
              .table = buffer_of(*table_),
              .first_buffer = half(0)};
  hello.table.length = shape_.table_slots;
  if (shape_.is_big_endian) hello.flags |= Hello::kBigEndian;
  if (shape_.poses_as_weir) hello.flags |= Hello::kAnswersRecall;
  if (tamper) tamper(hello);

  const std::optional<Hello> answer = raw_.shake_hands(hello);
  if (!answer) return false;
  weir_ = *answer;
  check_hello();
  limit_ = static_cast<std::uint16_t>(sent_ + weir_.credit);
  weir_.first_buffer.write(slot(0), shape_.is_big_endian);
  return true;
}

void Rsocket::check_hello() {
  require(weir_.version == 1 &&
              (weir_.flags & ~Hello::kBigEndian) == (Hello::kHasIomap | Hello::kAnswersRecall) &&
              weir_.is_big_endian() == (std::endian::native == std::endian::big) &&
              weir_.reserved == 0,
          "Weir's private data starts wrongly");
  require(weir_.credit != 0 && weir_.table.length >= 2 && weir_.first_buffer.length != 0,
          "Weir offers no credit, no buffer, or a table that rsockets would write outside");
}

void Rsocket::send(std::size_t bytes, bool with_plain_writes) {
  while (bytes != 0 && (can_send_at_once() || wait_until_able_to_send())) {
    const auto length = std::min<std::size_t>({bytes, target().length, RawEnd::kMostBytes});
    post_data(length, with_plain_writes);
    bytes -= length;
  }
}

void Rsocket::post_data(std::size_t bytes, bool with_plain_writes) {
  Buffer rest = target();
  const std::span<const std::byte> data = output_.next(bytes);
  const std::size_t ahead = with_plain_writes ? bytes / 2 : 0;
  if (ahead != 0) raw_.write({rest.address, rest.key}, data.first(ahead));
  raw_.announce(word_of(kData, static_cast<std::uint32_t>(bytes)), {rest.address + ahead, rest.key},
                data.subspan(ahead));
  output_.count_sent(bytes);
  trial_.reach_if(ahead != 0, "a count that includes a plain write");
  trial_.reach_if(sent_shutdown_, "DATA after SHUTDOWN");
  trial_.reach_if(buffers_filled_ >= buffers_announced_, "a slot used before its UPDATE");
  trial_.reach_if(++sent_ == 0, "a wrap of the peer's counter");

  rest.address += bytes;
  rest.length -= static_cast<std::uint32_t>(bytes);
  rest.write(slot(buffers_filled_), shape_.is_big_endian);
  if (rest.length == 0) ++buffers_filled_;
  trial_.reach_if(buffers_filled_ > shape_.table_slots,
                  shape_.table_slots == 2 ? "a wrap of 2 table slots" : "a wrap of 5 table slots");
}

bool Rsocket::receive(std::size_t most_bytes) {
  if (unread_.empty()) wait_until([this] { return !unread_.empty() || has_heard_the_end(); });
  if (unread_.empty()) return false;

  while (most_bytes != 0 && !unread_.empty()) {
    const std::size_t bytes = std::min<std::size_t>(most_bytes, unread_.front());
    input_.check_received(ring_->bytes().subspan(input_.received() % ring_->bytes().size(), bytes),
                          mapped_->bytes());
    most_bytes -= bytes;
    unread_.front() -= static_cast<std::uint32_t>(bytes);
    if (unread_.front() != 0) break;
    unread_.pop_front();
    ++read_;
  }
  return true;
}

// The same mapping may be announced again and again. Each time costs a credit.
void Rsocket::map() {
  if (weir_.iomap_slots() == 0 || !wait_until_able_to_send()) return;
  const std::uint32_t index = weir_.iomap_slots() - 1;
  std::array<std::byte, kMappingBytes> entry{};
  put(std::span(entry).first(8), Flow::kMappedOffset, weir_.is_big_endian());
  buffer_of(*mapped_).write(std::span(entry).subspan(8), weir_.is_big_endian());
  raw_.announce(word_of(kIomap, index),
                {weir_.table.address + weir_.table.length * Buffer::kBytes + index * kMappingBytes,
                 weir_.table.key},
                entry);
  ++sent_;
  trial_.reach_if(credit() == 0, "the last credit spent on IOMAP");
}

void Rsocket::write_mapped(std::size_t most_bytes) {
  if (!has_mapping_ || !wait_until_able_to_send()) return;
  const std::span<const std::byte> entry =
      table_->bytes().subspan(shape_.table_slots * Buffer::kBytes, kMappingBytes);
  const Buffer memory = Buffer::read(entry.subspan(8), shape_.is_big_endian);
  require(get(entry.first(8), shape_.is_big_endian) == Flow::kMappedOffset &&
              memory.length == Flow::kMappedBytes,
          "the lowest iomap slot does not hold Weir's mapping");
  const auto data = output_.next_mapped(std::min<std::size_t>(most_bytes, RawEnd::kMostBytes));
  raw_.write({memory.address + output_.mapped_written(), memory.key}, data);
  output_.count_mapped(data.size());
}

void Rsocket::keep_alive() {
  if (raw_.free_slots() <= kControlSlots || is_over()) return;
  raw_.write({}, {});
  trial_.reach_if(true, "a keepalive");
}

void Rsocket::shut_down() { control(heard_shutdown_ ? kDisconnect : kShutdown); }

void Rsocket::close(bool falls_silent) {
  control(kDisconnect);
  trial_.reach_if(falls_silent && sent_disconnect_, "no acknowledgement after its close");
  if (falls_silent) arena_.simulation().set_link_up(host_.id, false);
  raw_.disconnect();
}

void Rsocket::control(std::uint32_t value) {
  if (!wait_until([this] { return raw_.free_slots() >= 2; })) return;
  raw_.announce(word_of(kControl, value));
  (value == kShutdown ? sent_shutdown_ : sent_disconnect_) = true;
  for (poll(); raw_.free_slots() != RawEnd::kSendDepth; poll()) raw_.wait();
}

bool Rsocket::is_readable() {
  poll();
  return !unread_.empty();
}

bool Rsocket::can_send_at_once() const {
  return !heard_disconnect_ && !sent_disconnect_ && !raw_.has_failed() && credit() != 0 &&
         target().length != 0 && raw_.free_slots() >= kControlSlots + 3;
}

bool Rsocket::wait_until_able_to_send() {
  return wait_until([this] { return can_send_at_once(); });
}

bool Rsocket::provoke_recall() {
  while (output_.sent() < 1000 &&
         wait_until([this] { return can_send_at_once() || was_recalled_; }) && !was_recalled_) {
    post_data(std::min(target().length, 99U), false);
  }
  for (int turn = 0; turn < 100 && !was_recalled_; ++turn) {
    arena_.simulation().sleep_for(std::chrono::milliseconds(1));
    poll();
  }
  return was_recalled_ && can_send_at_once() && credit() >= 2;
}

// rsockets takes a slot as soon as its length shows, which is safe only if writes land whole.
Buffer Rsocket::target() const {
  if (arena_.tears_writes() && buffers_filled_ >= buffers_announced_) return {};
  return Buffer::read(slot(buffers_filled_), shape_.is_big_endian);
}

std::span<std::byte> Rsocket::slot(std::uint32_t index) const {
  return table_->bytes().subspan(index % shape_.table_slots * Buffer::kBytes, Buffer::kBytes);
}

Buffer Rsocket::half(std::uint32_t turn) const {
  const Buffer ring = buffer_of(*ring_);
  return {ring.address + std::uint64_t{turn % 2} * shape_.half_bytes, ring.key, shape_.half_bytes};
}

bool Rsocket::is_over() const {
  return raw_.has_failed() || heard_disconnect_ || sent_disconnect_ ||
         (heard_shutdown_ && sent_shutdown_);
}

// False if the connection is over.
bool Rsocket::wait_until(const std::function<bool()>& is_ready) {
  for (poll(); !is_over() && !is_ready(); poll()) raw_.wait();
  return !is_over();
}

void Rsocket::poll() {
  for (const RawEnd::Arrival& arrival : raw_.poll()) hear(arrival);
  update();
}

void Rsocket::hear(const RawEnd::Arrival& arrival) {
  require(!heard_disconnect_, "Weir sent a message after DISCONNECT");
  const std::uint32_t value = arrival.word & kValueMask;
  switch (arrival.word >> 29) {
    case kData:
      return hear_data(value, arrival.written_bytes);
    case kUpdate:
      return hear_update(static_cast<std::uint16_t>(value), arrival.written_bytes);
    case kWeirReturn:
      return require(shape_.poses_as_weir, "Weir sent RETURN to a peer that recalls nothing");
    case kIomap:  // It returns no credit for these.
      has_mapping_ = true;
      return;
    case kWeirRecall:
      require(shape_.poses_as_weir, "Weir sent RECALL to a peer that did not ask for it");
      require(!std::exchange(was_recalled_, true), "Weir sent a second RECALL before the reply");
      return;
    case kControl:
      heard_shutdown_ |= value == kShutdown;
      heard_disconnect_ |= value == kDisconnect;
      return trial_.reach_if(value == kWeirReset, "a RESET that it skips");
    default:
      require(false, "Weir sent an opcode that rsockets misreads");
  }
}

void Rsocket::hear_data(std::uint32_t bytes, std::optional<std::uint32_t> written_bytes) {
  require(bytes != 0, "Weir sent DATA of no bytes, a false end of file");
  require(bytes == written_bytes.value_or(bytes), "Weir's DATA counts other bytes than it wrote");
  require(!heard_shutdown_, "Weir sent DATA after SHUTDOWN");
  require(arrived_++ != granted_limit_, "Weir sent DATA without credit");
  require(arrived_bytes_ / shape_.half_bytes < halves_advertised_ &&
              arrived_bytes_ % shape_.half_bytes + bytes <= shape_.half_bytes,
          "Weir's DATA does not lie within one advertised buffer");
  arrived_bytes_ += bytes;
  unread_.push_back(bytes);
  trial_.reach_if(arrived_bytes_ == shape_.half_bytes && halves_advertised_ == 1,
                  "a first half filled before the second is advertised");
}

void Rsocket::hear_update(std::uint16_t limit, std::optional<std::uint32_t> written_bytes) {
  require(distance(limit_, limit) <= distance(limit_, sent_ + weir_.credit),
          "Weir lowered the limit, or granted more than its queue holds");
  limit_ = limit;
  const std::uint32_t bytes = written_bytes.value_or(0);
  require(bytes == 0 || bytes == Buffer::kBytes, "Weir's UPDATE carries part of an entry");
  if (bytes != 0) {
    const Buffer entry = Buffer::read(slot(buffers_announced_++), shape_.is_big_endian);
    trial_.reach_if(entry.length > weir_.first_buffer.length, "a buffer of another size");
  }
  if (!written_bytes) buffers_announced_ = ~0U;
}

void Rsocket::update() {
  while (!is_over() && raw_.free_slots() >= 2) {
    const std::uint32_t limit = read_ + shape_.receives;  // Not reduced to 16 bits.
    const bool has_free_half = halves_advertised_ < input_.received() / shape_.half_bytes + 2;
    const bool owes_credit = distance(granted_limit_, static_cast<std::uint16_t>(limit)) >=
                             std::max(1, shape_.receives / 2);
    if (!has_free_half && !owes_credit) return;

    granted_limit_ = static_cast<std::uint16_t>(limit);
    trial_.reach_if(limit > 0xffff, "a limit with bit 16 set");
    if (has_free_half) {
      advertise(word_of(kUpdate, limit), half(halves_advertised_));
    } else {
      raw_.announce(word_of(kUpdate, limit));
    }
  }
}

void Rsocket::advertise(std::uint32_t word, const Buffer& buffer) {
  std::array<std::byte, Buffer::kBytes> entry{};
  buffer.write(entry, weir_.is_big_endian());
  const std::uint32_t index = halves_advertised_++ % weir_.table.length;
  raw_.announce(word, {weir_.table.address + index * Buffer::kBytes, weir_.table.key}, entry);
}

}  // namespace weir::props::peers
