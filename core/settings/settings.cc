#include "core/settings/settings.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "core/settings/log.h"
#include "core/settings/units.h"

namespace weir::settings {
namespace {

using namespace std::chrono_literals;
using Text = std::string_view;

constexpr std::size_t kMaxValueBytes = 4096;

std::optional<bool> as_switch(Text text) {
  const std::string word = units::to_lower(text.substr(0, sizeof "false"));  // Never on the heap.
  for (const Text on : {"1", "true", "yes", "y", "on"}) {
    if (word == on) return true;
  }
  for (const Text off : {"0", "false", "no", "n", "off"}) {
    if (word == off) return false;
  }
  return std::nullopt;
}

bool parse_switch(Text text) {
  if (const std::optional<bool> on = as_switch(text)) return *on;
  throw std::invalid_argument(fmt::format("cannot use '{}'; give 1 or 0", text));
}

std::string parse_log(Text text) {
  if (text.find('/') != Text::npos) return std::string(text);
  if (const std::optional<bool> on = as_switch(text)) {
    return std::string(*on ? Settings::kStandardError : "");
  }
  // There is one level, under whichever name other programs have taught.
  const std::string word = units::to_lower(text);
  for (const Text on : {"stderr", "info", "debug", "trace", "verbose", "all"}) {
    if (word == on) return std::string(Settings::kStandardError);
  }
  throw std::invalid_argument(fmt::format(
      "cannot use '{}'; give 1 for standard error, or a path such as /tmp/weir.log", text));
}

Settings::Bypass parse_bypass(Text text) {
  const std::string word = units::to_lower(text);
  if (word == "eager") return Settings::Bypass::kEager;
  if (word == "busy" || as_switch(text) == true) return Settings::Bypass::kBusy;
  if (word == "never" || as_switch(text) == false) return Settings::Bypass::kNever;
  throw std::invalid_argument(fmt::format("cannot use '{}'; give busy, eager or never", text));
}

void apply_transports(Text text, Settings& settings) {
  constexpr Text kSeparators = ",;+ \t\r\n";
  const std::string list = units::to_lower(text);
  bool shared_memory = false;
  bool rdma = false;
  bool unknown = false;
  for (std::size_t at = list.find_first_not_of(kSeparators); at != Text::npos;) {
    const std::size_t end = list.find_first_of(kSeparators, at);
    const Text word = Text(list).substr(at, end - at);
    const bool is_both = word == "both" || word == "all";
    shared_memory |= is_both || word == "shm";
    rdma |= is_both || word == "rdma";
    unknown |= !is_both && word != "shm" && word != "rdma";
    at = list.find_first_not_of(kSeparators, end);
  }
  if (unknown || (!shared_memory && !rdma)) {
    throw std::invalid_argument(fmt::format("cannot use '{}'; give shm, rdma or both", text));
  }
  settings.allows_shared_memory = shared_memory;
  settings.allows_rdma = rdma;
}

std::string parse_key_file(Text text) {
  const bool is_none = units::to_lower(text) == Settings::kNoKeyFile;
  return std::string(is_none ? Settings::kNoKeyFile : text);
}

std::size_t parse_buffer(Text text) {
  if (units::to_lower(text) == "auto") return Options::kAutomatic;
  return units::parse_size(text, Options::kMinBufferBytes, Options::kMaxBufferBytes);
}

std::uint32_t parse_queue(Text text) {
  return static_cast<std::uint32_t>(
      units::parse_count(text, Options::kMinQueueSize, Options::kMaxQueueSize));
}

std::uint8_t parse_traffic_class(Text text) {
  const bool is_hex = units::to_lower(text).starts_with("0x");
  std::uint8_t value = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), value, is_hex ? 16 : 10);
  if (error == std::errc{} && end == text.end()) return value;
  throw std::invalid_argument(fmt::format(
      "cannot use '{}'; give the DSCP times four, from 0 to 255, such as 104 or 0x68", text));
}

// Whoever sets it at all most likely wants it.
const char* require_rdma(Settings& settings) {
  settings.require_rdma = true;
  return "taken as 1";
}

// Whoever sets it at all may have meant to forbid something, and TCP is always right.
const char* allow_no_bypass(Settings& settings) {
  settings.bypass = Settings::Bypass::kNever;
  return "no connection gets a bypass";
}

// Rules that cannot be read must not widen what leaves TCP.
const char* allow_no_rdma(Settings& settings) {
  settings.rules.except = parse_rules("*");
  settings.has_bad_rules = true;
  return settings.require_rdma ? "RDMA is required, so sockets fail" : "every connection uses TCP";
}

