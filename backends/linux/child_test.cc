#include "backends/linux/child.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <stdexcept>

namespace weir::os {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Program, GetsItsWordsAsTheyAre) {
  EXPECT_EQ(output_of({"printf", "[%s]", "it's $HOME; `id`", ""}), "[it's $HOME; `id`][]");
}

TEST(Program, MayReadAndPrintMoreThanAPipeHolds) {
  const std::string text(1 << 20, 'x');
  EXPECT_TRUE(Program({"cat"}, Program::Errors::kKept, text).finish().out == text);
}

TEST(Program, SaysHowItFailed) {
  const Command failing{"sh", "-c", "echo out; echo ERR | tr A-Z a-z >&2; exit 3"};
  EXPECT_THAT(Program(failing).wait(), FieldsAre(3, "out\n", "err\n"));
  EXPECT_THAT([&] { Program(failing).finish(); },
              ThrowsMessage<std::runtime_error>(HasSubstr("out\nerr\n")));
  EXPECT_EQ(Program({"sh", "-c", "kill -9 $$"}).wait().status, 128 + SIGKILL);
  EXPECT_THAT([] { output_of({"/nonexistent"}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("cannot run /nonexistent: No such")));
}

TEST(Program, OneThatEndsInSilenceIsNotAwaitedForEver) {
  Program silent({"false"});
  silent.await_output();
  EXPECT_EQ(silent.wait().status, 1);
}

TEST(Child, IsEndedWithItsObject) {
  const pid_t program = Child(Command{"sleep", "1000"}, {}).pid();
  const pid_t copy = Child([] { pause(); }, {}).pid();
  EXPECT_EQ(kill(program, 0), -1);
  EXPECT_EQ(kill(copy, 0), -1);
}

TEST(Child, ACopyFailsIfItsBodyThrows) {
  EXPECT_EQ(Child([] {}, {}).wait(), 0);
  const int status = Child([] { throw std::runtime_error("no"); }, {.err = Streams::kNull}).wait();
  EXPECT_EQ(WEXITSTATUS(status), 1);
}

}  // namespace
}  // namespace weir::os
