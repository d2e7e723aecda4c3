#include "backends/linux/status/listing.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <optional>
#include <set>

#include "backends/linux/status/segment.h"
#include "backends/linux/status/tcp_figures.h"

namespace weir::status {
namespace {

std::string printable(std::string text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  std::ranges::replace_if(text, is_control, '?');
  return text;
}

// Nothing if its process was stopped in the middle of writing it.
std::optional<Label> read_label(const Record& record) {
  for (int attempt = 0; attempt < 100; ++attempt) {
    const std::uint32_t edits = record.edits;
    Record::Words words;
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = record.label[i];
    if (edits % 2 == 0 && edits == record.edits) return std::bit_cast<Label>(words);
    sched_yield();
  }
  return std::nullopt;
}

std::optional<Description> describe(const Label& label) {
  const auto address = [](const sockaddr_in6& stored) {
    return Address::from_sockaddr(reinterpret_cast<const sockaddr*>(&stored), sizeof stored);
  };
  const Result<Address> local = address(label.local);
  const Result<Address> peer = address(label.peer);
  const bool has_known_bypass = label.bypass == Path::kTcp || label.bypass == Path::kRdma ||
                                label.bypass == Path::kSharedMemory;
  if (!local || !peer || !has_known_bypass || label.state > State::kConnected ||
      label.path > Path::kRdmaAndSharedMemory) {
    return std::nullopt;
  }
  const std::size_t length = strnlen(label.reason.data(), Description::kMaxReasonBytes);
  return Description{label.descriptor, label.state, label.path,
                     *local,           *peer,       printable({label.reason.data(), length}),
                     label.bypass};
}

void list_segment(const Segment& segment, pid_t pid, std::vector<Line>& lines) {
  // Another reader may be all that keeps the segment of a dead process.
  std::string program;
  if (!std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/comm"), program)) return;

  const std::uint32_t used = std::min(segment.records_used.load(), Segment::kRecords);
  for (std::uint32_t i = 0; i < used; ++i) {
    const std::optional<Label> label = read_label(segment.records[i]);
    const std::optional<Description> socket = label ? describe(*label) : std::nullopt;
    if (!socket) continue;
    const transport::Gauges& gauges = segment.records[i].gauges;
    lines.push_back({.pid = pid,
                     .program = printable(program),
                     .socket = *socket,
                     .bytes_sent = gauges.bytes_sent,
                     .bytes_received = gauges.bytes_received,
                     .credit_stalls = gauges.credit_stalls,
                     .credits = gauges.credits,
                     .unread_bytes = gauges.unread_bytes,
                     .unsent_bytes = gauges.unsent_bytes});
  }
}

template <typename Visit>
void for_each_segment(Visit visit) {
  shm_info totals{};
  const int last_index = shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&totals));
  for (int index = 0; index <= last_index; ++index) {
    shmid_ds found{};
    const int id = shmctl(index, SHM_STAT, &found);  // Fails for another user's.
    if (id < 0 || found.shm_segsz != sizeof(Segment) || found.shm_perm.mode != (SHM_DEST | 0600)) {
      continue;
    }
    const void* const memory = shmat(id, nullptr, SHM_RDONLY);
    if (memory == MAP_FAILED) continue;
    const auto& segment = *static_cast<const Segment*>(memory);
    if (segment.magic == Segment::kMagic) visit(segment, found.shm_cpid);
    shmdt(memory);
  }
}

}  // namespace

std::vector<pid_t> list_other_versions() {
  std::set<pid_t> pids;
  for_each_segment([&](const Segment& segment, pid_t pid) {
    if (segment.version != Segment::kVersion) pids.insert(pid);
  });
  return {pids.begin(), pids.end()};
}

std::vector<Line> list_sockets() {
  std::vector<Line> lines;
  for_each_segment([&](const Segment& segment, pid_t pid) {
    if (segment.version == Segment::kVersion) list_segment(segment, pid, lines);
  });
  add_tcp_figures(lines);
  std::ranges::sort(lines, {},
                    [](const Line& line) { return std::pair(line.pid, line.socket.descriptor); });
  return lines;
}

}  // namespace weir::status
