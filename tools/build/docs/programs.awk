# Makes one C++ file of the C and C++ blocks in Markdown files. Errors name the page and its line.
# A block that does not begin by defining something is the body of a function, and may use the
# names in surroundings.inc.

/^```c(pp)?$/ {
  inside = 1
  start = sprintf("#line %d \"%s\"\n", FNR + 1, FILENAME)
  block = opening = ""
  next
}

inside && /^```$/ {
  inside = 0
  if (opening !~ /^(TEST|namespace|struct|class|template|[a-z][a-z_:<>]* [a-z_]+\(.*\{$)/) {
    block = "void fragment() {\n" start block "}\n"
  } else {
    block = start block
  }
  blocks = blocks "namespace block_" ++count " {\n" block "}\n"
}

inside {
  if (/^#include </) {
    includes = includes $0 "\n"
    $0 = ""
  }
  if (opening == "" && !/^\/[\/*]/) opening = $0
  block = block $0 "\n"
}

END {
  printf "%s#include \"tools/build/docs/surroundings.inc\"\n%s", includes, blocks
  exit count == 0
}
