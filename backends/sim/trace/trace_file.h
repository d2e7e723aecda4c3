#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weir::sim {

// A file that is written piece by piece, and is whole at every moment: each write ends with the
// trailer, and the next one overwrites that. Its state is shared with forked children, so a parent
// can flush() what a child had appended before it crashed.
class TraceFile {
 public:
  // What the file holds stays until restart(). Throws std::runtime_error if it cannot be written.
  explicit TraceFile(const std::string& path, std::string_view trailer = {});
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  // These do not throw. The first failure ends the file before that write, and check() reports it.
  void restart();
  void append(std::string_view piece);
  void flush();

  void check() const;

  [[nodiscard]] std::uint64_t size() const;        // Of what was appended since restart().
  [[nodiscard]] std::string path_to_read() const;  // It works even if the file has lost its name.

 private:
  struct Shared;

  void write(std::string_view bytes);
  int put(std::string_view bytes, std::uint64_t offset) const;

  std::string path_;
  std::string trailer_;
  int descriptor_;
  bool is_regular_ = false;  // A pipe gets its trailer only once, at the end.
  Shared* shared_ = nullptr;
};

}  // namespace weir::sim
