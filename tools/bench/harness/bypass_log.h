#pragma once

#include <filesystem>
#include <string>

namespace weir::bench {

// A file for WEIR_LOG, which tells how much of a program's traffic took a bypass. A preload that
// stayed on TCP would give figures all the same.
class BypassLog {
 public:
  BypassLog();
  BypassLog(const BypassLog&) = delete;
  BypassLog& operator=(const BypassLog&) = delete;
  ~BypassLog();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string variable() const { return "WEIR_LOG=" + path_; }
  [[nodiscard]] std::string text() const;

  // Sent and received, by the bypasses that have closed. All have, once the program has ended.
  [[nodiscard]] double bypassed_bytes() const;

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "weir-log-XXXXXX";
};

}  // namespace weir::bench
