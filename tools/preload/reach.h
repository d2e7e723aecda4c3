// Whether the preload would carry a program's sockets, told from its file. The child of vfork()
// comes here, so nothing allocates unless it writes a message.
#pragma once

#include <array>
#include <climits>

namespace weir::preload {

// Empty if there is no such file, or its name is too long.
using Path = std::array<char, PATH_MAX>;

Path path_at(int folder, const char* path);  // What execveat() would run.
Path find_program(const char* name);         // What execvp() would run.

bool is_program(const char* path);

// Whether it is ELF or a script, as far as can be read.
bool has_known_format(const char* path);

// Whether the loader would load the preload into it.
bool is_in_reach(const char* path);

// If the program would use TCP whatever the settings, these say why on standard error, and what to
// do. A file that is no program is left for exec to refuse.
void warn_if_out_of_reach(const char* path);
[[nodiscard]] bool refuse_if_out_of_reach(const char* path);

}  // namespace weir::preload
