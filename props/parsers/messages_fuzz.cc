// One Stream, with a program that makes any call and a peer that sends anything. Only the adapter
// between them keeps the rules.
#include <algorithm>
#include <cstring>
#include <deque>
#include <vector>

#include "core/protocol/stream.h"
#include "core/transport/errors.h"
#include "props/parsers/fuzz.h"
#include "props/pattern/pattern.h"

namespace weir::protocol {
namespace {

using fuzzing::Input;
using transport::Completion;
using transport::CompletionKind;
using transport::CompletionStatus;
using transport::Payload;
using Memory = std::vector<std::byte>;  // Each on the heap by itself, where ASan guards it.

// The peer's keys tell what each write is meant to be.
enum Key : std::uint8_t { kTableKey = 1, kBufferKey, kMappingKey };
constexpr std::uint32_t kMappings = 2;

std::byte byte_at(std::uint64_t position) { return props::pattern_at(0, position, 1)[0]; }

// Small most of the time, and otherwise anything.
std::uint32_t number(Input& input) {
  const std::uint32_t small = input.below(256);
  return small < 0xf0 ? small : input.take<std::uint32_t>();
}

Entry any_entry(Input& input, Key key) {
  const std::uint64_t address =
      input.flag() ? 0 - std::uint64_t{number(input)} : std::uint64_t{number(input)} << 12;
  return {address, key, number(input)};
}

bool covers(const Entry& entry, std::uint64_t address, std::uint64_t length) {
  return address - entry.address < entry.length &&
         length <= entry.length - (address - entry.address);
}

// The adapter, and the judge of all that the stream posts. What the peer sends counts once polled.
class Link final : public transport::WorkQueues, public transport::Completions {
 public:
  struct Arrival {
    Message message;
    std::uint32_t length;
    bool is_send;
  };

  Status post(const transport::Batch& batch) override {
    batch.for_each([&](const auto& verb, const Payload& payload) {
      requests_.push_back({verb.id, verb.signalled});
      WEIR_ASSERT(requests_.size() <= send_depth);
      if constexpr (requires { verb.target; }) {
        on_write(verb.target, {payload.data, payload.length});
        if constexpr (requires { verb.immediate; }) on_message(verb.immediate);
      } else {
        std::uint32_t word = 0;
        WEIR_ASSERT(is_iwarp && payload.length == sizeof word);
        std::memcpy(&word, payload.data, sizeof word);
        on_message(word);
      }
    });
    return device;
  }

  Status post_receives(std::span<const transport::Receive> receives) override {
    receives_.insert(receives_.end(), receives.begin(), receives.end());
    WEIR_ASSERT(receives_.size() <= receive_depth);
    return device;
  }

  Result<std::size_t> poll(std::span<Completion> completions) override {
    if (!device) return device.error();
    std::size_t count = 0;
    while (count < completions.size() &&
           (next_receive(completions[count]) || next_request(completions[count]))) {
      ++count;
    }
    return count;
  }

  Status arm() override {
    is_armed = true;
    return device;
  }

  void acknowledge(std::size_t requests) {
    if (failure == CompletionStatus::kSuccess)
      acknowledged_ = std::min(requests_.size(), acknowledged_ + requests);
  }

  void send(const Arrival& arrival) {
    if (failure == CompletionStatus::kSuccess) arrivals_.push_back(arrival);
  }

  bool is_iwarp = false;
  std::size_t send_depth = 0;
  std::size_t receive_depth = 0;
  Greeting peer;
  std::span<std::byte> receive_ring;

  Status device;
  CompletionStatus failure = CompletionStatus::kSuccess;  // Of the next request.
  bool is_armed = false;

  std::vector<Entry> offered;    // By the peer, at any time.
  Entry first_buffer;            // The stream's.
  std::deque<Entry> advertised;  // By the stream, and not yet full.
  std::uint16_t credit_limit = 0;
  std::uint64_t bytes_posted = 0;
  std::uint64_t bytes_announced = 0;
  bool peer_said_end = false;
  bool peer_offended = false;

 private:
  struct Request {
    transport::RequestId id;
    bool signalled;
  };

