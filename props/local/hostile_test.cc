// A peer that means harm may break its own connection, and nothing else.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <list>
#include <random>

#include "props/local/host.h"
#include "props/local/raw_peer.h"

namespace weir::props::local {
namespace {

using namespace std::chrono_literals;

constexpr std::array<std::byte, 1> kRing{};

int memory_file(off_t bytes, int seals, unsigned flags = 0) {
  const int file = memfd_create("hostile", MFD_ALLOW_SEALING | flags);
  EXPECT_TRUE(file < 0 || (ftruncate(file, bytes) == 0 && fcntl(file, F_ADD_SEALS, seals) == 0));
  return file;
}

// Its last close waits for an hour, or until the listener that never reads it is closed.
struct LingeringSocket {
  LingeringSocket() {
    Address address = loopback();
    auto* const name = const_cast<sockaddr*>(address.as_sockaddr());
    socklen_t length = address.sockaddr_length();
    EXPECT_TRUE(bind(listener, name, length) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, name, &length) == 0 && connect(number, name, length) == 0);
    const std::vector<char> bytes(1 << 20);
    while (send(number, bytes.data(), bytes.size(), MSG_DONTWAIT) > 0) {
    }
    const linger hour{1, 3600};
    setsockopt(number, SOL_SOCKET, SO_LINGER, &hour, sizeof hour);
  }
  ~LingeringSocket() { close(listener); }

  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int number = socket(AF_INET, SOCK_STREAM, 0);
};

class Hostile : public testing::Test {
 protected:
  // Old and new connections work, the listener has no error to report, and nothing has leaked.
  void TearDown() override {
    EXPECT_TRUE(honest_pair_works());
    {
      auto [client, server] = host_.connect(listener_);
      EXPECT_TRUE(sends(client, 100) && receives(server, 100));
    }
    EXPECT_TRUE(eventually([&] { return open_descriptors() == descriptors_; }));
    EXPECT_TRUE(eventually([&] { return host_.progress.local_ring_bytes() == 0; }));
  }

  // The receiver sleeps, so this needs the progress task.
  bool honest_pair_works() {
    std::jthread sender([&] {
      std::this_thread::sleep_for(1ms);
      EXPECT_TRUE(sends(honest_.first, 5000));
    });
    return receives(honest_.second, 5000);
  }

  Socket admit(RawPeer& peer) {
    EXPECT_TRUE(peer.send(peer.hello(), peer.file()) && peer.is_accepted());
    return listener_.accept().value();
  }

  Host host_;
  Listener listener_ = host_.stack.listen(loopback()).value();
  const std::uint16_t port_ = listener_.local_address().port();
  std::pair<Socket, Socket> honest_ = host_.connect(listener_);
  const std::ptrdiff_t descriptors_ = open_descriptors();
};

TEST_F(Hostile, ABadHelloIsRefused) {
  using Spoil = void (*)(shm::Hello&);
  for (const Spoil spoil : std::initializer_list<Spoil>{
           [](shm::Hello& hello) { ++hello.version; },
           [](shm::Hello& hello) { hello.kind = shm::Hello::Kind::kAccept; },
           [](shm::Hello& hello) { hello.from.sin6_family = AF_UNIX; },
           [](shm::Hello& hello) { hello.from.sin6_flowinfo = htonl(0xc0000201); },  // 192.0.2.1.
           [](shm::Hello& hello) { hello.to.sin6_port ^= 1; },
           [](shm::Hello& hello) { hello.private_data = {}; }}) {
    RawPeer peer(port_);
    shm::Hello hello = peer.hello();
    spoil(hello);
    EXPECT_TRUE(peer.send(hello, peer.file()));
    EXPECT_FALSE(peer.is_accepted());
  }
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{1}, sizeof(shm::Hello)}) {
    RawPeer peer(port_);
    const shm::Hello hello = peer.hello();
    EXPECT_TRUE(peer.send(std::as_bytes(std::span(&hello, 1)).first(bytes)));
    EXPECT_FALSE(peer.is_accepted());
  }
}

TEST_F(Hostile, MemoryThatCouldVanishIsRefused) {
  constexpr off_t kBytes = shm::Arena::kBytes;
  for (const int file : {memory_file(kBytes, 0), memory_file(4096, F_SEAL_SHRINK),
                         memory_file(kBytes, F_SEAL_SHRINK | F_SEAL_WRITE),
                         memory_file(0, F_SEAL_SHRINK, MFD_HUGETLB), open("/dev/zero", O_RDWR)}) {
    if (file < 0) continue;  // A kernel may have no huge pages.
    RawPeer peer(port_);
    EXPECT_TRUE(peer.send(peer.hello(), file));
    close(file);
    EXPECT_FALSE(peer.is_accepted());
  }
}

TEST_F(Hostile, ARingOutsideTheArenaIsNotMapped) {
  for (const std::uint64_t address : {std::uint64_t{0}, std::uint64_t{4097},
                                      std::uint64_t{shm::Arena::kBytes - 4096}, ~0UL << 20}) {
    RawPeer peer(port_);
    shm::Hello hello = peer.hello();
    protocol::Greeting greeting = protocol::Greeting::decode(hello.private_data).value();
    greeting.first_buffer.address = address;
    std::ranges::copy(greeting.encode(), hello.private_data.begin());
    auto& control = *reinterpret_cast<shm::ControlPage*>(peer.arena(false));
    control.windows[0].offset = static_cast<std::uint32_t>(address);
    control.is_stopped = 1;
    EXPECT_TRUE(peer.send(hello, peer.file()) && peer.is_accepted());
    EXPECT_FALSE(peer.is_accepted());  // It hangs up.
  }
}

