#include "props/peers/offences.h"

#include <algorithm>
#include <array>

namespace weir::props::peers {
namespace {

using Effect = Offence::Effect;
using Scene = Offence::Scene;

constexpr std::uint64_t kLastAddress = ~std::uint64_t{0};
constexpr std::array<std::byte, 16> kZeros{};

std::span<const std::byte> zeros(std::size_t bytes) { return std::span(kZeros).first(bytes); }

// With the bit by which Weir's own UPDATEs say on iWARP that they bring an entry.
std::uint32_t update_with_entry(const Scene& scene) {
  return word_of(kUpdate, 1U << 28 | scene.peer.granted_limit());
}

void write_one_byte(const Scene& scene, std::uint64_t address, std::uint32_t key) {
  if (scene.dice.one_in(2)) return scene.raw.write({address, key}, zeros(1));
  scene.raw.announce(word_of(kData, 1), {address, key}, zeros(1));
}

void count_nothing(const Scene& scene) { scene.raw.announce(word_of(kData, 0)); }

void count_too_much(const Scene& scene) {
  const std::uint32_t room = scene.peer.target().length;
  scene.raw.announce(word_of(kData, scene.dice.pick({room + 1, room + 1, 2 * room, kValueMask})));
}

void send_without_credit(const Scene& scene) {
  const std::uint32_t most = std::min(scene.peer.credit() + 1U, scene.raw.free_slots() / 2 - 4);
  for (std::uint32_t i = 0; i < most && scene.peer.target().length != 0; ++i) {
    scene.peer.post_data(1, false);
  }
}

void lower_the_limit(const Scene& scene) {
  const std::uint32_t step = scene.dice.pick({1U, 1U, 2U, 1000U, 32'000U});
  scene.raw.announce(word_of(kUpdate, (scene.peer.granted_limit() - step) & 0xffff));
}

void advertise_nothing(const Scene& scene) {
  scene.peer.advertise(update_with_entry(scene), {4096, 1, 0});
}

void advertise_past_the_last_address(const Scene& scene) {
  scene.peer.advertise(update_with_entry(scene), {kLastAddress - 1, 1, 100});
}

void advertise_too_many(const Scene& scene) {
  constexpr std::uint32_t kMoreThanIsSent = 1 << 17;
  const transport::Region& region =
      scene.raw.allocate(kMoreThanIsSent, transport::Access::kRemoteWrite);
  const Buffer buffer{reinterpret_cast<std::uintptr_t>(region.bytes().data()), region.remote_key(),
                      kMoreThanIsSent};
  // One at a time, so that no entry spoils another.
  for (int i = 0; i < 3; ++i) {
    scene.peer.advertise(update_with_entry(scene), buffer);
    scene.raw.wait_until_idle();
  }
}

void write_part_of_an_entry(const Scene& scene) {
  const Buffer table = scene.peer.weir_hello().table;
  scene.raw.announce(update_with_entry(scene), {table.address, table.key},
                     zeros(scene.dice.between(1, 15)));
}

void send_unknown_opcode(const Scene& scene) { scene.raw.announce(word_of(1, 1)); }

void recall_unannounced(const Scene& scene) { scene.raw.announce(word_of(kWeirRecall, 1)); }

void return_unasked(const Scene& scene) {
  scene.raw.announce(word_of(kWeirReturn, scene.dice.between(0, 1)));
}

void return_twice(const Scene& scene) {
  return_unasked(scene);
  return_unasked(scene);
}

void return_nonsense(const Scene& scene) {
  scene.raw.announce(word_of(kWeirReturn, scene.dice.pick({2U, 3U, kValueMask})));
}

void return_after_data(const Scene& scene) {
  scene.peer.post_data(1, false);
  scene.raw.announce(word_of(kWeirReturn, 1));
}

void recall_nothing(const Scene& scene) { scene.raw.announce(word_of(kWeirRecall, 0)); }

void recall_twice(const Scene& scene) {
  recall_unannounced(scene);
  recall_unannounced(scene);
}

void map_without_a_slot(const Scene& scene) {
  const std::uint32_t slots = scene.peer.weir_hello().iomap_slots();
  scene.raw.announce(word_of(kIomap, scene.dice.pick({slots, slots, slots + 1, kValueMask})));
}

void send_wrongly_framed(const Scene& scene) {
  scene.raw.send(
      zeros(scene.raw.is_iwarp() ? scene.dice.pick({0U, 3U, 5U}) : scene.dice.pick({0U, 4U})));
}

// The table and the first ring lie in one region, in that order.
void write_behind_the_ring(const Scene& scene) {
  const Buffer ring = scene.peer.weir_hello().first_buffer;
  write_one_byte(scene, ring.address + Arena::ring_bytes(scene.victim.receive_buffer_bytes),
                 ring.key);
}

void write_before_the_table(const Scene& scene) {
  const Buffer table = scene.peer.weir_hello().table;
  write_one_byte(scene, table.address - 1, table.key);
}

void write_with_the_wrong_key(const Scene& scene) {
  const Buffer target = scene.peer.target();
  write_one_byte(scene, target.address, scene.dice.pick({0U, target.key + 1}));
}

void reset(const Scene& scene) { scene.raw.announce(word_of(kControl, kWeirReset)); }

void vanish(const Scene& scene) { scene.raw.disconnect(); }

constexpr std::array kOffences{
    Offence{"a count of zero", count_nothing},
    Offence{"a count past the buffer", count_too_much},
    Offence{"DATA without credit", send_without_credit, Effect::kErrorOrNone},
    Offence{"a lowered limit", lower_the_limit},
    Offence{"an empty entry", advertise_nothing, Effect::kEarlyError},
    Offence{"an entry past the last address", advertise_past_the_last_address, Effect::kEarlyError},
    Offence{"a third entry", advertise_too_many, Effect::kEarlyError},
    Offence{"part of an entry", write_part_of_an_entry, Effect::kEarlyError},
    Offence{"an unknown opcode", send_unknown_opcode},
    Offence{"a recall that was not announced", recall_unannounced},
    Offence{"a return with no recall", return_unasked},
    Offence{"a mapping with no slot", map_without_a_slot},
    Offence{"a wrongly framed message", send_wrongly_framed},
    Offence{"a write behind the ring", write_behind_the_ring},
    Offence{"a write before the table", write_before_the_table},
    Offence{"a write with the wrong key", write_with_the_wrong_key},
    Offence{"a reset", reset},
    Offence{"a bare disconnect", vanish},
};

constexpr std::array kRecallOffences{
    Offence{"a second return", return_twice},
    Offence{"a return of no known value", return_nonsense},
    Offence{"a return after more DATA", return_after_data},
    Offence{"a recall of nothing", recall_nothing},
    Offence{"a second recall", recall_twice, Effect::kErrorOrNone},
};

constexpr std::array kBadHellos{
    BadHello{"another version",
             [](Hello& hello, Dice& dice) {
               hello.version = dice.pick<std::uint8_t>({0, 2, 255});
             }},
    BadHello{"no credit", [](Hello& hello, Dice&) { hello.credit = 0; }},
    BadHello{"too few slots",
             [](Hello& hello, Dice& dice) { hello.table.length = dice.between(0, 1); }},
    BadHello{"an empty first buffer", [](Hello& hello, Dice&) { hello.first_buffer.length = 0; }},
    BadHello{"a first buffer past the last address",
             [](Hello& hello, Dice&) { hello.first_buffer.address = kLastAddress; }},
};

}  // namespace

std::span<const BadHello> bad_hellos() { return kBadHellos; }
std::span<const Offence> offences() { return kOffences; }
std::span<const Offence> recall_offences() { return kRecallOffences; }

void make_noise(const Scene& scene) {
  Dice& dice = scene.dice;
  const Hello& hello = scene.peer.weir_hello();
  std::array<std::byte, Buffer::kBytes> bytes{};
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(dice.bits());
  const auto table_bytes = static_cast<std::uint32_t>(hello.table.length * Buffer::kBytes +
                                                      hello.iomap_slots() * kMappingBytes);
  const std::uint32_t offset = 8 * dice.between(0, table_bytes / 8 - 2);

  // Mostly near enough to the truth for the connection to last.
  std::uint32_t word =
      dice.pick({word_of(kData, dice.between(1, 3)), word_of(kData, 1),
                 word_of(kUpdate, scene.peer.granted_limit()), word_of(kIomap, dice.between(0, 1)),
                 word_of(2, 0), word_of(kControl, dice.between(1, 9))});
  if (dice.one_in(6)) word ^= 1U << dice.between(0, 31);
  scene.raw.announce(word, {hello.table.address + offset, hello.table.key},
                     std::span(bytes).first(dice.one_in(2) ? bytes.size() : 0));
}

}  // namespace weir::props::peers