  void on_write(transport::RemoteAddress target, std::span<const std::byte> bytes) {
    if (bytes.empty()) return;
    if (target.key == kTableKey) {
      const std::uint64_t table_bytes = peer.table.length * Entry::kBytes;
      const std::uint64_t offset = target.address - peer.table.address;
      if (bytes.size() == Mapping::kBytes) {
        return WEIR_ASSERT(offset - table_bytes < peer.iomap_slots * Mapping::kBytes);
      }
      WEIR_ASSERT(bytes.size() == Entry::kBytes && offset < table_bytes);
      WEIR_ASSERT(recalled_room_ == 0);
      advertised.push_back(Entry::decode(bytes.first<Entry::kBytes>(), peer.byte_order));
      return WEIR_ASSERT(advertised.size() <= 2);
    }
    WEIR_ASSERT(std::ranges::any_of(offered, [&](const Entry& entry) {
      return entry.key == target.key && covers(entry, target.address, bytes.size());
    }));
    if (target.key == kMappingKey) return;
    for (const std::byte byte : bytes) WEIR_ASSERT(byte == byte_at(bytes_posted++));
  }

  void on_message(std::uint32_t word) {
    const Message message = Message::decode(word);
    if (message.opcode == Opcode::kData) {
      WEIR_ASSERT(message.value == bytes_posted - std::exchange(bytes_counted_, bytes_posted));
    } else if (message.opcode == Opcode::kRecall) {
      WEIR_ASSERT(peer.answers_recalls && recalled_room_ == 0 && message.value == room());
      recalled_room_ = message.value;
    } else if (message.opcode == Opcode::kReturn) {
      WEIR_ASSERT(std::exchange(is_return_owed_, false) && message.value <= 1);
    } else {
      return;
    }
    WEIR_ASSERT(messages_sent_++ != credit_limit);
  }

  bool next_request(Completion& completion) {
    while (!requests_.empty() && (acknowledged_ != 0 || failure != CompletionStatus::kSuccess)) {
      const Request request = requests_.front();
      requests_.pop_front();
      if (acknowledged_ == 0) {
        completion = failed(request.id, std::exchange(failure, CompletionStatus::kFlushed));
        return true;
      }
      --acknowledged_;
      completion = {request.id, 0, 0, CompletionStatus::kSuccess, CompletionKind::kRequest, 0};
      if (request.signalled) return true;
    }
    return false;
  }

  bool next_receive(Completion& completion) {
    const bool is_failed = failure != CompletionStatus::kSuccess;
    if (receives_.empty() || (arrivals_.empty() && !is_failed)) return false;
    const transport::Receive receive = receives_.front();
    receives_.pop_front();
    if (arrivals_.empty()) {
      completion = failed(receive.id, CompletionStatus::kFlushed);
      return true;
    }
    const Arrival arrival = arrivals_.front();
    arrivals_.pop_front();
    const std::uint32_t word = arrival.message.encode();
    if (is_iwarp) std::memcpy(receive.buffer.data, &word, sizeof word);
    completion = {
        receive.id,
        arrival.length,
        word,
        CompletionStatus::kSuccess,
        arrival.is_send ? CompletionKind::kReceivedSend : CompletionKind::kReceivedWriteWithImm,
        0};
    if (!peer_has_left_ && !peer_offended) peer_offended = !land(arrival);
    return true;
  }

  // False for the offences that need no model of the stream to be seen.
  bool land(const Arrival& arrival) {
    if (arrival.is_send != is_iwarp || (is_iwarp && arrival.length != 4)) return false;
    const std::uint32_t value = arrival.message.value;
    switch (arrival.message.opcode) {
      case Opcode::kData:
        return land_data(value);
      case Opcode::kUpdate:
        credit_limit = static_cast<std::uint16_t>(value);
        return true;
      case Opcode::kIomap:
        return (value & ~Message::kWithoutCredit) < kMappings;
      case Opcode::kControl:
        peer_said_end |=
            Control{value} == Control::kShutdown || Control{value} == Control::kDisconnect;
        peer_has_left_ =
            Control{value} == Control::kReset || Control{value} == Control::kDisconnect;
        return true;
      case Opcode::kRecall:
        return peer.answers_recalls && value != 0 && !std::exchange(is_return_owed_, true);
      case Opcode::kReturn:
        return land_return(value);
      case Opcode::kIgnored:
        return true;
    }
    return false;
  }

  [[nodiscard]] std::uint64_t room() const {
    std::uint64_t bytes = 0;
    for (const Entry& entry : advertised) bytes += entry.length;
    return bytes;
  }

  bool land_return(std::uint32_t value) {
    const std::uint32_t recalled = std::exchange(recalled_room_, 0);
    if (recalled == 0 || value > 1 || (value == 1 && recalled != room())) return false;
    if (value == 1) advertised = {first_buffer};
    return true;
  }

