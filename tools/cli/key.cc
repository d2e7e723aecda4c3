#include "tools/cli/key.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "core/settings/key.h"
#include "tools/cli/files.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;

std::string new_key() {
  std::array<unsigned char, settings::kKeyBytes> secret{};
  if (getentropy(secret.data(), secret.size()) != 0) {
    throw std::runtime_error(fmt::format(
        "the kernel gave no random bytes: {}; allow the getrandom system call", strerror(errno)));
  }
  return settings::format_key(secret);
}

fs::path default_path() {
  settings::Settings chosen;
  settings::read_variables(std::getenv, chosen);
  const bool is_named =
      !chosen.key_file.empty() && chosen.key_file != settings::Settings::kNoKeyFile;
  std::string path = is_named ? settings::named_key_file(chosen.key_file, std::getenv)
                              : settings::user_key_file(std::getenv);
  if (path.empty()) throw std::runtime_error("HOME is not set; give the key's path");
  return path;
}

[[noreturn]] void fail(const fs::path& path, int error) {
  if (error == EEXIST) {
    throw std::runtime_error(fmt::format(
        "'{}' exists already; keep it, or add --force and copy the new key to every host",
        path.native()));
  }
  throw std::runtime_error(
      fmt::format("cannot write '{}': {}; check the permissions, or give another path",
                  path.native(), strerror(error)));
}

void write_secret(const fs::path& path, const std::string& text, bool replaces) {
  std::string temporary = path.parent_path() / ".weir-XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) fail(path, errno);
  errno = ENOSPC;  // What a short write means.
  // Unlike rename(), link() never replaces a file, not even one that has just appeared.
  const bool is_done =
      fchmod(file, 0600) == 0 && write(file, text.data(), text.size()) == std::ssize(text) &&
      fsync(file) == 0 && (replaces ? rename : link)(temporary.c_str(), path.c_str()) == 0;
  const int error = errno;
  close(file);
  unlink(temporary.c_str());
  if (!is_done) fail(path, error);
}

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char c) { return isalnum(c) != 0 || strchr("/._-", c); };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + '\'';
}

std::string advice_for(const fs::path& path) {
  const bool is_systems = path == settings::kSystemKeyFile;
  std::string text = fmt::format(
      "Made {}, which only its owner can read.\n\n"
      "Two hosts open a bypass by RDMA only if they hold the same key. Copy it to each:\n"
      "  ssh {} 'install -D -m 600 /dev/stdin {}' <{}\n",
      path.native(), is_systems ? "root@HOST" : "HOST",
      is_systems ? settings::kSystemKeyFile : ".config/weir/key", for_shell(path));
  if (is_systems) {
    text += fmt::format("To let a group's users have it:\n  chgrp GROUP {0} && chmod 640 {0}\n",
                        settings::kSystemKeyFile);
  } else if (path != settings::user_key_file(std::getenv)) {
    text += fmt::format("To use it here:\n  weir run --key-file {} -- COMMAND\n", for_shell(path));
  }
  return text + "A program reads the key when it starts, so restart any that are running.\n";
}

}  // namespace

std::string make_key(const KeyCommand& command) {
  if (command.path == kStandardStream) return new_key();
  const fs::path path =
      fs::absolute(command.path.empty() ? default_path() : fs::path(command.path));
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    throw std::runtime_error(fmt::format(
        "'{}' is not a regular file; give a file's path, or - for standard output", path.native()));
  }
  // A link keeps pointing at the key.
  const fs::path target = fs::exists(status) ? fs::canonical(path) : path;
  fs::create_directories(target.parent_path(), error);
  if (error) fail(path, error.value());
  write_secret(target, new_key(), command.replaces);
  return advice_for(path);
}

}  // namespace weir::cli