// The order matters: allow_no_bypass() overrides WEIR_BYPASS, and allow_no_rdma() reads
// WEIR_REQUIRE_RDMA.
constexpr std::array kVariables{
    Variable{"WEIR_BYPASS", "--bypass", "WHEN",
             "When a connection gets a bypass: busy (default), eager or never",
             [](Text text, Settings& s) { s.bypass = parse_bypass(text); }, false, allow_no_bypass},
    Variable{"WEIR_TRANSPORTS", "--transports", "LIST",
             "What may carry a bypass: shm, rdma or both (default)", apply_transports, false,
             allow_no_bypass},
    Variable{"WEIR_KEY_FILE", "--key-file", "PATH",
             "The key for RDMA (default ~/.config/weir/key, then /etc/weir/key)",
             [](Text text, Settings& s) { s.key_file = parse_key_file(text); }},
    Variable{"WEIR_REQUIRE_RDMA", "--require-rdma", nullptr,
             "Direct mode: connect by RDMA alone, as rsockets does, or fail",
             [](Text text, Settings& s) { s.require_rdma = parse_switch(text); }, false,
             require_rdma},
    Variable{"WEIR_EXCEPT", "--except", "RULES", "Leave these ports and subnets to TCP",
             [](Text text, Settings& s) { s.rules.except = parse_rules(text); }, true,
             allow_no_rdma},
    Variable{"WEIR_ONLY", "--only", "RULES", "Leave all but these ports and subnets to TCP",
             [](Text text, Settings& s) { s.rules.only = parse_rules(text); }, true, allow_no_rdma},
    Variable{"WEIR_CONNECT_TIMEOUT", "--connect-timeout", "TIME",
             "How long one attempt to open a bypass may take (default 2s)",
             [](Text text, Settings& s) {
               s.connect_timeout = units::parse_duration(text, 1ms, 10min);
             }},
    Variable{"WEIR_LOG", "--log", "1|PATH", "Explain each decision, on standard error or in a file",
             [](Text text, Settings& s) { s.log = parse_log(text); }},
    Variable{"WEIR_SNDBUF", "--sndbuf", "SIZE", "Send ring, such as 64k or 1MiB (default auto)",
             [](Text text, Settings& s) { s.sizes.send_buffer_bytes = parse_buffer(text); }},
    Variable{"WEIR_RCVBUF", "--rcvbuf", "SIZE", "Receive ring (default auto)",
             [](Text text, Settings& s) { s.sizes.receive_buffer_bytes = parse_buffer(text); }},
    Variable{"WEIR_SQ", "--sq", "N", "Send queue: work requests in flight",
             [](Text text, Settings& s) { s.sizes.send_queue_size = parse_queue(text); }},
    Variable{"WEIR_RQ", "--rq", "N", "Receive queue: the peer's credit",
             [](Text text, Settings& s) { s.sizes.receive_queue_size = parse_queue(text); }},
    Variable{"WEIR_INLINE", "--inline", "SIZE", "Largest send inside its request",
             [](Text text, Settings& s) {
               s.sizes.inline_bytes =
                   static_cast<std::uint32_t>(units::parse_size(text, 0, Options::kMaxInlineBytes));
             }},
    Variable{"WEIR_POST_SEND", "--post-send", nullptr,
             "Post with ibv_post_send, even where ibv_wr_* is known to work",
             [](Text text, Settings& s) { s.uses_post_send = parse_switch(text); }},
    Variable{"WEIR_TOS", "--tos", "N", "Traffic class: the DSCP times four, such as 104 or 0x68",
             [](Text text, Settings& s) { s.fabric.traffic_class = parse_traffic_class(text); }},
    Variable{"WEIR_ACK_TIMEOUT", "--ack-timeout", "TIME",
             "How long the adapter waits for an acknowledgement (default 0.54s)",
             [](Text text, Settings& s) {
               s.fabric.ack_timeout = units::parse_duration(text, FabricOptions::kMinAckTimeout,
                                                            FabricOptions::kMaxAckTimeout);
             }},
    Variable{"WEIR_RELAXED_ORDERING", "--relaxed-ordering", nullptr,
             "Let PCIe reorder the adapter's accesses to the buffers",
             [](Text text, Settings& s) { s.fabric.relaxed_ordering = parse_switch(text); }},
};
constexpr std::size_t kFabricVariables = 3;  // The last.

// rsockets takes any number and clamps it, so a value that served it must serve here.
std::uint32_t clamped(Text text, std::uint64_t min, std::uint64_t max) {
  return static_cast<std::uint32_t>(std::clamp(units::parse_size(text, 0, UINT32_MAX), min, max));
}

std::uint32_t clamped_queue(Text text) {
  return clamped(text, Options::kMinQueueSize, Options::kMaxQueueSize);
}

std::uint32_t clamped_buffer(Text text) {
  return clamped(text, Options::kMinBufferBytes, Options::kMaxBufferBytes);
}

struct RsocketsSetting {
  const char* file;
  const char* variable;
  void (*apply)(Text text, Settings& settings);
};

