#pragma once

#include <stdexcept>
#include <string>
#include <variant>

#include "props/fuzz/fuzz.h"
#include "tools/cli/bench.h"
#include "tools/cli/doctor.h"
#include "tools/cli/endpoint.h"
#include "tools/cli/run.h"
#include "tools/cli/simulated_pair.h"
#include "tools/cli/stat.h"

namespace weir::cli {

// The answer to --help or --version.
struct PrintCommand {
  std::string text;
};

struct DemoCommand {};

struct CopyCommand {
  std::string in;
  std::string out;
  PairSettings settings;
};

struct CatCommand {
  Endpoint endpoint;
};

struct BenchCommand {
  bool simulated = false;
  BenchPlan plan;
  PairSettings settings;  // On verbs, only its sizes count.
  std::optional<Address> address;
  bool listen = false;
};

struct FuzzCommand {
  props::FuzzOptions options;
};

struct ReplayCommand {
  std::string file;
};

struct CommandLine {
  std::variant<DemoCommand, PrintCommand, CopyCommand, CatCommand, BenchCommand, RunCommand,
               StatCommand, DoctorCommand, FuzzCommand, ReplayCommand>
      command;
  bool json = false;
};

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws a UsageError of one line that names the mistake and its cure.
CommandLine parse_command_line(int argc, const char* const* argv);

}  // namespace weir::cli
