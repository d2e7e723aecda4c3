#include "props/local/raw_peer.h"

#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <cstring>
#include <vector>

#include "core/protocol/shared_ring.h"
#include "core/protocol/wire.h"

namespace weir::props::local {
namespace {

using protocol::Cursors;
using shm::ControlPage;

constexpr std::uint32_t kKey = 1;

template <typename Word>
void change(std::atomic<Word>& word, std::uint64_t value) {
  const auto step = static_cast<Word>(static_cast<std::int64_t>(value) >> 1);
  word = static_cast<Word>(value % 2 != 0 ? std::uint64_t{0} + word + step : step);
}

}  // namespace

void scribble(std::byte* arena, std::uint16_t place, std::uint64_t value) {
  auto& control = *reinterpret_cast<ControlPage*>(arena);
  auto& cursors = *reinterpret_cast<Cursors*>(arena + os::page_bytes());
  ControlPage::Receive& receive = control.receives[place / 32 % ControlPage::kMostReceives];
  const std::array words{&control.is_stopped,
                         &control.awaits_receive,
                         &control.armings,
                         &control.receives_posted,
                         &control.receives_used,
                         &control.windows[0].key,
                         &control.windows[0].offset,
                         &control.windows[0].length,
                         &receive.offset,
                         &receive.room,
                         &receive.outcome,
                         &receive.length,
                         &receive.immediate,
                         &cursors.block_bytes,
                         &cursors.blocks,
                         &cursors.input_watches,
                         &cursors.room_watches};
  const std::size_t which = place % 32;
  if (which < words.size()) return change(*words[which], value);
  if (which < 24) return change(cursors.written, value);
  if (which < 28) return change(cursors.read, value);
  change(cursors.places[place / 32 % Cursors::kMostBlocks], value);
}

void forge(std::byte* arena, std::uint32_t immediate, std::uint32_t length) {
  auto& control = *reinterpret_cast<ControlPage*>(arena);
  ControlPage::Receive& receive =
      control.receives[control.receives_used % ControlPage::kMostReceives];
  receive.outcome = ControlPage::kWriteWithImm;
  receive.length = length;
  receive.immediate = immediate;
  ++control.receives_used;
}

RawPeer::RawPeer(std::uint16_t port)
    : port_(port),
      socket_(shm::Socket::bind(descriptors_, 0).value()),
      file_(shm::Arena::make_file(descriptors_).value()),
      own_(shm::Arena::map(descriptors_, file_).value()) {
  ControlPage::Window& window = own_.control().windows[0];
  window.offset = static_cast<std::uint32_t>(os::page_bytes());
  window.length = Cursors::kRegionBytes;
  window.key = kKey;
  own_.control().receives_posted = 8;
  socket_.connect(port).value();
}

shm::Hello RawPeer::hello() const {
  const Address host = Address::parse("127.0.0.1:0").value();
  const protocol::Greeting greeting{.credit = 1,
                                    .table = {.length = protocol::Greeting::kMinTableSlots},
                                    .first_buffer = {os::page_bytes(), kKey, 4096}};
  return {shm::Hello::Kind::kRequest, greeting.encode(), host.with_port(socket_.port()),
          host.with_port(port_)};
}

bool RawPeer::send(std::span<const std::byte> bytes, std::span<const int> descriptors) {
  iovec piece{const_cast<std::byte*>(bytes.data()), bytes.size()};
  std::vector<std::byte> rights(CMSG_SPACE(descriptors.size_bytes()));
  msghdr message{};
  message.msg_iov = &piece;
  message.msg_iovlen = 1;
  if (!descriptors.empty()) {
    message.msg_control = rights.data();
    message.msg_controllen = rights.size();
    cmsghdr& header = *CMSG_FIRSTHDR(&message);
    header = {CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(&header), descriptors.data(), descriptors.size_bytes());
  }
  return sendmsg(socket_.number(), &message, MSG_NOSIGNAL) >= 0;
}

bool RawPeer::is_accepted() {
  pollfd answer{socket_.number(), POLLIN, 0};
  poll(&answer, 1, -1);
  const shm::Socket::Received received = socket_.receive();
  const auto* const reply = std::get_if<shm::Socket::Message>(&received);
  if (reply == nullptr || reply->hello.kind != shm::Hello::Kind::kAccept) return false;
  listeners_ = shm::Arena::map(descriptors_, reply->arena).value();
  return true;
}

}  // namespace weir::props::local