constexpr std::array kRsocketsSettings{
    RsocketsSetting{"sqsize_default", "RS_SQ_SIZE",
                    [](Text text, Settings& s) { s.sizes.send_queue_size = clamped_queue(text); }},
    RsocketsSetting{
        "rqsize_default", "RS_RQ_SIZE",
        [](Text text, Settings& s) { s.sizes.receive_queue_size = clamped_queue(text); }},
    RsocketsSetting{"inline_default", "RS_INLINE",
                    [](Text text, Settings& s) {
                      s.sizes.inline_bytes = clamped(text, 0, Options::kMaxInlineBytes);
                    }},
    RsocketsSetting{
        "mem_default", nullptr,
        [](Text text, Settings& s) { s.sizes.receive_buffer_bytes = clamped_buffer(text); }},
    RsocketsSetting{
        "wmem_default", nullptr,
        [](Text text, Settings& s) { s.sizes.send_buffer_bytes = clamped_buffer(text); }},
    RsocketsSetting{
        "iomap_size", nullptr,
        [](Text text, Settings& s) { s.iomap_slots = clamped(text, 0, Settings::kMaxIomapSlots); }},
    RsocketsSetting{"polling_time", nullptr,
                    [](Text text, Settings& s) {
                      s.spin = std::chrono::microseconds(units::parse_count(text, 0, UINT32_MAX));
                    }},
};

// Without the space around it, or the quotes that a file of variables passes on.
Text unwrap(Text text) {
  text = units::trim(text);
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return is_quoted ? units::trim(text.substr(1, text.size() - 2)) : text;
}

// Empty if there is no such file.
std::string read_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0 && (errno == ENOENT || errno == ENOTDIR)) return {};
  std::string text(kMaxValueBytes + 1, '\0');
  const ssize_t bytes = file < 0 ? -1 : read(file, text.data(), text.size());
  const int error = errno;
  if (file >= 0) close(file);
  if (bytes < 0) throw std::invalid_argument(fmt::format("cannot read it: {}", strerror(error)));
  text.resize(static_cast<std::size_t>(bytes));
  if (text.size() > kMaxValueBytes) throw std::invalid_argument("too long; give one number");
  if (text.find('\0') != std::string::npos) {
    throw std::invalid_argument("not plain text; save it as ASCII or UTF-8");
  }
  return without_comments(text);
}

// Applies what `fetch` returns, unless that is blank.
template <typename Fetch>
void use(const Variable& setting, Fetch fetch, Settings& settings,
         std::vector<Complaint>& complaints) try {
  const std::string text = fetch();
  if (const Text value = unwrap(text); !value.empty()) setting.apply(value, settings);
} catch (const std::invalid_argument& error) {
  const char* const outcome = setting.fail_safe ? setting.fail_safe(settings) : "ignored";
  const std::string message = fmt::format("{}: {} ({})", setting.name, error.what(), outcome);
  complaints.push_back({setting.name, as_one_line(message)});
}

}  // namespace

std::span<const Variable> variables() { return kVariables; }

std::span<const Variable> fabric_variables() { return variables().last(kFabricVariables); }

bool requires_rdma(Text value) {
  value = unwrap(value);
  return !value.empty() && as_switch(value).value_or(true);
}

std::vector<Complaint> read_files(const std::string& folder, Settings& settings) {
  std::vector<Complaint> complaints;
  for (const RsocketsSetting& setting : kRsocketsSettings) {
    const std::string path = folder + '/' + setting.file;
    const auto fetch = [&] { return read_file(path); };
    use({path.c_str(), nullptr, nullptr, nullptr, setting.apply}, fetch, settings, complaints);
  }
  return complaints;
}

std::vector<Complaint> read_variables(const Environment& environment, Settings& settings) {
  std::vector<Complaint> complaints;
  const auto read = [&](const Variable& variable) {
    const char* const value = environment(variable.name);
    const auto fetch = [value] { return std::string(value); };
    if (value != nullptr) use(variable, fetch, settings, complaints);
  };
  for (const RsocketsSetting& setting : kRsocketsSettings) {
    if (setting.variable) read({setting.variable, nullptr, nullptr, nullptr, setting.apply});
  }
  for (const Variable& variable : kVariables) read(variable);
  return complaints;
}

const Settings& current() {
  // Never destroyed: sockets are used while the process exits.
  static const Settings* const loaded = [] {
    const int saved_errno = errno;
    auto* settings = new Settings;
    for (const Complaint& bad : read_files(kRsocketsFolder, *settings)) warn(bad.message);
    for (const Complaint& bad : read_variables(secure_getenv, *settings)) warn(bad.message);
    errno = saved_errno;
    return settings;
  }();
  return *loaded;
}

Text without_byte_order_mark(Text text) {
  constexpr Text kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

std::string without_comments(Text text) {
  std::string kept;
  bool in_comment = false;
  for (const char c : without_byte_order_mark(text)) {
    in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
    if (!in_comment) kept += c;
  }
  return kept;
}

}  // namespace weir::settings
