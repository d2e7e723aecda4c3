// Lists the cases, or runs one and prints its record. props/differential/compare drives it.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "props/differential/record.h"
#include "props/differential/sockets.h"
#include "props/differential/tasks.h"

using weir::differential::Case;

namespace {

bool is_program(const Case& each) { return std::string_view(each.name).starts_with("program."); }

}  // namespace

int main(int count, char** arguments) {
  if (count == 1) {
    for (const Case* each = Case::first; each != nullptr; each = each->next) {
      if (!is_program(*each)) std::puts(each->name);
    }
    return 0;
  }
  const Case* chosen = Case::first;
  while (chosen != nullptr && std::strcmp(chosen->name, arguments[1]) != 0) chosen = chosen->next;
  if (count != 4 || chosen == nullptr ||
      !weir::differential::use_addresses(arguments[2], arguments[3])) {
    std::fprintf(stderr, "usage: %s [CASE IPV4 IPV6]. Alone, it lists the cases.\n", arguments[0]);
    return 2;
  }

  weir::differential::own_arguments = arguments;
  if (is_program(*chosen)) {
    chosen->body();
    return 0;
  }

  // So that the runner can stop a case together with its children.
  setpgid(0, 0);
  // A case starts alike whoever runs it, unless its point is that no call came before.
  if (std::strstr(chosen->name, "first_call.") == nullptr) {
    closefrom(3);
    std::signal(SIGPIPE, SIG_IGN);
  }
  chosen->body();
  weir::differential::note("finished");
}
