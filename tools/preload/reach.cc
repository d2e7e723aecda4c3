#include "tools/preload/reach.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <string_view>

#include "core/settings/log.h"

// The linker's name for the header of the file that holds this code.
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) kOwnHeader __asm__("__ehdr_start");

namespace weir::preload {
namespace {

struct Obstacle {
  const char* cause;
  const char* cure;
};

constexpr Obstacle kGo{"is a Go program, whose system calls bypass libc and so Weir",
                       "reach it through a proxy that runs under Weir"};
constexpr Obstacle kStatic{"is statically linked, so Weir cannot be loaded into it",
                           "use a dynamically linked build"};
constexpr Obstacle kForeign{"is built for another processor or word size than Weir",
                            "use a build for this machine"};
constexpr Obstacle kMusl{"is built for musl, and Weir for glibc", "use a build for glibc"};
constexpr Obstacle kSetId{"changes its user or group, so the loader leaves Weir out",
                          "start weir as that user and group"};
constexpr Obstacle kCapabilities{"has file capabilities, so the loader leaves Weir out",
                                 "give a plain copy of it ambient capabilities"};
constexpr Obstacle kUnreadable{"cannot be read, to see whether Weir can be loaded into it",
                               "let this user read it"};

constexpr int kMaxInterpreters = 5;  // Linux follows no longer a chain of scripts.

template <typename... Values>
Path format_path(fmt::format_string<Values...> format, Values&&... values) {
  Path path{};
  const auto written =
      fmt::format_to_n(path.data(), path.size() - 1, format, std::forward<Values>(values)...);
  return written.size < path.size() ? path : Path{};
}

class ProgramFile {
 public:
  explicit ProgramFile(const char* path) : fd_(open(path, O_RDONLY | O_CLOEXEC)) {}
  ProgramFile(const ProgramFile&) = delete;
  ProgramFile& operator=(const ProgramFile&) = delete;
  ~ProgramFile() {
    if (is_open()) close(fd_);
  }

  [[nodiscard]] bool is_open() const { return fd_ >= 0; }

  // One of an array that starts at `offset`. What lies past the file's end is zero.
  template <typename Value>
  [[nodiscard]] Value read(std::uint64_t offset, std::uint64_t index = 0) const {
    Value value{};
    const auto start = static_cast<off_t>(offset + index * sizeof value);
    return pread(fd_, &value, sizeof value, start) > 0 ? value : Value{};
  }

 private:
  int fd_;
};

// As much as Linux reads of a script's first line.
struct Text {
  std::array<char, 256> bytes;

