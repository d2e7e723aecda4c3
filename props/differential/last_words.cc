// A shared library that sends from its destructor, which runs after the preload's own.
#include <unistd.h>

extern "C" {
int last_words_go_to = -1;
}

namespace {

[[gnu::destructor]] void say_last_words() {
  if (write(last_words_go_to, "last words", 10) != 10) _exit(1);
}

}  // namespace
