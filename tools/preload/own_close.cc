// For whatever has the POSIX layer and not the preload's calls. The backends close the descriptors
// that they placed by this name, and the table must hear of that. The program never sees it.
#include "core/posix/calls.h"

[[gnu::visibility("hidden")]] int weir_own_close(int fd) __asm__("close");
int weir_own_close(int fd) { return weir::posix::close(fd); }
