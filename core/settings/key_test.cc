#include "core/settings/key.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>

namespace weir::settings {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::HasSubstr;

const std::string kDigits = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
const std::string kLine = "weir-key-1:" + kDigits;
const std::string kPhrase = "correct-horse-battery-staple-032";

std::string outcome(const Result<std::string>& secret) {
  return secret ? *secret : secret.error().message();
}

TEST(KeyFormat, IsAVersionAndHexadecimalDigits) {
  std::array<unsigned char, kKeyBytes> secret{};
  std::iota(secret.begin(), secret.end(), 0);
  EXPECT_EQ(format_key(secret), kLine + '\n');
  EXPECT_EQ(outcome(parse_key(kLine)), kDigits);
}

TEST(KeyFormat, ACopyIsTheSameKey) {
  const std::string binary = "\x80\x01\0"s + kPhrase;
  for (const auto& [text, secret] : {std::pair{kLine, kDigits}, std::pair{kDigits, kDigits},
                                     std::pair{kPhrase, kPhrase}, std::pair{binary, binary}}) {
    for (const std::string& copy :
         {text, text + '\n', text + "\r\n", "\uFEFF" + text, "\n\r\n  " + text + " \t\n\n",
          text.substr(0, 20) + "\r\n" + text.substr(20)}) {
      EXPECT_EQ(outcome(parse_key(copy)), secret) << copy;
    }
  }
  EXPECT_EQ(outcome(parse_key("# The cluster's.\n" + kLine + " # Since May.")), kDigits);
  EXPECT_EQ(outcome(parse_key("WEIR-KEY-1:" + std::string(63, 'A') + 'F')),
            std::string(63, 'a') + 'f');
}

TEST(KeyFormat, ThirtyTwoRandomBytesServeEvenIfSomeLookLikeSpace) {
  const std::string random = "\n\xf0 " + kPhrase.substr(0, 28) + '\n';
  ASSERT_EQ(random.size(), kKeyBytes);
  EXPECT_EQ(outcome(parse_key(random)), '\xf0' + kPhrase.substr(0, 28) + "\0\0\0"s);
  EXPECT_THAT(outcome(parse_key(random.substr(1))), HasSubstr("under 32"));
}

TEST(KeyFormat, WhatIsNoKeyIsRefused) {
  const std::string twice = kLine + '\n' + kLine;
  for (const std::string& text : {""s, kPhrase.substr(1) + '\n', std::string(64, '\n'),
                                  std::string(64, '\0'), "é" + std::string(64, ' ')}) {
    EXPECT_THAT(outcome(parse_key(text)), HasSubstr("under 32")) << text;
  }
  for (const std::string& text : {kLine.substr(0, 60), kLine + '0', twice, "key=" + kLine,
                                  kLine.substr(0, 74) + 'g', "# " + kLine}) {
    EXPECT_THAT(outcome(parse_key(text)), HasSubstr("copy it again")) << text;
  }
  EXPECT_THAT(outcome(parse_key("weir-key-2:" + kDigits)), HasSubstr("upgrade"));
  std::string wide = "\xff\xfe";
  for (const char c : kLine) wide += {c, '\0'};
  EXPECT_THAT(outcome(parse_key(wide)), HasSubstr("UTF-16"));
}

class KeyFiles : public testing::Test {
 protected:
  KeyFiles() { fs::create_directories(folder_); }
  ~KeyFiles() override { fs::remove_all(folder_); }

  std::string put(const char* name, const std::string& text, mode_t mode = 0600) {
    const fs::path path = folder_ / name;
    fs::create_directories(path.parent_path());
    fs::remove(path);
    std::ofstream(path) << text;
    chmod(path.c_str(), mode);
    return path;
  }

  KeyFile find(const std::string& chosen = "") {
    const auto environment = [this](const char* name) {
      return variables_.contains(name) ? variables_.at(name).c_str() : nullptr;
    };
    return find_key(chosen, environment, (folder_ / "system").c_str());
  }