TEST_F(Hostile, ALingeringSocketHoldsUpNoTask) {
  for (const bool is_established : {false, true}) {
    const LingeringSocket lingering;
    RawPeer peer(port_);
    const Socket victim = is_established ? admit(peer) : Socket();
    transport::EventSource& source =
        is_established ? host_.transport.completion_events() : host_.transport.connection_events();
    // The victim must be the last to close it.
    auto unread = static_cast<shm::EventSource&>(source).lock();
    EXPECT_TRUE(peer.send(peer.hello(), lingering.number));
    close(lingering.number);
    unread.unlock();
    EXPECT_FALSE(peer.is_accepted());
    EXPECT_TRUE(honest_pair_works());
    EXPECT_TRUE(host_.connect(listener_).first.status());
  }
}

TEST_F(Hostile, DescriptorsInPlaceOfRingsEndTheConnection) {
  RawPeer peer(port_);
  Socket victim = admit(peer);
  const std::vector<int> descriptors(20, STDERR_FILENO);
  EXPECT_TRUE(peer.send(kRing, descriptors));
  victim.set_receive_timeout(30s);
  EXPECT_EQ(end_of(victim), std::errc::connection_reset);
  EXPECT_FALSE(peer.send(kRing, descriptors));
}

TEST_F(Hostile, EndlessRingsStarveNobody) {
  RawPeer peer(port_);
  const Socket victim = admit(peer);
  const std::jthread ringer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) peer.send(kRing);
  });
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(honest_pair_works());
}

TEST_F(Hostile, SilentConnectorsKeepNobodyOut) {
  std::list<RawPeer> silent;
  for (int i = 0; i < 140; ++i) silent.emplace_back(port_);
  EXPECT_TRUE(host_.connect(listener_).first.status());
  EXPECT_FALSE(silent.front().is_accepted());
}

TEST_F(Hostile, AConnectorThatNeverOpensItsStreamHasNotEndedIt) {
  Socket victim;
  {
    RawPeer peer(port_);
    victim = admit(peer);
  }
  EXPECT_EQ(end_of(victim), std::errc::connection_reset);
}

TEST_F(Hostile, AListenerThatIsSilentOrAnswersBadlyFailsTheConnect) {
  shm::Descriptors descriptors;
  const shm::Socket port = shm::Socket::bind(descriptors, 0).value();
  ASSERT_EQ(listen(port.number(), 8), 0);
  const shm::Descriptor arena = shm::Arena::make_file(descriptors).value();
  const shm::Descriptor unsealed = descriptors.adopt(memory_file(shm::Arena::kBytes, 0));
  const shm::Descriptor none;
  const protocol::Greeting greeting{
      .credit = 1, .table = {.length = 2}, .first_buffer = {4096, 1, 4096}};

  // The good arena has no window for the ring that the greeting names.
  for (const shm::Descriptor* file : {&arena, &unsealed, &none}) {
    Socket victim = host_.stack.start_connect(loopback(port.port())).value();
    pollfd caller{port.number(), POLLIN, 0};
    ASSERT_EQ(poll(&caller, 1, -1), 1);
    shm::Socket socket(descriptors, descriptors.adopt(accept(port.number(), nullptr, nullptr)));
    ASSERT_TRUE(socket.send({shm::Hello::Kind::kAccept, greeting.encode()}, *file));
    EXPECT_EQ(end_of(victim), std::errc::protocol_error);
  }
  EXPECT_EQ(host_.stack.connect(loopback(port.port()), {}, 10ms).error().code(),
            std::errc::timed_out);
}

TEST_F(Hostile, AScribblerBreaksOnlyItsOwnConnection) {
  std::mt19937_64 random;
  std::vector<std::byte> room(100'000);
  int violations = 0;
  for (int round = 0; round < 150; ++round) {
    RawPeer peer(port_);
    Socket victim = admit(peer);
    victim.set_send_timeout(200us);
    victim.set_receive_timeout(200us);
    // Half the rounds spare the queue pair and keep the cursors plausible, so that they last.
    const bool is_subtle = round % 2 == 0;
    auto& cursors = *reinterpret_cast<protocol::Cursors*>(peer.arena(true) + os::page_bytes());
    auto& sent = *reinterpret_cast<protocol::Cursors*>(peer.arena(false) + os::page_bytes());
    const std::jthread scribbler(
        [&, dice = std::mt19937_64(random())](const std::stop_token& stop) mutable {
          while (!stop.stop_requested()) {
            if (is_subtle) {
              cursors.block_bytes = static_cast<std::uint32_t>(dice() % 70'000);
              cursors.places[dice() % 64] = static_cast<std::uint8_t>(dice());
              cursors.written = sent.read + 50'000;
              cursors.read = sent.written.load();
            } else {
              scribble(peer.arena(dice() % 2), static_cast<std::uint16_t>(dice()),
                       dice() >> dice() % 64);
            }
            if (dice() % 64 != 0) continue;
            if (!is_subtle)
              forge(peer.arena(true), static_cast<std::uint32_t>(dice()) & 0xe0000003, 0);
            madvise(peer.arena(dice() % 2) + 2 * os::page_bytes(), 1 << 20, MADV_REMOVE);
            peer.send(kRing);
          }
        });
    for (int call = 0; call < 30 && victim.status(); ++call) {
      const std::span part = std::span(room).first(random() % room.size());
      for (const Result<std::size_t>& moved :
           {victim.send(part), victim.receive(part, {.peek = call % 4 == 0})}) {
        ASSERT_TRUE(!moved || *moved <= part.size());
      }
    }
    violations += victim.status().error().code() == std::errc::protocol_error;
    ASSERT_TRUE(honest_pair_works());
  }
  EXPECT_GT(violations, 0);
}

}  // namespace
}  // namespace weir::props::local
