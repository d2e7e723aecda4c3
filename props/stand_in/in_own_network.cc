// in_own_network COMMAND [ARGS]: runs a command in the network of own_network.cc.
#include <unistd.h>

#include <cstdio>

int main(int count, char** words) {
  if (count < 2) {
    std::fputs("usage: in_own_network COMMAND [ARGS]\n", stderr);
    return 2;
  }
  execvp(words[1], words + 1);
  std::perror(words[1]);
  return 127;
}