  const fs::path folder_ = testing::TempDir() + "key." + std::to_string(getpid());
  std::map<std::string, std::string> variables_{{"HOME", folder_}};
};

TEST_F(KeyFiles, TheChosenComesFirstThenTheUsersThenTheSystems) {
  EXPECT_THAT(outcome(find().secret), HasSubstr("no key; make one"));
  EXPECT_FALSE(find().is_bad());
  put("system", kPhrase + "system");
  EXPECT_EQ(outcome(find().secret), kPhrase + "system");
  put(".config/weir/key", kPhrase + "home");
  EXPECT_EQ(outcome(find().secret), kPhrase + "home");
  variables_["XDG_CONFIG_HOME"] = "relative";
  EXPECT_EQ(outcome(find().secret), kPhrase + "home");
  variables_["XDG_CONFIG_HOME"] = folder_ / "xdg";
  put("xdg/weir/key", kPhrase + "xdg");
  EXPECT_EQ(outcome(find().secret), kPhrase + "xdg");
  EXPECT_EQ(outcome(find(put("chosen", kLine)).secret), kDigits);
  EXPECT_EQ(outcome(find("~/chosen").secret), kDigits);
  EXPECT_FALSE(find("none").secret);
  EXPECT_FALSE(find("none").is_bad());
}

TEST_F(KeyFiles, ABadOneIsNotReplacedByTheNext) {
  put("system", kLine);
  const std::string path = put(".config/weir/key", "short");
  EXPECT_TRUE(find().is_bad());
  EXPECT_THAT(find().complaint(), HasSubstr(path + ": the key has under 32"));
  EXPECT_TRUE(find(folder_ / "absent").is_bad());
}

TEST_F(KeyFiles, MustBeSecret) {
  for (const mode_t mode : {0400U, 0600U, 0640U}) EXPECT_TRUE(find(put("k", kLine, mode)).secret);
  EXPECT_THAT(outcome(find(put("k", kLine, 0604)).secret), HasSubstr("all users can read"));
  for (const mode_t mode : {0620U, 0602U}) {
    EXPECT_THAT(outcome(find(put("k", kLine, mode)).secret), HasSubstr("can write"));
  }
}

TEST_F(KeyFiles, AnotherUsersIsNotTrusted) {
  put("system", kPhrase);
  const std::string path = put(".config/weir/key", kLine);
  if (chown(path.c_str(), geteuid() + 1, getegid()) != 0) GTEST_SKIP() << "needs root";
  EXPECT_THAT(outcome(find(path).secret), HasSubstr("another user owns"));
  EXPECT_EQ(outcome(find().secret), kPhrase);
}

TEST_F(KeyFiles, WhatWouldTakeLongIsRefused) {
  ASSERT_EQ(mkfifo((folder_ / "fifo").c_str(), 0600), 0);
  for (const fs::path& path : {folder_ / "fifo", folder_, fs::path("/dev/zero")}) {
    EXPECT_THAT(outcome(find(path).secret), HasSubstr("not a regular file")) << path;
  }
  const std::string huge = put("huge", kLine);
  fs::resize_file(huge, std::uintmax_t{1} << 32);
  EXPECT_THAT(outcome(find(huge).secret), HasSubstr("over 4 KiB"));
}

using KeyDeathTest = KeyFiles;

TEST_F(KeyDeathTest, OnlyABadFileIsNamedAndOnlyOnce) {
  const auto use_twice = [](const std::string& path) {
    setenv("WEIR_KEY_FILE", path.c_str(), 1);
    errno = EDOM;
    const bool had_key = static_cast<bool>(key());
    _exit(errno != EDOM ? 1 : had_key && key() ? static_cast<int>(key()->size()) : !!key());
  };
  EXPECT_EXIT(use_twice(put("k", kLine)), testing::ExitedWithCode(64), "^$");
  EXPECT_EXIT(use_twice("None"), testing::ExitedWithCode(0), "^$");
  EXPECT_EXIT(use_twice(put("k", kLine, 0644)), testing::ExitedWithCode(0),
              "^weir: [^\n]*/k: all users can read[^\n]*\n$");
}

}  // namespace
}  // namespace weir::settings
