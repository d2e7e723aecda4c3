#include "core/settings/settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <map>

#include "core/settings/log.h"

namespace weir::settings {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using namespace std::string_literals;
using testing::HasSubstr;
using testing::MatchesRegex;

using Values = std::map<std::string, std::string>;

std::vector<Complaint> read(const Values& values, Settings& settings) {
  return read_variables(
      [&](const char* name) { return values.contains(name) ? values.at(name).c_str() : nullptr; },
      settings);
}

Settings from(const Values& values) {
  Settings settings;
  for (const Complaint& complaint : read(values, settings)) ADD_FAILURE() << complaint.message;
  return settings;
}

bool allows(const Settings& settings, const char* server) {
  return settings.rules.allow_rdma(Address::parse(server).value());
}

bool matches(const std::string& rule, const char* server) {
  return allows(from({{"WEIR_ONLY", rule}}), server);
}

TEST(Variables, EachSetsItsOwnField) {
  const Settings settings = from({{"WEIR_REQUIRE_RDMA", "1"},
                                  {"WEIR_CONNECT_TIMEOUT", "250ms"},
                                  {"WEIR_LOG", "/tmp/Weir.log"},
                                  {"WEIR_SNDBUF", "64k"},
                                  {"WEIR_RCVBUF", "1MiB"},
                                  {"WEIR_SQ", "33"},
                                  {"WEIR_RQ", "044"},
                                  {"WEIR_INLINE", "0"},
                                  {"WEIR_POST_SEND", "1"},
                                  {"WEIR_TOS", "0"},
                                  {"WEIR_ACK_TIMEOUT", "67ms"},
                                  {"WEIR_RELAXED_ORDERING", "on"}});
  EXPECT_TRUE(settings.uses_post_send);
  EXPECT_EQ(settings.fabric, (FabricOptions{0, 67ms, true}));
  EXPECT_TRUE(settings.require_rdma);
  EXPECT_EQ(settings.connect_timeout, 250ms);
  EXPECT_EQ(settings.log, "/tmp/Weir.log");
  EXPECT_EQ(settings.sizes.send_buffer_bytes, 65536);
  EXPECT_EQ(settings.sizes.receive_buffer_bytes, 1 << 20);
  EXPECT_EQ(settings.sizes.send_queue_size, 33);
  EXPECT_EQ(settings.sizes.receive_queue_size, 44);
  EXPECT_EQ(settings.sizes.inline_bytes, 0);
}

TEST(Variables, AreReadAsPeopleTypeThem) {
  for (const char* on : {"1", "true", "TRUE", "Yes", "on", " 1\r", "\"1\"", "'yes'"}) {
    EXPECT_TRUE(from({{"WEIR_REQUIRE_RDMA", on}}).require_rdma) << on;
    EXPECT_TRUE(requires_rdma(on)) << on;
    EXPECT_EQ(from({{"WEIR_LOG", on}}).log, Settings::kStandardError) << on;
  }
  for (const char* off : {"0", "False", "no", "OFF", "", " ", "\"\""}) {
    EXPECT_FALSE(from({{"WEIR_REQUIRE_RDMA", off}}).require_rdma) << off;
    EXPECT_FALSE(requires_rdma(off)) << off;
    EXPECT_EQ(from({{"WEIR_LOG", off}}).log, "") << off;
  }
  for (const char* size : {"65536", "64k", "64K", "64 KiB", "64kb\r\n", "0.0625M"}) {
    EXPECT_EQ(from({{"WEIR_SNDBUF", size}}).sizes.send_buffer_bytes, 65536) << size;
  }
  for (const char* time : {"1500ms", "1.5s", "1.5 S", "1500000us", "0.025min"}) {
    EXPECT_EQ(from({{"WEIR_CONNECT_TIMEOUT", time}}).connect_timeout, 1500ms) << time;
  }
  EXPECT_EQ(from({{"WEIR_LOG", "Debug"}}).log, Settings::kStandardError);
}

TEST(Variables, ABadOneIsNamedInALineAndChangesNothingElse) {
  const std::vector<std::string> bad{"banana",
                                     "-1",
                                     "nan",
                                     "1e99",
                                     "99999999999999999999999",
                                     "a\nb",
                                     "%s%n{}",
                                     "\xff\xfe",
                                     std::string(1 << 17, '9')};
  for (const Variable& variable : variables()) {
    if (variable.name == "WEIR_KEY_FILE"s) continue;  // Any text is a path.
    for (const std::string& value : bad) {
      Settings settings;
      const auto complaints = read({{variable.name, value}, {"RS_SQ_SIZE", "20"}}, settings);
      ASSERT_EQ(complaints.size(), 1) << variable.name << '=' << value;
      const std::string& message = complaints[0].message;
      EXPECT_THAT(message, testing::StartsWith(variable.name + ": "s));
      EXPECT_THAT(message, HasSubstr("; "));
      EXPECT_EQ(message.find('\n'), std::string::npos);
      EXPECT_LT(message.size(), 500);
      EXPECT_EQ(settings.sizes.send_queue_size, 20);
      EXPECT_EQ(allows(settings, "192.0.2.1:80"), !variable.holds_rules);
    }
  }
}

TEST(Variables, ARequirementThatCannotBeReadStillHolds) {
  for (const char* value : {"ture", "2", "falsely", "required"}) {
    Settings settings;
    EXPECT_THAT(read({{"WEIR_REQUIRE_RDMA", value}}, settings).at(0).message,
                HasSubstr("(taken as 1)"));
    EXPECT_TRUE(settings.require_rdma) << value;
    EXPECT_TRUE(requires_rdma(value)) << value;
  }
}

TEST(Variables, ChooseWhenAndHowToBypass) {
  EXPECT_EQ(from({{"WEIR_BYPASS", "Eager\r"}}).bypass, Settings::Bypass::kEager);
  for (const char* text : {"never", "0", "OFF"}) {
    EXPECT_EQ(from({{"WEIR_BYPASS", text}}).bypass, Settings::Bypass::kNever) << text;
  }
  for (const char* text : {"busy", "1", ""}) {
    EXPECT_EQ(from({{"WEIR_BYPASS", text}}).bypass, Settings::Bypass::kBusy) << text;
  }
  const auto transports = [](const char* text) {
    const Settings settings = from({{"WEIR_TRANSPORTS", text}});
    return std::pair(settings.allows_shared_memory, settings.allows_rdma);
  };
  EXPECT_EQ(transports("SHM"), std::pair(true, false));
  EXPECT_EQ(transports("rdma,"), std::pair(false, true));
  for (const char* text : {"both", "shm,rdma", "RDMA, shm", "shm rdma", ""}) {
    EXPECT_EQ(transports(text), std::pair(true, true)) << text;
  }
  EXPECT_EQ(from({{"WEIR_KEY_FILE", "'/My Keys/a'\r"}}).key_file, "/My Keys/a");
}

TEST(Variables, AChoiceOfBypassThatCannotBeReadAllowsNone) {
  for (const Values& values : {Values{{"WEIR_BYPASS", "nevr"}}, Values{{"WEIR_TRANSPORTS", ","}},
                               Values{{"WEIR_BYPASS", "eager"}, {"WEIR_TRANSPORTS", "shm,ib"}}}) {
    Settings settings;
    EXPECT_THAT(read(values, settings).at(0).message, HasSubstr("(no connection gets a bypass)"));
    EXPECT_EQ(settings.bypass, Settings::Bypass::kNever);
  }
}

TEST(Variables, ATrafficClassIsAByteInDecimalOrHex) {
  for (const char* text : {"106", "0106", "0x6a", "0X6A", " 0x6a\r\n", "'106'"}) {
    EXPECT_EQ(from({{"WEIR_TOS", text}}).fabric.traffic_class, 106) << text;
  }
  for (const char* text : {"256", "0x100", "0x", "6a", "0x-1", "AF31", "26.0"}) {
    Settings settings;
    EXPECT_THAT(read({{"WEIR_TOS", text}}, settings).at(0).message, HasSubstr("DSCP times four"));
    EXPECT_EQ(settings.fabric.traffic_class, std::nullopt) << text;
  }
}

TEST(Variables, ATimeNeedsItsUnit) {
  Settings settings;
  EXPECT_THAT(read({{"WEIR_CONNECT_TIMEOUT", "500"}}, settings).at(0).message, HasSubstr("unit"));
  EXPECT_EQ(settings.connect_timeout, Settings{}.connect_timeout);
}

TEST(Variables, RsocketsAreClampedAndYieldToWeirs) {
  const Settings settings =
      from({{"RS_SQ_SIZE", "1"}, {"RS_RQ_SIZE", "99"}, {"WEIR_RQ", "50"}, {"RS_INLINE", "4096"}});
  EXPECT_EQ(settings.sizes.send_queue_size, Options::kMinQueueSize);
  EXPECT_EQ(settings.sizes.receive_queue_size, 50);
  EXPECT_EQ(settings.sizes.inline_bytes, Options::kMaxInlineBytes);
}

TEST(Rules, MatchPorts) {
  EXPECT_TRUE(allows({}, "192.0.2.1:80"));
  for (const char* rule : {"80", ":80", "*:80", "0.0.0.0:80", "[::]:80", "79-80", "80-81", "*"}) {
    EXPECT_TRUE(matches(rule, "192.0.2.1:80")) << rule;
    EXPECT_TRUE(matches(rule, "[2001:db8::1]:80")) << rule;
  }
  for (const char* rule : {"79", "81", "1-79", "81-65535"}) {
    EXPECT_FALSE(matches(rule, "192.0.2.1:80")) << rule;
  }
}

TEST(Rules, MatchSubnetsToTheBit) {
  for (const char* rule : {"192.0.2.130", "192.0.2.128/30", "192.0.2.7/24:80", "0.0.0.0/0"}) {
    EXPECT_TRUE(matches(rule, "192.0.2.130:80")) << rule;
    EXPECT_TRUE(matches(rule, "[::ffff:192.0.2.130]:80")) << rule;
    EXPECT_FALSE(matches(rule, "[2001:db8::1]:80")) << rule;
  }
  for (const char* rule : {"192.0.2.131", "192.0.2.128/31", "192.0.2.0/25", "192.0.2.0/24:81"}) {
    EXPECT_FALSE(matches(rule, "192.0.2.130:80")) << rule;
  }
  for (const char* rule : {"2001:db8::1", "2001:DB8::/32", "[2001:db8::1]", "[2001:db8::/127]:80",
                           "[2001:db8::]/32:80-90"}) {
    EXPECT_TRUE(matches(rule, "[2001:db8::1]:80")) << rule;
    EXPECT_FALSE(matches(rule, "[2001:db9::1]:80")) << rule;
  }
}

TEST(Rules, ComeInAListAndExceptWins) {
  const Settings settings =
      from({{"WEIR_ONLY", "80, 443;\r\n192.0.2.0/24,"}, {"WEIR_EXCEPT", "22 192.0.2.9"}});
  EXPECT_TRUE(allows(settings, "198.51.100.1:443"));
  EXPECT_TRUE(allows(settings, "192.0.2.1:7"));
  EXPECT_FALSE(allows(settings, "198.51.100.1:7"));
  EXPECT_FALSE(allows(settings, "192.0.2.1:22"));
  EXPECT_FALSE(allows(settings, "192.0.2.9:80"));
}

TEST(Rules, AWildcardListenerUsesRdmaIfAnyOfItsAddressesMay) {
  EXPECT_TRUE(matches("192.0.2.0/24", "0.0.0.0:80"));
  EXPECT_TRUE(matches("192.0.2.0/24", "[::]:80"));
  EXPECT_FALSE(matches("2001:db8::/32", "0.0.0.0:80"));
  EXPECT_TRUE(allows(from({{"WEIR_EXCEPT", "192.0.2.0/24"}}), "0.0.0.0:80"));
  EXPECT_FALSE(allows(from({{"WEIR_EXCEPT", "80"}}), "[::]:80"));
}

TEST(Rules, MalformedOnesAreRefused) {
  for (const char* rule :
       {"65536", "90-80", "80-", "192.0.2", "192.0.2.0/33", "192.0.2.0/", "::/129", "[::1", "[]",
        "[::1]:", "[::1]x", "[::1]80", "[::1:]1:80", ":", "example.org:80", "192.0.2.1:"}) {
    EXPECT_THROW(parse_rules(rule), std::invalid_argument) << rule;
  }
}

class Files : public testing::Test {
 protected:
  Files() { fs::create_directories(folder_); }
  ~Files() override { fs::remove_all(folder_); }