  bool land_data(std::uint32_t bytes) {
    if (advertised.empty() || bytes == 0 || bytes > advertised.front().length) return false;
    Entry& rest = advertised.front();
    const std::uint64_t offset = rest.address - ExposedBuffer{receive_ring}.entry().address;
    WEIR_ASSERT(offset < receive_ring.size() && rest.length <= receive_ring.size() - offset);
    for (std::byte& byte : receive_ring.subspan(offset, bytes)) byte = byte_at(bytes_announced++);
    rest.address += bytes;
    rest.length -= bytes;
    if (rest.length == 0) advertised.pop_front();
    return true;
  }

  // The other fields mean nothing, so they look like data.
  static Completion failed(transport::RequestId id, CompletionStatus status) {
    return {id, 1, 1, status, CompletionKind::kReceivedWriteWithImm, 0};
  }

  std::deque<Request> requests_;
  std::size_t acknowledged_ = 0;
  std::deque<transport::Receive> receives_;
  std::deque<Arrival> arrivals_;
  std::uint64_t bytes_counted_ = 0;
  std::uint16_t messages_sent_ = 0;
  std::uint32_t recalled_room_ = 0;  // By the stream, until the peer answers.
  bool is_return_owed_ = false;
  bool peer_has_left_ = false;
};

class Run {
 public:
  explicit Run(Input& input) : input_(input), stream_(draw_setup()) {}

  void play() {
    if (!meet()) return;
    while (!input_.rest().empty()) {
      input_.flag() ? peer_acts() : program_acts();
      stream_.settle();
      if (stream_.wants_disconnect()) disconnect();
      check();
    }
  }

 private:
  static transport::LocalBuffer local(Memory& memory) {
    return {memory.data(), static_cast<std::uint32_t>(memory.size()), 0};
  }

  Setup draw_setup() {
    link_.is_iwarp = input_.flag();
    const std::uint32_t inline_bytes = input_.below(65);
    const std::uint32_t send_depth = 8 + input_.below(32);
    const auto grant = static_cast<std::uint16_t>(1 + input_.below(40));
    link_.send_depth = send_depth;
    link_.receive_depth = grant + ReceiveCredit::kSpareReceives;
    send_ring_.resize(2 + input_.below(256));
    receive_ring_.resize(2 + input_.below(256));
    link_.receive_ring = receive_ring_;
    scratch_.resize(link_.send_depth * Framing::kScratchBytes);
    if (link_.is_iwarp) words_.resize(link_.receive_depth * ReceiveQueue::kWordBytes);
    return {.queues = &link_,
            .completions = &link_,
            .counters = &counters_,
            .framing = {link_.is_iwarp, inline_bytes, local(scratch_)},
            .inline_data_bytes = inline_bytes,
            .send_depth = send_depth,
            .grant = grant,
            .send_ring = local(send_ring_),
            .receive_words = local(words_),
            .receive_ring = {receive_ring_, 0},
            .table = {table_, 0},
            .mappings = mappings_};
  }

  bool meet() {
    Greeting drawn{input_.flag() ? std::endian::big : std::endian::little,
                   static_cast<std::uint16_t>(number(input_)), any_entry(input_, kTableKey),
                   any_entry(input_, kBufferKey), input_.below(8)};
    drawn.answers_recalls = drawn.iomap_slots >= 4;
    drawn.iomap_slots %= 4;
    const Result<Greeting> peer = Greeting::decode(drawn.encode());
    if (!peer) return false;
    link_.peer = *peer;
    link_.credit_limit = peer->credit;
    link_.offered.push_back(peer->first_buffer);
    link_.first_buffer = stream_.open().value().first_buffer;
    link_.advertised.push_back(link_.first_buffer);
    stream_.meet(*peer);
    stream_.start();
    return true;
  }

  void peer_acts() {
    switch (input_.below(8)) {
      case 0:
        return link_.acknowledge(number(input_));
      case 1: {
        const Entry& entry = link_.offered.emplace_back(any_entry(input_, kBufferKey));
        std::ranges::copy(entry.encode(std::endian::native),
                          &table_[input_.below(2) * Entry::kBytes]);
        return;
      }
      case 2: {
        const Mapping mapping{number(input_),
                              link_.offered.emplace_back(any_entry(input_, kMappingKey))};
        std::ranges::copy(
            mapping.encode(std::endian::native),
            &table_[PeerBuffers::kTableBytes + input_.below(kMappings) * Mapping::kBytes]);
        return;
      }
      case 3:
        return link_.send(
            {Message::decode(input_.take<std::uint32_t>()), number(input_), input_.flag()});
      case 4:
        return break_something();
      default: {
        const Message message{static_cast<Opcode>(input_.below(8)),
                              number(input_) & Message::kMaxValue};
        const std::uint32_t written = input_.flag() ? Entry::kBytes : 0;
        return link_.send({message, link_.is_iwarp ? 4 : written, link_.is_iwarp});
      }
    }
  }

