#include <string>

#include "core/socket/blocking.h"
#include "core/socket/listening_port.h"
#include "core/socket/two_hosts_test.h"

namespace weir::sockets {
namespace {

using std::errc;

// One task drives both ends, below the public API: only the C API has mappings.
class IomapTest : public TwoHosts {
 protected:
  void with_connection(const std::function<void(Connection& mapper, Connection& writer)>& test) {
    simulation().spawn(server_, "both ends", [&] {
      Progress progress(simulation().transport(server_), simulation().runtime(server_));
      const Settings settings{.options = {.send_buffer_bytes = 50, .receive_queue_size = 8},
                              .iomap_slots = 2};
      const auto port = ListeningPort::listen(progress, address_, settings, 1).value();
      const auto mapper = Connection::connect(progress, address_, {}).value();
      const auto writer = blocking::accept(*port).value();
      EXPECT_TRUE(blocking::connect(*mapper, kForever));
      test(*mapper, *writer);
      progress.finish();
    });
    run();
  }

  // When the byte has arrived, so has all that came before it.
  static void notify(Connection& from, Connection& to) {
    const ConstBytes out = bytes_of("!");
    std::byte byte{};
    const Bytes in{&byte, 1};
    EXPECT_TRUE(blocking::send(from, out, {}));
    EXPECT_EQ(blocking::receive(to, in, {}).value(), 1U);
  }

  std::string memory_ = std::string(300, '.');
  Bytes bytes_ = std::as_writable_bytes(std::span(memory_));
};

TEST_F(IomapTest, AWriteCrossesMappingsAndStopsWhereTheyEnd) {
  with_connection([this](Connection& mapper, Connection& writer) {
    ASSERT_TRUE(blocking::map(mapper, bytes_.last(100), 1000));
    ASSERT_TRUE(blocking::map(mapper, bytes_.first(100), 1100));
    notify(mapper, writer);
    const std::string text = std::string(90, 'a') + std::string(150, 'b');
    EXPECT_EQ(blocking::write_mapped(writer, bytes_of(text), 1010, {}).value(), 190U);
    EXPECT_EQ(code_of(blocking::write_mapped(writer, bytes_of(text), 1200, {})),
              errc::invalid_argument);
    notify(writer, mapper);
    EXPECT_EQ(memory_, std::string(100, 'b') + std::string(110, '.') + std::string(90, 'a'));
  });
}

TEST_F(IomapTest, SlotsRunOutAndAreReusedWithoutUsingUpCredit) {
  with_connection([this](Connection& mapper, Connection& writer) {
    EXPECT_EQ(code_of(blocking::map(mapper, {}, 0)), errc::invalid_argument);
    EXPECT_EQ(code_of(mapper.unmap(bytes_)), errc::invalid_argument);
    ASSERT_TRUE(blocking::map(mapper, bytes_.first(1), 0));
    for (int round = 0; round < 30; ++round) {
      ASSERT_TRUE(blocking::map(mapper, bytes_.last(1), 1));
      EXPECT_EQ(code_of(blocking::map(mapper, bytes_.first(2), 2)), errc::not_enough_memory);
      notify(mapper, writer);
      ASSERT_TRUE(mapper.unmap(bytes_.last(1)));
    }
    transport::Gauges gauges;
    writer.report_to(&gauges);
    writer.report_to(nullptr);
    EXPECT_EQ(gauges.bytes_received, 30U);
    EXPECT_EQ(writer.backlog().arrived, 30U);
  });
}

TEST_F(IomapTest, UnmappedMemoryIsOutOfThePeersReach) {
  with_connection([this](Connection& mapper, Connection& writer) {
    ASSERT_TRUE(blocking::map(mapper, bytes_, 0));
    notify(mapper, writer);
    ASSERT_TRUE(mapper.unmap(bytes_));
    EXPECT_TRUE(blocking::write_mapped(writer, bytes_of("stale"), 0, {}));
    EXPECT_FALSE(blocking::drain(writer));
    EXPECT_EQ(memory_, std::string(300, '.'));
  });
}

}  // namespace
}  // namespace weir::sockets