  void put(const char* name, const std::string& text) { std::ofstream(folder_ / name) << text; }

  const fs::path folder_ = testing::TempDir() + "settings." + std::to_string(getpid());
  Settings settings_;
};

TEST_F(Files, EachSetsItsOwnField) {
  put("sqsize_default", "100\n");
  put("rqsize_default", "200\n");
  put("inline_default", "32\n");
  put("mem_default", "4099\n");
  put("wmem_default", "5003\n");
  put("iomap_size", "4\n");
  put("polling_time", "7\n");
  EXPECT_TRUE(read_files(folder_, settings_).empty());
  EXPECT_EQ(settings_.sizes.send_queue_size, 100);
  EXPECT_EQ(settings_.sizes.receive_queue_size, 200);
  EXPECT_EQ(settings_.sizes.inline_bytes, 32);
  EXPECT_EQ(settings_.sizes.receive_buffer_bytes, 4099);
  EXPECT_EQ(settings_.sizes.send_buffer_bytes, 5003);
  EXPECT_EQ(settings_.iomap_slots, 4);
  EXPECT_EQ(settings_.spin, 7us);
}

TEST_F(Files, AreReadAsEditorsSaveThem) {
  for (const char* text : {"65536", "65536\r\n", "\n\n  65536\t\n\n", "\uFEFF65536\r\n",
                           "# Tuned.\r64k # Was 32k.\n"}) {
    settings_ = {};
    put("mem_default", text);
    EXPECT_TRUE(read_files(folder_, settings_).empty()) << text;
    EXPECT_EQ(settings_.sizes.receive_buffer_bytes, 65536) << text;
  }
}

TEST_F(Files, AbsentOrEmptyOnesAreNoMistake) {
  put("mem_default", "\n");
  EXPECT_TRUE(read_files(folder_, settings_).empty());
  EXPECT_TRUE(read_files(folder_ / "absent", settings_).empty());
  EXPECT_EQ(settings_.sizes.receive_buffer_bytes, Options::kAutomatic);
}

TEST_F(Files, EachBadOneIsNamed) {
  put("sqsize_default", "many");
  put("rqsize_default",
      "\xff\xfe"
      "1\0"
      "6\0"s);
  put("inline_default", "16");
  fs::create_symlink("/dev/zero", folder_ / "mem_default");
  fs::create_directory(folder_ / "wmem_default");
  const std::vector<Complaint> complaints = read_files(folder_, settings_);
  ASSERT_EQ(complaints.size(), 4);
  EXPECT_THAT(complaints[0].message, HasSubstr("/sqsize_default: 'many'"));
  EXPECT_THAT(complaints[1].message, HasSubstr("/rqsize_default: not plain text"));
  EXPECT_THAT(complaints[2].message, HasSubstr("/mem_default: too long"));
  EXPECT_THAT(complaints[3].message, HasSubstr("/wmem_default: cannot read it: Is a directory"));
  EXPECT_EQ(settings_.sizes.inline_bytes, 16);
}

TEST_F(Files, TheLogIsAppendedTo) {
  write_log(folder_ / "log", "one");
  write_log(folder_ / "log", "two");
  std::string text;
  std::getline(std::ifstream(folder_ / "log"), text, '\0');
  EXPECT_THAT(text, MatchesRegex("weir\\[[0-9]+\\]: one\nweir\\[[0-9]+\\]: two\n"));
}

TEST(ProcessDeathTest, NamesABadSettingOnceAndKeepsErrno) {
  const auto use_twice = [] {
    setenv("WEIR_SQ", "lots", 1);
    setenv("WEIR_LOG", "/absent/log", 1);
    errno = EDOM;
    log("first");
    log("second");
    _exit(errno == EDOM ? 0 : 1);
  };
  EXPECT_EXIT(use_twice(), testing::ExitedWithCode(0),
              "^weir: WEIR_SQ: [^\n]*\nweir: WEIR_LOG: cannot write to /absent/log[^\n]*\n$");
}

TEST(ProcessDeathTest, WritesNothingIntoAConnectionThatHasStandardErrorsNumber) {
  const auto first_byte_after_a_warning = [] {
    const int connection = socket(AF_INET, SOCK_STREAM, 0);
    sockaddr_in self{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* const address = reinterpret_cast<sockaddr*>(&self);
    socklen_t size = sizeof self;
    if (bind(connection, address, size) != 0 || getsockname(connection, address, &size) != 0 ||
        connect(connection, address, size) != 0) {
      _exit(1);
    }
    dup2(connection, STDERR_FILENO);
    warn("not the program's");
    char byte = 'p';
    _exit(send(connection, &byte, 1, 0) == 1 && recv(connection, &byte, 1, 0) == 1 ? byte : 1);
  };
  EXPECT_EXIT(first_byte_after_a_warning(), testing::ExitedWithCode('p'), "");
}

TEST(ProcessDeathTest, SurvivesAStandardErrorThatNobodyReads) {
  const auto warn_nobody = [] {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) _exit(1);
    close(ends[0]);
    dup2(ends[1], STDERR_FILENO);
    signal(SIGPIPE, SIG_DFL);
    warn("unheard");
    _exit(0);
  };
  EXPECT_EXIT(warn_nobody(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weir::settings
