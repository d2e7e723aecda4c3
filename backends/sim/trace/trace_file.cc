#include "backends/sim/trace/trace_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <new>
#include <stdexcept>
#include <tuple>

namespace weir::sim {
namespace {

[[noreturn]] void fail(const std::string& path, int error, const char* cure) {
  throw std::runtime_error(
      fmt::format("cannot write the trace '{}': {}; {}", path, std::strerror(error), cure));
}

}  // namespace

struct TraceFile::Shared {
  std::uint64_t written;
  std::size_t buffered;
  int error;
  std::array<char, std::size_t{64} << 10> buffer;
};

TraceFile::TraceFile(const std::string& path, std::string_view trailer)
    : path_(path),
      trailer_(trailer),
      descriptor_(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail(path_, errno, "name a file in a folder that you may write");
  struct stat status {};
  is_regular_ = fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode);

  void* memory =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    close(descriptor_);
    throw std::bad_alloc();
  }
  shared_ = new (memory) Shared{};
}

TraceFile::~TraceFile() {
  flush();
  if (!is_regular_ && shared_->written != 0) put(trailer_, 0);
  close(descriptor_);
  munmap(shared_, sizeof(Shared));
}

void TraceFile::restart() {
  shared_->written = 0;
  shared_->buffered = 0;
  if (is_regular_ && ftruncate(descriptor_, 0) != 0) shared_->error = errno;
}

void TraceFile::append(std::string_view piece) {
  if (piece.size() > shared_->buffer.size() - shared_->buffered) flush();
  if (piece.size() > shared_->buffer.size()) return write(piece);
  shared_->buffered += piece.copy(shared_->buffer.data() + shared_->buffered, piece.size());
}

void TraceFile::flush() {
  write({shared_->buffer.data(), shared_->buffered});
  shared_->buffered = 0;
}

void TraceFile::write(std::string_view bytes) {
  if (bytes.empty() || shared_->error != 0) return;
  // In one call, which a fatal signal is unlikely to cut.
  shared_->error = put(std::string(bytes).append(is_regular_ ? trailer_ : ""), shared_->written);
  if (shared_->error == 0) {
    shared_->written += bytes.size();
  } else if (is_regular_) {
    std::ignore = ftruncate(descriptor_, static_cast<off_t>(shared_->written));
    put(trailer_, shared_->written);
  }
}

// Returns errno, or zero.
int TraceFile::put(std::string_view bytes, std::uint64_t offset) const {
  while (!bytes.empty()) {
    const ssize_t count =
        is_regular_ ? pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset))
                    : ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return errno;
    bytes.remove_prefix(static_cast<std::size_t>(count));
    offset += static_cast<std::uint64_t>(count);
  }
  return 0;
}

void TraceFile::check() const {
  if (shared_->error != 0) fail(path_, shared_->error, "make room, or trace a shorter run");
}

std::string TraceFile::path_to_read() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

std::uint64_t TraceFile::size() const { return shared_->written + shared_->buffered; }

}  // namespace weir::sim
