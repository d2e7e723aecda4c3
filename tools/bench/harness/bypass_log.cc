#include "tools/bench/harness/bypass_log.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string_view>
#include <system_error>

namespace weir::bench {

BypassLog::BypassLog() {
  const int file = mkstemp(path_.data());
  if (file < 0) throw std::system_error(errno, std::generic_category(), "cannot make " + path_);
  close(file);
}

BypassLog::~BypassLog() { unlink(path_.c_str()); }

std::string BypassLog::text() const {
  std::string text;
  std::getline(std::ifstream(path_), text, '\0');
  return text;
}

double BypassLog::bypassed_bytes() const {
  constexpr std::string_view kClosed = " has closed: sent ";
  std::ifstream file(path_);
  double bytes = 0;
  for (std::string line; std::getline(file, line);) {
    const std::size_t at = line.find(kClosed);
    if (at == std::string::npos) continue;
    std::istringstream words(line.substr(at + kClosed.size()));
    std::string word;
    double sent = 0;
    double received = 0;
    if (!(words >> sent >> word >> word >> received)) {
      throw std::runtime_error("the log has a line of a new form; report a bug: " + line);
    }
    bytes += sent + received;
  }
  return bytes;
}

}  // namespace weir::bench
