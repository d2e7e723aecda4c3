// A loopback peer that rewrites both arenas between any two calls, or sends anything on the socket.
#include <unistd.h>

#include <array>
#include <cstring>
#include <vector>

#include "core/transport/loopback.h"
#include "props/local/pair.h"
#include "props/local/raw_peer.h"
#include "props/parsers/fuzz.h"

namespace weir::fuzzing {
namespace {

using namespace props::local;  // NOLINT(google-build-using-namespace)
using protocol::Cursors;

// Both ends are victims.
void rewrite_arenas(Input& input) {
  static std::vector<std::byte> buffer(1 << 18);
  const auto size = [&] { return std::size_t{input.take<std::uint8_t>()} << input.below(11); };
  const std::array capacities{2 + 16 * size(), 2 + 16 * size()};
  const std::size_t budget = input.flag() ? SIZE_MAX : size();
  Pair pair(capacities, budget);
  while (!input.rest().empty()) {
    const std::uint32_t choice = input.below(24);
    End& end = pair.ends[choice % 2];
    protocol::Stream& stream = *end.stream;
    const Status before = stream.status();
    switch (choice / 2) {
      case 0: {
        const std::span<const std::byte> piece = std::span(buffer).first(size());
        protocol::Source source({&piece, 1});
        const Status status = end.send(source);
        WEIR_ASSERT(before || (!status && source.done() == 0));
        break;
      }
      case 1:
        end.receive(std::span(buffer).first(size()));
        break;
      case 2:
        end.peek(std::span(buffer).first(size()));
        break;
      case 3:
        stream.watch();
        break;
      case 4:
        end.listen();
        break;
      case 5:
        end.shrink();
        break;
      case 6:
        stream.shut_down();
        break;
      case 7:
        input.flag() ? stream.close() : stream.abort();
        break;
      case 8: {
        const auto immediate = input.take<std::uint32_t>();
        forge(end.arena(), immediate, input.take<std::uint8_t>());
        break;
      }
      default: {
        const auto place = input.take<std::uint16_t>();
        scribble(end.arena(), place,
                 choice / 2 == 9 ? input.take<std::uint64_t>() : input.take<std::uint8_t>());
      }
    }
    end.settle();
    static_cast<void>(stream.is_input_full());
    WEIR_ASSERT(stream.unread() <= Cursors::kRingBytes && stream.held() == 0);
    WEIR_ASSERT(before || stream.status().error().code() == before.error().code());
    WEIR_ASSERT(pair.budget_used <= budget);
  }
  // Whatever is in memory, an end that hears of its peer's death has nothing left to wait for.
  for (End& end : pair.ends) {
    end.has_dead_peer = true;
    for (int i = 0; i < 2; ++i) end.listen();
    WEIR_ASSERT(end.stream->is_finished() && end.stream->is_writable());
    end.release();
  }
  WEIR_ASSERT(pair.budget_used == 0);
}

// An honest Hello with the input laid over it.
void greet(Input& input) {
  shm::Transport transport;
  const auto port = transport.listen(Address::parse("[::]:0").value()).value();
  RawPeer peer(port->local_address().port());
  const shm::Hello hello = peer.hello();
  const std::vector<int> files(input.below(2), peer.file());
  std::vector<std::byte> bytes(sizeof hello);
  std::memcpy(bytes.data(), &hello, sizeof hello);
  if (input.flag()) bytes.resize(input.take<std::uint8_t>());
  for (std::byte& byte : bytes) byte ^= std::byte{input.take<std::uint8_t>()};
  WEIR_ASSERT(peer.send(bytes, files));

  for (const transport::Event& event : events_of(transport.connection_events())) {
    WEIR_ASSERT(event.error && files.size() == 1 && bytes.size() >= sizeof hello);
    const transport::QueuePairInfo& info = event.queue_pair->info();
    WEIR_ASSERT(transport::is_loopback(info.local) && transport::is_loopback(info.peer));
    WEIR_ASSERT(info.local.port() == port->local_address().port());
  }
}

int lowest_free_descriptor() {
  const int number = dup(STDERR_FILENO);
  close(number);
  return number;
}

}  // namespace
}  // namespace weir::fuzzing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  weir::fuzzing::Input input(data, size);
  const int descriptor = weir::fuzzing::lowest_free_descriptor();
  input.below(8) == 0 ? weir::fuzzing::greet(input) : weir::fuzzing::rewrite_arenas(input);
  WEIR_ASSERT(weir::fuzzing::lowest_free_descriptor() == descriptor);
  return 0;
}
