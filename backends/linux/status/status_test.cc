#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>
#include <thread>

#include "backends/linux/status/entry.h"
#include "backends/linux/status/listing.h"
#include "backends/linux/status/segment.h"
#include "backends/linux/status/tcp_pair.h"

namespace weir::status {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<Line> lines_of(pid_t pid) {
  std::vector<Line> lines = list_sockets();
  std::erase_if(lines, [pid](const Line& line) { return line.pid != pid; });
  return lines;
}

std::vector<int> descriptors_of(pid_t pid) {
  std::vector<int> descriptors;
  for (const Line& line : lines_of(pid)) descriptors.push_back(line.socket.descriptor);
  return descriptors;
}

int segments_of(pid_t pid) {
  std::ifstream table("/proc/sysvipc/shm");
  int count = 0;
  for (std::string row; std::getline(table, row);) {
    std::string skipped;
    int creator = 0;
    std::istringstream(row) >> skipped >> skipped >> skipped >> skipped >> creator;
    count += creator == pid;
  }
  return count;
}

// Runs `body` in a child, which is stopped when this returns.
pid_t start_child(const std::function<void()>& body) {
  const pid_t pid = fork();
  if (pid == 0) {
    body();
    raise(SIGSTOP);
    _exit(0);
  }
  int status = 0;
  waitpid(pid, &status, WUNTRACED);
  EXPECT_TRUE(WIFSTOPPED(status));
  return pid;
}

void kill_child(pid_t pid) {
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
}

TEST(Entry, IsListedUntilItIsDestroyed) {
  {
    Entry entry;
    EXPECT_EQ(entry.gauges(), nullptr);
    entry.publish({.descriptor = 7, .state = State::kConnecting});
    entry.gauges()->bytes_sent = 11;
    entry.gauges()->credits = 5;
    entry.publish({7, State::kConnected, Path::kTcp, Address::parse("192.0.2.1:1").value(),
                   Address::parse("[2001:db8::2]:2").value(), "a\nchild" + std::string(200, '.'),
                   Path::kSharedMemory});

    const std::vector<Line> lines = lines_of(getpid());
    ASSERT_EQ(lines.size(), 1);
    const Description& socket = lines[0].socket;
    EXPECT_EQ(lines[0].program, "status_test");
    EXPECT_EQ(socket.state, State::kConnected);
    EXPECT_EQ(socket.path, Path::kTcp);
    EXPECT_EQ(socket.bypass, Path::kSharedMemory);
    EXPECT_EQ(socket.local.to_string(), "192.0.2.1:1");
    EXPECT_EQ(socket.peer.to_string(), "[2001:db8::2]:2");
    EXPECT_EQ(socket.reason, "a?child" + std::string(Description::kMaxReasonBytes - 7, '.'));
    EXPECT_EQ(lines[0].bytes_sent, 11);
    EXPECT_EQ(lines[0].credits, 5);
  }
  EXPECT_THAT(lines_of(getpid()), IsEmpty());

  Entry next;
  next.publish({});
  EXPECT_EQ(lines_of(getpid()).at(0).bytes_sent, 0);
}

TEST(Entry, ThousandsAreListedAndTakeNoDescriptor) {
  const auto open_descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = open_descriptors();
  std::vector<Entry> entries(3000);
  int descriptor = 0;
  for (Entry& entry : entries) entry.publish({.descriptor = descriptor++});
  EXPECT_EQ(open_descriptors(), before);
  const std::vector<int> listed = descriptors_of(getpid());
  ASSERT_EQ(listed.size(), entries.size());
  EXPECT_EQ(listed.back(), 2999);
}

TEST(Entry, AForkedChildListsOnlyWhatItPublishesItself) {
  std::array<Entry, 2> entries;
  entries[0].publish({.descriptor = 1});
  entries[1].publish({.descriptor = 2});
  const pid_t child = start_child([&] {
    if (entries[0].gauges() != nullptr) _exit(1);
    entries[0].withdraw();
    entries[1].publish({.descriptor = 3});
  });
  EXPECT_THAT(descriptors_of(getpid()), ElementsAre(1, 2));
  EXPECT_THAT(descriptors_of(child), ElementsAre(3));
  kill_child(child);
}

TEST(Entry, NothingIsLeftOfAKilledProcessThoughItsChildLives) {
  std::array<int, 2> lifeline{};
  ASSERT_EQ(pipe(lifeline.data()), 0);
  Entry entry;
  const pid_t child = start_child([&] {
    entry.publish({});
    if (fork() != 0) return;
    close(lifeline[1]);
    char byte = 0;
    _exit(static_cast<int>(read(lifeline[0], &byte, 1)));
  });
  EXPECT_EQ(segments_of(child), 1);
  kill_child(child);
  EXPECT_THAT(lines_of(child), IsEmpty());
  EXPECT_EQ(segments_of(child), 0);
  for (const int end : lifeline) close(end);
}

TEST(Listing, NeverShowsHalfOfAChange) {
  const std::jthread writer([](const std::stop_token& stop) {
    Entry entry;
    for (int i = 0; !stop.stop_requested(); i = (i + 1) % 26) {
      entry.publish({.descriptor = i, .reason = std::string(100, static_cast<char>('a' + i))});
    }
  });
  for (int seen = 0; seen < 200;) {
    for (const Line& line : lines_of(getpid())) {
      const auto letter = static_cast<char>('a' + line.socket.descriptor);
      ASSERT_EQ(line.socket.reason, std::string(100, letter));
      ++seen;
    }
  }
}

TEST(Listing, NamesAProcessOfAnotherVersionAndReadsNoneOfIt) {
  Entry entry;
  const pid_t child = start_child([&] {
    entry.publish({});
    // Its first record is the segment's first.
    auto* const start = reinterpret_cast<char*>(entry.gauges()) - offsetof(Segment, records);
    --reinterpret_cast<Segment*>(start)->version;
  });
  entry.publish({});
  EXPECT_THAT(lines_of(child), IsEmpty());
  EXPECT_THAT(list_other_versions(), testing::Contains(child));
  EXPECT_THAT(list_other_versions(), testing::Not(testing::Contains(getpid())));
  kill_child(child);
}

TEST(Listing, AsksTheKernelForTheFiguresOfTcp) {
  const TcpPair pair;
  ASSERT_TRUE(pair.is_connected());
  const int client = pair.connector.descriptor;
  const auto& [server, address] = pair.acceptor;
  char byte = 0;
  ASSERT_EQ(write(client, "hello", 5), 5);
  ASSERT_EQ(read(server, &byte, 1), 1);
  ASSERT_EQ(write(server, "hi", 2), 2);

  Entry entry;
  entry.publish(
      {server, State::kConnected, Path::kRdma, address, pair.connector.address, "", Path::kRdma});
  entry.gauges()->bytes_sent = 1000;
  const auto figures = [] { return lines_of(getpid()).at(0).tcp.value(); };
  EXPECT_EQ(lines_of(getpid()).at(0).bytes_sent, 1000);
  EXPECT_EQ(figures().state, TCP_ESTABLISHED);
  EXPECT_EQ(figures().bytes_received, 5);
  EXPECT_EQ(figures().unread_bytes, 4);
  EXPECT_EQ(figures().bytes_sent, 2);

  // A FIN is no byte.
  shutdown(client, SHUT_WR);
  pollfd fin{server, POLLRDHUP, 0};
  ASSERT_EQ(poll(&fin, 1, -1), 1);
  EXPECT_EQ(figures().state, TCP_CLOSE_WAIT);
  EXPECT_EQ(figures().bytes_received, 5);
  EXPECT_EQ(figures().unread_bytes, 4);

  entry.publish({server, State::kConnected, Path::kTcp, address, address.with_port(1)});
  EXPECT_EQ(figures().state, TCP_CLOSE);
  EXPECT_FALSE(figures().has_bytes);
}

}  // namespace
}  // namespace weir::status
