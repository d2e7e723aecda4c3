// What a user can set for a program that Weir is loaded into. docs/settings.md describes each.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/settings/rules.h"
#include "weir/fabric.h"
#include "weir/options.h"
#include "weir/result.h"

namespace weir::settings {

struct Settings {
  static constexpr std::uint32_t kMaxIomapSlots = 0x7f * 256;  // What the greeting can hold.

  enum class Bypass : std::uint8_t { kBusy, kEager, kNever };
  Bypass bypass = Bypass::kBusy;

  // What may carry a bypass. With RDMA alone, two ends on one host use the adapter.
  bool allows_shared_memory = true;
  bool allows_rdma = true;

  // Empty for the user's and then the system's, kNoKeyFile, or a path.
  static constexpr std::string_view kNoKeyFile = "none";
  std::string key_file;

  bool require_rdma = false;
  Rules rules;
  bool has_bad_rules = false;  // Then they allow no bypass, and in direct mode no socket.
  Options sizes;
  FabricOptions fabric;
  bool uses_post_send = false;  // Even where ibv_wr_* is known to work.
  std::uint32_t iomap_slots = 0;

  // How long one attempt to open a bypass may take.
  Duration connect_timeout = std::chrono::seconds(2);

  // How long a caller polls before it sleeps, if not Weir's default.
  std::optional<Duration> spin;

  // Empty for no log, kStandardError, or a file to append to.
  static constexpr std::string_view kStandardError = "stderr";
  std::string log;
};

// One of Weir's variables, and the flag of `weir run` that sets it.
struct Variable {
  const char* name;
  const char* flag;
  const char* value_name;  // Null for a switch.
  const char* help;

  // Throws std::invalid_argument with the cause and the cure.
  void (*apply)(std::string_view text, Settings& settings);

  bool holds_rules = false;

  // If a value that cannot be used must not be ignored: takes the safe side, and says which.
  const char* (*fail_safe)(Settings& settings) = nullptr;
};

std::span<const Variable> variables();
std::span<const Variable> fabric_variables();  // Those of them that set Settings::fabric.

// A setting that cannot be used.
struct Complaint {
  std::string source;   // The variable or the file.
  std::string message;  // One line, with the source, the cause, the cure and what happens now.
};

// Whether WEIR_REQUIRE_RDMA with this value requires it. It does not allocate.
bool requires_rdma(std::string_view value);

// Returns a variable's value, or null.
using Environment = std::function<const char*(const char* name)>;

// These add to `settings`, and return what they could not use. They do not throw on bad input.
inline constexpr const char* kRsocketsFolder = "/etc/rdma/rsocket";
std::vector<Complaint> read_files(const std::string& folder, Settings& settings);
std::vector<Complaint> read_variables(const Environment& environment, Settings& settings);

// A file's text, less what an editor may put first; and less that and its comments.
std::string_view without_byte_order_mark(std::string_view text);
std::string without_comments(std::string_view text);

// The process's: rsockets' files, then rsockets' variables, then Weir's. The first call reads them,
// with open(), read() and close(), and writes each complaint to standard error. It keeps errno.
const Settings& current();

// The secret that a peer on another host must hold too, or why there is none. The first call reads
// the key file, and names a bad one on standard error. It keeps errno.
Result<std::span<const std::byte>> key();

}  // namespace weir::settings
