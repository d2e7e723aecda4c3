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

// RDMA passes no firewall, so rules that cannot be read must not widen what uses it.
const char* allow_no_rdma(Settings& settings) {
  settings.rules.except = parse_rules("*");
  settings.has_bad_rules = true;
  return settings.require_rdma ? "RDMA is required, so sockets fail" : "every connection uses TCP";
}

// WEIR_REQUIRE_RDMA comes first, as allow_no_rdma() reads it.
constexpr std::array kVariables{
    Variable{"WEIR_REQUIRE_RDMA", "--require-rdma", nullptr,
             "Fail where RDMA cannot be used, and do not fall back to TCP",
             [](Text text, Settings& s) { s.require_rdma = parse_switch(text); }, false,
             require_rdma},
    Variable{"WEIR_EXCEPT", "--except", "RULES", "Leave these ports and subnets to TCP",
             [](Text text, Settings& s) { s.rules.except = parse_rules(text); }, true,
             allow_no_rdma},
    Variable{"WEIR_ONLY", "--only", "RULES", "Use RDMA only for these ports and subnets",
             [](Text text, Settings& s) { s.rules.only = parse_rules(text); }, true, allow_no_rdma},
    Variable{"WEIR_CONNECT_TIMEOUT", "--connect-timeout", "TIME",
             "How long to try RDMA before TCP (default 2s)",
             [](Text text, Settings& s) {
               s.connect_timeout = units::parse_duration(text, 1ms, 10min);
             }},
    Variable{"WEIR_LOG", "--log", "1|PATH", "Explain each decision, on standard error or in a file",
             [](Text text, Settings& s) { s.log = parse_log(text); }},
    Variable{"WEIR_SNDBUF", "--sndbuf", "SIZE", "Send buffer, such as 64k or 1MiB (default auto)",
             [](Text text, Settings& s) { s.sizes.send_buffer_bytes = parse_buffer(text); }},
    Variable{"WEIR_RCVBUF", "--rcvbuf", "SIZE", "Receive buffer (default auto)",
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

// A file's lines, less its byte-order mark and its comments.
std::string without_comments(Text text) {
  if (constexpr Text kMark = "\xEF\xBB\xBF"; text.starts_with(kMark)) {
    text.remove_prefix(kMark.size());
  }
  std::string kept;
  bool in_comment = false;
  for (const char c : text) {
    in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
    if (!in_comment) kept += c;
  }
  return kept;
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

Result<std::span<const std::byte>> key() {
  return Error{std::errc::permission_denied, "no key; make one with 'weir key'"};
}

}  // namespace weir::settings