  [[nodiscard]] std::string_view view() const {
    return {bytes.data(), strnlen(bytes.data(), bytes.size())};
  }
};

// Empty unless it is a script.
Path interpreter_of(const ProgramFile& file) {
  const auto start = file.read<Text>(0);
  std::string_view line = start.view();
  if (!line.starts_with("#!")) return {};
  line.remove_prefix(std::min(line.find_first_not_of(" \t", 2), line.size()));
  return format_path("{}", line.substr(0, line.find_first_of(" \t\n")));
}

bool is_go(const ProgramFile& file, const ElfW(Ehdr) & header) {
  const auto section = [&](unsigned i) { return file.read<ElfW(Shdr)>(header.e_shoff, i); };
  const std::uint64_t names = section(header.e_shstrndx).sh_offset;
  for (unsigned i = 0; i < header.e_shnum; ++i) {
    const auto name = file.read<Text>(names + section(i).sh_name);
    if (name.view() == ".go.buildinfo" || name.view() == ".gopclntab") return true;
  }
  return false;
}

std::optional<ElfW(Phdr)> find_segment(const ProgramFile& file, const ElfW(Ehdr) & header,
                                       std::uint32_t type) {
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    const auto segment = file.read<ElfW(Phdr)>(header.e_phoff, i);
    if (segment.p_type == type) return segment;
  }
  return std::nullopt;
}

// The loader can be run as a program. Like a static one it names no loader, but it has a soname.
bool is_loader(const ProgramFile& file, const ElfW(Ehdr) & header) {
  const auto dynamic = find_segment(file, header, PT_DYNAMIC);
  for (unsigned i = 0; dynamic; ++i) {
    const auto tag = file.read<ElfW(Dyn)>(dynamic->p_offset, i).d_tag;
    if (tag == DT_SONAME || tag == DT_NULL) return tag == DT_SONAME;
  }
  return false;
}

const Obstacle* obstacle_in_code(const ProgramFile& file, const ElfW(Ehdr) & header) {
  if (header.e_ident[EI_CLASS] != kOwnHeader.e_ident[EI_CLASS] ||
      header.e_machine != kOwnHeader.e_machine) {
    return &kForeign;
  }
  if (is_go(file, header)) return &kGo;
  const auto loader = find_segment(file, header, PT_INTERP);
  if (!loader) return is_loader(file, header) ? nullptr : &kStatic;
  const auto name = file.read<Text>(loader->p_offset);
  return name.view().find("ld-musl") != std::string_view::npos ? &kMusl : nullptr;
}

// The loader ignores LD_PRELOAD in a program that has more rights than its real user.
const Obstacle* obstacle_in_rights(const char* path) {
  struct stat file {};
  struct statvfs mount {};
  if (stat(path, &file) != 0 || statvfs(path, &mount) != 0) return nullptr;
  const bool grants = (mount.f_flag & ST_NOSUID) == 0;
  const auto has_bits = [&](mode_t bits) {
    return grants && (file.st_mode & bits) == bits && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
  };
  if ((has_bits(S_ISUID) ? file.st_uid : geteuid()) != getuid() ||
      (has_bits(S_ISGID | S_IXGRP) ? file.st_gid : getegid()) != getgid()) {
    return &kSetId;
  }
  const bool gains_capabilities =
      grants && getuid() != 0 && getxattr(path, "security.capability", nullptr, 0) > 0;
  return gains_capabilities ? &kCapabilities : nullptr;
}

// Leaves in `path` the file that would run: for a script, its interpreter.
const Obstacle* find_obstacle(Path& path) {
  for (int depth = 0; depth <= kMaxInterpreters && is_program(path.data()); ++depth) {
    const ProgramFile file(path.data());
    if (!file.is_open()) return errno == EACCES ? &kUnreadable : nullptr;
    if (const auto header = file.read<ElfW(Ehdr)>(0);
        std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0) {
      const Obstacle* const obstacle = obstacle_in_code(file, header);
      return obstacle != nullptr ? obstacle : obstacle_in_rights(path.data());
    }
    path = interpreter_of(file);
  }
  return nullptr;
}

bool explain_obstacle(const char* path, bool is_rdma_required) {
  Path runs = format_path("{}", path);
  const Obstacle* const obstacle = find_obstacle(runs);
  if (obstacle == nullptr) return false;
  const std::string subject = std::strcmp(path, runs.data()) == 0
                                  ? std::string(path)
                                  : fmt::format("{} runs in {}, which", path, runs.data());
  settings::warn(settings::as_one_line(
      is_rdma_required
          ? fmt::format("RDMA is required, but {} {}; {}, or let it use TCP: run it with "
                        "WEIR_REQUIRE_RDMA=0 and without --require-rdma",
                        subject, obstacle->cause, obstacle->cure)
          : fmt::format("{} {} (it uses TCP); {}", subject, obstacle->cause, obstacle->cure)));
  return true;
}

}  // namespace

Path path_at(int folder, const char* path) {
  if (path == nullptr) return {};
  if (folder == AT_FDCWD || *path == '/') return format_path("{}", path);
  return format_path("/proc/self/fd/{}{}{}", folder, *path != '\0' ? "/" : "", path);
}

Path find_program(const char* name) {
  if (name == nullptr || std::strchr(name, '/') != nullptr) return path_at(AT_FDCWD, name);
  const char* const variable = std::getenv("PATH");
  const std::string_view folders = variable != nullptr ? variable : "/bin:/usr/bin";
  for (std::size_t start = 0, end = 0; start <= folders.size(); start = end + 1) {
    end = std::min(folders.find(':', start), folders.size());
    const Path path =
        format_path("{}/{}", end == start ? "." : folders.substr(start, end - start), name);
    if (is_program(path.data())) return path;
  }
  return {};
}

bool is_program(const char* path) {
  struct stat status {};
  return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
         faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0;
}

bool has_known_format(const char* path) {
  const ProgramFile file(path);
  const auto start = file.read<Text>(0);
  return !file.is_open() || start.view().starts_with(ELFMAG) || start.view().starts_with("#!");
}

bool is_in_reach(const char* path) {
  Path runs = format_path("{}", path);
  return find_obstacle(runs) == nullptr;
}

void warn_if_out_of_reach(const char* path) { explain_obstacle(path, false); }

bool refuse_if_out_of_reach(const char* path) { return explain_obstacle(path, true); }

}  // namespace weir::preload
