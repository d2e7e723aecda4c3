// The manual names every subcommand, flag and variable, and none that does not exist.
#include <gtest/gtest.h>

#include <string>

#include "core/settings/settings.h"
#include "props/testing/shell.h"

namespace weir {
namespace {

class Reference : public tests::ShellTest {
 protected:
  Reference() {
    add_to_path("tools/cli");
    export_path("DOCS", "docs");
    succeeds(R"sh(
      below() { $1 --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/'"$1"' \1/p'; }
      { echo weir; below weir; below 'weir sim'; } | sort >commands)sh");
  }
};

TEST_F(Reference, HasASectionForEachSubcommand) {
  EXPECT_EQ(succeeds(R"(sed -n 's/^## `\(weir .*\)`$/\1/p' "$DOCS/command.md" | sort)"),
            succeeds("grep -vx -e weir -e 'weir sim' commands"));
}

TEST_F(Reference, EachHelpPageHasAnExample) {
  EXPECT_EQ(succeeds(R"(
    while read -r command; do
      $command --help | grep "^  $command" >/dev/null || echo "$command"
    done <commands)"),
            "");
}

TEST_F(Reference, NamesEachFlag) {
  EXPECT_EQ(succeeds(R"(grep -ohP -- '--[a-z][a-z-]+' "$DOCS"/{command,settings}.md | sort -u)"),
            succeeds(R"(while read -r command; do $command --help; done <commands |
                          grep -oP '^  (-[a-z],)?\K--[a-z-]+' | sort -u)"));
}

TEST_F(Reference, NamesEachVariableBesideItsFlag) {
  std::string rows;
  for (const settings::Variable& variable : settings::variables()) {
    rows += std::string("| `") + variable.name + "` | `" + variable.flag + "`\n";
  }
  EXPECT_EQ(succeeds(R"(grep -o '^| `WEIR_[A-Z_]*` | `[a-z-]*`' "$DOCS/settings.md" | sort)"),
            succeeds("sort <<'END'\n" + rows + "END"));
}

}  // namespace
}  // namespace weir
