#include "core/settings/key.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <iterator>

#include "core/settings/log.h"
#include "core/settings/units.h"

namespace weir::settings {
namespace {

using Text = std::string_view;

constexpr Text kMarker = "weir-key-";
constexpr Text kVersion = "1:";
constexpr off_t kMaxFileBytes = 4096;

// The status segment has room for 111 bytes of a reason.
template <std::size_t kSize>
consteval Error refusal(const char (&message)[kSize]) {  // NOLINT(modernize-avoid-c-arrays)
  static_assert(kSize <= 112);
  return {std::errc::permission_denied, message};
}

constexpr Error kNoKey = refusal("no key; make one with 'weir key', and copy it to the other host");
constexpr Error kDeclined = refusal(
    "no key: WEIR_KEY_FILE is 'none', or the key file was bad at the start; give a good key file");
constexpr Error kAbsent = refusal("no such key file; check the path, or make one with 'weir key'");
constexpr Error kForbidden =
    refusal("this user may not read the key file; give it to a group of the user's, with mode 640");
constexpr Error kUnreadable = refusal("the key file cannot be read; check its path and its disk");
constexpr Error kNotAFile = refusal("the key is not a regular file; give the path of a key file");
constexpr Error kPublic =
    refusal("all users can read the key file; make a new key, or if none has read it, chmod 600");
constexpr Error kWritable = refusal("other users can write the key file; chmod 600, or 640");
constexpr Error kForeign = refusal("another user owns the key file; chown it to this user or root");
constexpr Error kTooLong = refusal("the key file is over 4 KiB; make a key with 'weir key'");
constexpr Error kTooShort = refusal("the key has under 32 secret bytes; make one with 'weir key'");
constexpr Error kWide = refusal("the key file is UTF-16; save it as ASCII, or copy it with scp");
constexpr Error kNewer =
    refusal("the key file's format is not version 1; upgrade Weir on this host");
constexpr Error kDamaged =
    refusal("the key file is not 'weir-key-1:' and 64 hexadecimal digits; copy it again");

std::string without(Text text, Text unwanted) {
  std::string kept;
  std::ranges::copy_if(text, std::back_inserter(kept),
                       [&](char c) { return unwanted.find(c) == Text::npos; });
  return kept;
}

std::string without_space(Text text) { return without(text, " \t\r\n"); }

bool is_marked(Text text) { return units::to_lower(text).find(kMarker) != Text::npos; }

// The digits are the secret, so they are the same key with or without their marker.
Result<std::string> parse_marked(Text contents) {
  const std::string line = units::to_lower(without_space(without_comments(contents)));
  if (!line.starts_with(kMarker)) return kDamaged;
  const Text rest = Text(line).substr(kMarker.size());
  if (!rest.starts_with(kVersion)) return rest.find(':') == Text::npos ? kDamaged : kNewer;
  const Text digits = rest.substr(kVersion.size());
  const bool is_hex = digits.find_first_not_of("0123456789abcdef") == Text::npos;
  if (!is_hex || digits.size() != 2 * kKeyBytes) return kDamaged;
  return std::string(digits);
}

Result<std::string> parse_unmarked(Text contents) {
  std::string secret = without_space(contents);
  const bool is_text = std::ranges::all_of(secret, [](char c) { return c > ' ' && c <= '~'; });
  // Of 32 random bytes a few may look like white space. Nine do once in a billion keys.
  const std::size_t needed = is_text ? kKeyBytes : kKeyBytes - 8;
  if (contents.size() < kKeyBytes || secret.size() < needed) return kTooShort;
  if (secret.find_first_not_of(secret.front()) == Text::npos) return kTooShort;
  secret.resize(std::max(secret.size(), kKeyBytes));
  return secret;
}

Result<std::string> read_open_key(int file) {
  struct stat status {};
  if (fstat(file, &status) != 0) return kUnreadable;
  if (!S_ISREG(status.st_mode)) return kNotAFile;
  if ((status.st_mode & S_IROTH) != 0) return kPublic;
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return kWritable;
  if (status.st_uid != 0 && status.st_uid != geteuid()) return kForeign;
  if (status.st_size > kMaxFileBytes) return kTooLong;
  std::string contents(static_cast<std::size_t>(status.st_size), '\0');
  if (read(file, contents.data(), contents.size()) != status.st_size) return kUnreadable;
  return parse_key(contents);
}

Result<std::string> read_key(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (file < 0 && (errno == ENOENT || errno == ENOTDIR)) return kAbsent;
  if (file < 0) return errno == EACCES ? kForbidden : kUnreadable;
  Result<std::string> secret = read_open_key(file);
  close(file);
  return secret;
}

bool failed_with(const Result<std::string>& secret, const Error& error) {
  return Text(secret.error().message()) == error.message();
}

// Empty unless the variable holds an absolute path, as the XDG specification asks.
std::string folder_in(const char* variable, const Environment& environment) {
  const char* const value = environment(variable);
  return value != nullptr && *value == '/' ? value : "";
}

}  // namespace

std::string format_key(const std::array<unsigned char, kKeyBytes>& secret) {
  std::string line = fmt::format("{}{}", kMarker, kVersion);
  for (const unsigned char byte : secret) line += fmt::format("{:02x}", byte);
  return line + '\n';
}

Result<std::string> parse_key(Text contents) {
  contents = without_byte_order_mark(contents);
  if (is_marked(contents)) return parse_marked(contents);
  // Taken as random bytes, it would silently be another key.
  if (is_marked(without(contents, Text("\0", 1)))) return kWide;
  return parse_unmarked(contents);
}

std::string user_key_file(const Environment& environment) {
  const std::string configuration = folder_in("XDG_CONFIG_HOME", environment);
  if (!configuration.empty()) return configuration + "/weir/key";
  const std::string home = folder_in("HOME", environment);
  return home.empty() ? "" : home + "/.config/weir/key";
}

std::string named_key_file(const std::string& name, const Environment& environment) {
  const std::string home = folder_in("HOME", environment);
  return name.starts_with("~/") && !home.empty() ? home + name.substr(1) : name;
}

std::string KeyFile::complaint() const {
  return as_one_line(fmt::format("{}: {} (no bypass by RDMA)", path, secret.error().message()));
}

KeyFile find_key(const std::string& chosen, const Environment& environment,
                 const char* system_file) {
  if (chosen == Settings::kNoKeyFile) return {"", kDeclined};
  if (!chosen.empty()) {
    const std::string path = named_key_file(chosen, environment);
    return {path, read_key(path)};
  }

  // After su or sudo, HOME may still be another user's. That user's key is no mistake.
  if (const std::string path = user_key_file(environment); !path.empty()) {
    Result<std::string> secret = read_key(path);
    const auto is_cause = [&](const Error& error) { return failed_with(secret, error); };
    if (std::ranges::none_of(std::array{kAbsent, kForbidden, kForeign}, is_cause)) {
      return {path, std::move(secret)};
    }
  }
  Result<std::string> secret = read_key(system_file);
  if (failed_with(secret, kAbsent)) return {"", kNoKey};
  if (failed_with(secret, kForbidden)) return {"", kForbidden};  // It is for other users.
  return {system_file, std::move(secret)};
}

Result<std::span<const std::byte>> key() {
  // Never destroyed: sockets are used while the process exits.
  static const KeyFile* const found = [] {
    const int saved_errno = errno;
    const auto* file = new KeyFile(find_key(current().key_file, secure_getenv));
    if (file->is_bad()) warn(file->complaint());
    errno = saved_errno;
    return file;
  }();
  if (!found->secret) return found->secret.error();
  return std::as_bytes(std::span(*found->secret));
}

}  // namespace weir::settings
