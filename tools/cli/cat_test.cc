// `weir cat` on the stand-in. The guest's jobs try it between processes, and with rsockets.
#include "tools/cli/cat.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <thread>

#include "props/stand_in/expect_carried.h"
#include "weir/verbs.h"

namespace weir::cli {
namespace {

// While it lives, a standard descriptor is a file in memory.
class Redirection {
 public:
  Redirection(int descriptor, const std::string& text) : descriptor_(descriptor) {
    std::fflush(stdout);
    EXPECT_EQ(pwrite(file_, text.data(), text.size(), 0), std::ssize(text));
    dup2(file_, descriptor_);
  }
  Redirection(const Redirection&) = delete;
  Redirection& operator=(const Redirection&) = delete;
  ~Redirection() {
    dup2(saved_, descriptor_);
    close(saved_);
    close(file_);
  }

  [[nodiscard]] std::string text() const {
    std::string text(static_cast<std::size_t>(lseek(file_, 0, SEEK_END)), '\0');
    EXPECT_EQ(pread(file_, text.data(), text.size(), 0), std::ssize(text));
    return text;
  }

 private:
  int descriptor_;
  int saved_ = dup(descriptor_);
  int file_ = memfd_create("redirection", 0);
};

// Returns what cat printed.
std::string cat_to(const std::function<void(Socket&)>& peer, const std::string& input) {
  Listener listener = verbs_stack().listen(stand_in::any_port()).value();
  const Endpoint endpoint{.address = listener.local_address(), .listen = false, .sizes = {}};
  const std::jthread thread([&] {
    Socket socket = listener.accept().value();
    peer(socket);
  });
  const Redirection in(STDIN_FILENO, input);
  const Redirection out(STDOUT_FILENO, "");
  cat(verbs_stack(), endpoint);
  return out.text();
}

// It answers only when the stream has ended.
void count_bytes(Socket& socket) {
  std::string buffer(1 << 16, '\0');
  const Bytes room = std::as_writable_bytes(std::span(buffer));
  std::size_t total = 0;
  while (const std::size_t count = socket.receive(room).value()) total += count;
  const std::string answer = std::to_string(total);
  socket.send(std::as_bytes(std::span(answer))).value();
}

TEST(Cat, HalfClosesAndPrintsTheReply) {
  for (const std::size_t bytes : {0UL, 1UL, 3'000'017UL}) {
    const stand_in::ExpectCarried carried;
    EXPECT_EQ(cat_to(count_bytes, std::string(bytes, 'w')), std::to_string(bytes));
  }
}

TEST(Cat, OutwaitsAPeerThatIsSlowToRead) {
  const stand_in::ExpectCarried carried;
  const auto slow = [](Socket& socket) {
    std::this_thread::sleep_for(std::chrono::milliseconds(600));
    count_bytes(socket);
  };
  // The send buffer takes this much, and the peer's receive buffer does not.
  EXPECT_EQ(cat_to(slow, std::string(24'000, 'w')), "24000");
}

TEST(Cat, FailsIfThePeerLeavesBytesUnread) {
  EXPECT_THAT([] { cat_to([](Socket&) {}, std::string(20'000'000, 'w')); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("is incomplete")));
}

}  // namespace
}  // namespace weir::cli
