// The key file: the secret that two hosts share, so that each can trust the other's RDMA port.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "core/settings/settings.h"
#include "weir/result.h"

namespace weir::settings {

inline constexpr std::size_t kKeyBytes = 32;
inline constexpr const char* kSystemKeyFile = "/etc/weir/key";

// What `weir key` writes: one line, with the format's version.
std::string format_key(const std::array<unsigned char, kKeyBytes>& secret);

// The secret in a key file's contents: kKeyBytes or more. White space is no part of it.
Result<std::string> parse_key(std::string_view contents);

// weir/key in the user's configuration folder. Empty if the environment names no such folder.
std::string user_key_file(const Environment& environment);

// No shell expands the tilde in --key-file=~/key, or in a file of variables. This does.
std::string named_key_file(const std::string& name, const Environment& environment);

struct KeyFile {
  std::string path;  // Empty if this user simply has no key, which is no mistake.
  Result<std::string> secret;

  [[nodiscard]] bool is_bad() const { return !secret && !path.empty(); }

  // One line, with the path, the cause, the cure and what happens now.
  [[nodiscard]] std::string complaint() const;
};

// Reads `chosen`, which is as Settings::key_file. It never waits, whatever the path names.
KeyFile find_key(const std::string& chosen, const Environment& environment,
                 const char* system_file = kSystemKeyFile);

}  // namespace weir::settings
