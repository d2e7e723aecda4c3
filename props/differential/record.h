// A case is plain POSIX code that writes down what it observes. It holds no expected value: its
// record is right if it equals the one that the same code makes on the kernel's TCP.
#pragma once

#include <sys/socket.h>

#include <cstddef>

// Defines the case named TOPIC.NAME. It has a process to itself, and need release nothing.
#define CASE(topic, name)                                                                   \
  void topic##_##name();                                                                    \
  const ::weir::differential::Case topic##_##name##_case(#topic "." #name, topic##_##name); \
  void topic##_##name()

// Defines what a case can execute with become(). It is not listed, and its record has no last line.
#define PROGRAM(name) CASE(program, name)

// Records a call's text and its result, or errno's name if the result is -1.
#define SEE(...) ::weir::differential::see(#__VA_ARGS__, static_cast<long>(__VA_ARGS__))

// Records only whether the call worked, for a result that may vary, such as a descriptor.
#define SEE_OK(...) ::weir::differential::see_ok(#__VA_ARGS__, static_cast<long>(__VA_ARGS__))

// For set-up. Records nothing unless the call fails, which ends the case unfinished.
#define MUST(...) ::weir::differential::must(#__VA_ARGS__, (__VA_ARGS__))

namespace weir::differential {

struct Case {
  Case(const char* name, void (*body)());

  static inline const Case* first = nullptr;
  const char* name;
  void (*body)();
  mutable const Case* next = nullptr;
};

// Adds one line to the record, which is standard output.
[[gnu::format(printf, 1, 2)]] void note(const char* format, ...);

long see(const char* what, long result);
long see_ok(const char* what, long result);
[[noreturn]] void give_up(const char* what);

template <typename Result>
Result must(const char* what, Result result) {
  if (result == -1) give_up(what);
  return result;
}

// Records a mask of poll or epoll events, which share their bits, by name.
void see_events(const char* what, unsigned events);

// Records what a poll for every event reports at this moment.
void see_readiness(int fd);

// Receives at most `size` bytes, which is at most 256, and records them or the error.
void see_recv(int fd, std::size_t size = 256, int flags = 0);

// Reads to the end of the stream. Records the bytes, which must be few, and how the stream ended.
void see_rest(int fd);

// Records an option whose value is an int, and the length that came back.
#define SEE_OPTION(fd, level, option) ::weir::differential::see_option(#option, fd, level, option)
void see_option(const char* what, int fd, int level, int option);

// Records SO_ERROR, and so clears it.
void see_pending_error(int fd);

// Waits for a child and records how it ended.
void see_exit(int child);

// Ends the case, which this machine or user cannot run. Nothing may have been recorded.
[[noreturn]] void skip(const char* reason);

}  // namespace weir::differential
