// Lists the cases, or runs one and prints its record. props/differential/compare drives it.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>

#include "props/differential/record.h"
#include "props/differential/sockets.h"

using weir::differential::Case;

int main(int count, char** arguments) {
  if (count == 1) {
    for (const Case* each = Case::first; each != nullptr; each = each->next) std::puts(each->name);
    return 0;
  }
  const Case* chosen = Case::first;
  while (chosen != nullptr && std::strcmp(chosen->name, arguments[1]) != 0) chosen = chosen->next;
  if (count != 4 || chosen == nullptr ||
      !weir::differential::use_addresses(arguments[2], arguments[3])) {
    std::fprintf(stderr, "usage: %s [CASE IPV4 IPV6]. Alone, it lists the cases.\n", arguments[0]);
    return 2;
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
