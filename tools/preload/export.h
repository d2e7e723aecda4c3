#pragma once

// Defines one of libc's functions under a C++ name of its own, since libc's headers declare many of
// them with attributes, as inline wrappers, or as other names for one another.
#define WEIR_EXPORT(result, name, parameters)   \
  result weir_##name parameters __asm__(#name); \
  result weir_##name parameters
