#include "tools/bench/compare/workloads.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <optional>

#include "tools/bench/harness/bursts.h"
#include "tools/bench/harness/posix.h"

namespace weir::bench {
namespace {

namespace fs = std::filesystem;
using os::Command;
using os::Program;
using std::to_string;

constexpr const char* kHost = "127.0.0.1";

// Holds a port that no other program has, without listening. A server can still bind it.
class Port {
 public:
  Port() {
    sockaddr_in address = address_of(kHost);
    socklen_t length = sizeof address;
    MUST(bind(socket_, reinterpret_cast<sockaddr*>(&address), length));
    MUST(getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &length));
    number = to_string(ntohs(address.sin_port));
  }
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() { close(socket_); }

  std::string number;

 private:
  int socket_ =
      turn_on(MUST(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)), SOL_SOCKET, SO_REUSEADDR);
};

// Root's nginx serves as another user, who must be able to read it.
class Site {
 public:
  Site() {
    if (mkdtemp(folder.data()) == nullptr) err(1, "%s", folder.c_str());
    fs::permissions(folder, fs::perms{0755});
  }
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site() { fs::remove_all(folder); }

  std::string put(const char* name, const std::string& text) const {
    std::string path = folder + '/' + name;
    std::ofstream(path) << text;
    fs::permissions(path, fs::perms{0644});
    return path;
  }

  std::string folder = fs::temp_directory_path() / "weir-site-XXXXXX";
};

// A server and its client, and the CPU time of those two alone.
class Session {
 public:
  Session(const Launch& launch, const Command& serve)
      : launch_(launch),
        server_(std::in_place, limited(launch.server + serve), Program::Errors::kShown) {}

  Program& server() { return *server_; }

  [[nodiscard]] Command as_client(const Command& command) const {
    return limited(launch_.client + command);
  }

  std::string run_client(const Command& command) {
    const double before = cpu_of_ended_children();
    std::string printed = Program(as_client(command)).finish().out;
    cpu_seconds_ += cpu_of_ended_children() - before;
    return printed;
  }

  // Returns the CPU time.
  double end(bool server_ends_itself = false) {
    const double before = cpu_of_ended_children();
    if (server_ends_itself) server_->finish();
    server_.reset();
    return cpu_seconds_ + cpu_of_ended_children() - before;
  }

 private:
  static Command limited(const Command& command) {
    return Command{"timeout", "--kill-after=5", "60"} + command;
  }

  static double cpu_of_ended_children() {
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
  }

  const Launch& launch_;
  std::optional<Program> server_;
  double cpu_seconds_ = 0;
};

constexpr const char* kNginxConfiguration = R"(daemon off;
worker_processes 1;
pid pid;
events {{}}
http {{
  access_log off;
  keepalive_requests 1000000000;
  client_body_temp_path body;
  proxy_temp_path proxy;
  fastcgi_temp_path fastcgi;
  scgi_temp_path scgi;
  uwsgi_temp_path uwsgi;
  server {{ listen {}:{}; root .; }}
}}
)";

// wrk's own report rounds its figures.
constexpr const char* kWrkScript = R"(function done(summary)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  print(string.format("exactly requests %d bytes %d us %d errors %d",
                      summary.requests, summary.bytes, summary.duration, errors))
end
)";

}  // namespace

Workload posix_workload(const std::string& programs, const Trial& trial) {
  return [program = programs + "/posix", trial](const Launch& launch, double operations) {
    Trial sized = trial;
    sized.count = static_cast<std::uint32_t>(std::ceil(operations / trial.burst));
    const Port port;
    const Command arguments{kHost, port.number, sized.text()};
    Session session(launch, Command{program, "follow"} + arguments);
    session.server().await_output();
    const Figures figures = parse_figures(session.run_client(Command{program, "lead"} + arguments));
    const bool is_round_trip = trial.kind == Trial::Kind::kRoundTrip;
    const double timed = static_cast<double>(sized.count) * trial.burst;
    const double figure = figures.at(trial.name);
    return Outcome{timed, is_round_trip ? timed * figure / 1e9 : timed / figure,
                   session.end(true) / static_cast<double>(messages_in(sized)),
                   figures.at(trial.name + "_bytes")};
  };
}

Workload redis_workload(int clients, int idle_clients) {
  return [=](const Launch& launch, double operations) {
    const Port port;
    Session session(launch, {"redis-server", "--bind", kHost, "--port", port.number, "--save", "",
                             "--tcp-backlog", "2048", "--loglevel", "warning"});
    const Command where{"-h", kHost, "-p", port.number};
    const Command ask = Command{"timeout", "10", "redis-cli"} + where;
    await_answer(ask + Command{"set", "key:__rand_int__", "xxx"}, "OK");  // What GET asks for.

    const Command benchmark = Command{"redis-benchmark"} + where;
    std::optional<Program> idle;
    if (idle_clients > 0) {
      idle.emplace(session.as_client(benchmark + Command{"-I", "-c", to_string(idle_clients)}));
      await_answer(ask + Command{"info", "clients"},
                   fmt::format("connected_clients:{}", idle_clients + 1));
    }
    const Command get{"--csv", "-t", "get", "-c", to_string(clients), "-n"};
    const double requests = std::max(std::ceil(operations), 10.0 * clients);
    const std::string printed =
        session.run_client(benchmark + get + Command{fmt::format("{:.0f}", requests)});

    const std::string totals = os::output_of(ask + Command{"info", "stats"});
    if (number_after("keyspace_hits:", totals) < requests) {
      throw std::runtime_error("Redis did not get every request; report a bug");
    }
    idle.reset();
    // The second line is "GET","REQUESTS A SECOND", and more.
    return Outcome{requests, requests / number_after(R"("GET",")", printed),
                   session.end() / requests, redis_bytes(totals)};
  };
}

Workload nginx_workload(bool keeps_alive) {
  return [keeps_alive](const Launch& launch, double /*operations*/) {
    constexpr std::size_t kFileBytes = 1024;
    const Port port;
    const Site site;
    site.put("file", std::string(kFileBytes, 'x'));
    Session session(launch,
                    {"nginx", "-p", site.folder, "-e", "stderr", "-c",
                     site.put("conf", fmt::format(kNginxConfiguration, kHost, port.number))});
    const std::string url = fmt::format("http://{}:{}/file", kHost, port.number);
    await_answer({"curl", "--silent", "--noproxy", "*", "--max-time", "10", url}, "xxx");

    Command wrk{"wrk", "-t1", "-c16", "-d1s", "-s", site.put("done.lua", kWrkScript), url};
    std::string request =
        fmt::format("GET /file HTTP/1.1\r\nHost: {}:{}\r\n\r\n", kHost, port.number);
    if (!keeps_alive) {
      wrk = wrk + Command{"-H", "Connection: close"};
      request += wrk.back() + "\r\n";
    }
    const std::string printed = session.run_client(wrk);
    const Figures exact = parse_figures(printed.substr(printed.rfind("requests")));
    const double requests = exact.at("requests");
    if (exact.at("errors") != 0 || requests == 0 || exact.at("bytes") < requests * kFileBytes) {
      throw std::runtime_error("wrk did not get the file each time:\n" + printed);
    }
    return Outcome{requests, exact.at("us") / 1e6, session.end() / requests,
                   exact.at("bytes") + requests * static_cast<double>(request.size())};
  };
}

}  // namespace weir::bench