  void break_something() {
    const std::uint32_t choice = input_.below(16);
    if (choice == 0) return disconnect();
    if (choice > static_cast<std::uint32_t>(CompletionStatus::kOther)) {
      link_.device = transport::kDeviceFailed;
    } else if (link_.failure == CompletionStatus::kSuccess) {
      link_.failure = static_cast<CompletionStatus>(choice);
    }
  }

  void program_acts() {
    const std::uint32_t choice = input_.below(16);
    if (choice < 3) {
      if (std::exchange(link_.is_armed, false)) stream_.on_wakeup();
    } else if (!is_closed_) {
      call(choice);
    }
  }

  void call(std::uint32_t choice) {
    switch (choice) {
      case 3:
        return stream_.watch();
      case 4:
        return stream_.shut_down();
      case 5:
        is_closed_ = true;
        return input_.flag() ? stream_.abort() : stream_.close();
      case 6:
        if (const auto outcome = stream_.confirm_delivery(); outcome && *outcome) {
          WEIR_ASSERT(link_.bytes_posted == bytes_accepted_);
        }
        return;
      case 7:
        if (stream_.iomap_slots() != 0)
          static_cast<void>(stream_.announce(stream_.iomap_slots() - 1, {}));
        return;
      case 12:
        return stream_.recall_buffers();
      case 15:
        return take_in();
      case 8:
        return send(true);
      default:
        return choice < 13 ? send(false) : receive();
    }
  }

  void send(bool is_mapped) {
    Memory data(input_.below(256));
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = byte_at(bytes_accepted_ + i);
    const std::span<const std::byte> piece = data;
    Source source({&piece, 1});
    static_cast<void>(is_mapped ? stream_.write_mapped(source, number(input_))
                                : stream_.send(source));
    if (!is_mapped) bytes_accepted_ += source.done();
  }

  void receive() {
    Memory data(input_.below(256));
    const std::span<std::byte> piece = data;
    Sink sink({&piece, 1});
    const bool peeks = input_.flag();
    peeks ? stream_.peek(sink) : stream_.receive(sink);
    for (std::size_t i = 0; i < sink.done(); ++i) WEIR_ASSERT(data[i] == byte_at(bytes_read_ + i));
    if (!peeks) bytes_read_ += sink.done();
  }

  void take_in() {
    Memory data(input_.below(256));
    data.resize(stream_.take_in(data));
    for (const std::byte byte : data) WEIR_ASSERT(byte == byte_at(bytes_read_++));
  }

  void disconnect() {
    if (link_.failure == CompletionStatus::kSuccess) link_.failure = CompletionStatus::kFlushed;
    stream_.on_disconnected();
  }

  void check() {
    const Status status = stream_.status();
    if (!first_error_) WEIR_ASSERT(status.error().message() == first_error_.error().message());
    first_error_ = status;
    WEIR_ASSERT(!link_.peer_offended || !status);
    WEIR_ASSERT(!stream_.input_ended() || link_.peer_said_end);
    WEIR_ASSERT(link_.bytes_posted <= bytes_accepted_);
    WEIR_ASSERT(bytes_read_ + stream_.unread() <= link_.bytes_announced);
    if (status && !is_closed_) WEIR_ASSERT(bytes_read_ + stream_.unread() == link_.bytes_announced);
  }

  Input& input_;
  Link link_;
  Counters counters_;
  Memory send_ring_;
  Memory receive_ring_;
  Memory scratch_;
  Memory words_;
  Memory table_ = Memory(PeerBuffers::kTableBytes + kMappings * Mapping::kBytes);
  std::vector<Mapping> mappings_ = std::vector<Mapping>(kMappings);
  Stream stream_;

  std::uint64_t bytes_accepted_ = 0;
  std::uint64_t bytes_read_ = 0;
  bool is_closed_ = false;
  Status first_error_;
};

}  // namespace
}  // namespace weir::protocol

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  weir::fuzzing::Input input(data, size);
  weir::protocol::Run(input).play();
  return 0;
}
