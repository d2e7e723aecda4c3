#include "tools/cli/doctor.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/settings/units.h"

namespace weir::cli {
namespace {

using Verdict = Finding::Verdict;
using Findings = std::vector<Finding>;

constexpr std::array kVerdicts{"ok", "warning", "problem"};

// Under this, a server with a hundred busy connections runs out.
constexpr std::uint64_t kAmpleLockedMemory = std::uint64_t{64} << 20;

constexpr const char* kPassDevices = "in a container, pass --device /dev/infiniband";
constexpr const char* kGiveAccess =
    "let this user read and write the files in /dev/infiniband; rdma-core's udev rules do that";

const char* name_of(Verdict verdict) { return kVerdicts.at(static_cast<std::size_t>(verdict)); }

bool is_denial(int error) { return error == EACCES || error == EPERM; }

// Weir's messages are a cause, a semicolon and a cure.
Finding from_message(Verdict verdict, const char* check, const std::string& prefix,
                     const std::string& message) {
  const std::size_t cut = message.rfind("; ");
  if (cut == std::string::npos) return {verdict, check, prefix + message, "see the kernel's log"};
  return {verdict, check, prefix + message.substr(0, cut), message.substr(cut + 2)};
}

std::string host_of(const Address& address) {
  const std::string text = address.to_string();
  return address.is_ipv6() ? text.substr(1, text.rfind(']') - 1) : text.substr(0, text.rfind(':'));
}

Finding judge_device(const Survey::Device& device, Verdict if_bad) {
  if (!device.has_file) {
    return {if_bad, "device", device.name + " has no file in /dev/infiniband",
            fmt::format("run 'modprobe ib_uverbs'; {}", kPassDevices)};
  }
  if (is_denial(device.open_error)) {
    return {if_bad, "permissions", "this user may not open " + device.name, kGiveAccess};
  }
  if (device.open_error == ENODEV) {
    return {if_bad, "device", "libibverbs has no provider for " + device.name,
            "install ibverbs-providers, or the vendor's own"};
  }
  if (device.open_error != 0) {
    return {if_bad, "device",
            fmt::format("cannot open {}: {}", device.name, std::strerror(device.open_error)),
            "see the kernel's log, and check that 'ulimit -l' is not 0"};
  }
  return {Verdict::kOk, "device", device.name};
}

void judge_port(const std::string& device, const Survey::Port& port, Verdict if_bad,
                Findings& findings) {
  const std::string name = fmt::format("{}/{}", device, port.number);
  if (!port.is_active) {
    findings.push_back({if_bad, "port", fmt::format("{} ({}) is not active", name, port.fabric),
                        port.awaits_subnet_manager
                            ? "start a subnet manager, such as opensm, on one host of the fabric"
                            : "check its cable, and run 'ip link set INTERFACE up' for the "
                              "interface that 'rdma link' shows"});
    return;
  }
  findings.push_back(
      {Verdict::kOk, "port", fmt::format("{} is active: {}, MTU {}", name, port.fabric, port.mtu)});

  if (port.addresses.empty()) {
    findings.push_back(
        {if_bad, "address", name + " has no IP address",
         fmt::format("run {}'ip address add ADDRESS/BITS dev INTERFACE'",
                     port.fabric == "InfiniBand" ? "'modprobe ib_ipoib', then " : "")});
    return;
  }
  std::string hosts;
  for (const Address& address : port.addresses) {
    hosts += (hosts.empty() ? "" : ", ") + host_of(address);
  }
  findings.push_back({Verdict::kOk, "address", fmt::format("{} has {}", name, hosts)});

  if (!port.transfer) return;
  const std::string host = host_of(port.addresses.front());
  if (*port.transfer) {
    findings.push_back({Verdict::kOk, "transfer",
                        fmt::format("{} went over RDMA from {} to itself, and arrived intact",
                                    units::format_size(Survey::kTransferBytes), host)});
  } else {
    findings.push_back(from_message(Verdict::kProblem, "transfer", "on " + host + ", ",
                                    port.transfer->error().message()));
  }
}

std::string describe_class(const std::string& device, const Survey::Port& port,
                           std::optional<unsigned> setting) {
  const std::string name = fmt::format("{}/{}", device, port.number);
  if (const std::optional<unsigned> used = setting ? setting : port.default_class) {
    return fmt::format("{} uses {:#04x} (DSCP {}), from {}", name, *used, *used >> 2,
                       setting ? "WEIR_TOS" : "default_roce_tos");
  }
  return fmt::format("{} uses default_roce_tos, which is unknown until root runs 'mkdir {}/{}'",
                     name, Survey::kManagerFolder, device);
}

Finding judge_manager(int error) {
  if (error == 0) return {Verdict::kOk, "permissions", "this user may use the connection manager"};
  if (is_denial(error)) {
    return {Verdict::kProblem, "permissions", "this user may not open /dev/infiniband/rdma_cm",
            kGiveAccess};
  }
  return {Verdict::kProblem, "device", "/dev/infiniband/rdma_cm is missing",
          fmt::format("run 'modprobe rdma_ucm'; {}", kPassDevices)};
}

// RDMA does not need it, so a failure is only a warning.
Finding judge_loopback(const Status& transfer) {
  if (!transfer) return from_message(Verdict::kWarning, "loopback", "", transfer.error().message());
  return {Verdict::kOk, "loopback",
          fmt::format("{} went through shared memory at 127.0.0.1, and arrived intact",
                      units::format_size(Survey::kTransferBytes))};
}

Finding judge_local_bypass(const Survey& survey) {
  if (!survey.allows_shared_memory_bypass) {
    return {Verdict::kWarning, "bypass", "the settings allow none through shared memory",
            "unset WEIR_BYPASS and WEIR_TRANSPORTS, unless that is meant"};
  }
  if (!survey.local_bypass) {
    return from_message(Verdict::kWarning, "bypass",
                        "none opens on this host: ", survey.local_bypass.error().message());
  }
  return {Verdict::kOk, "bypass", "one opened through shared memory, beside a TCP connection"};
}

// Direct mode needs no key, so the lack of one is only a warning.
Finding judge_key(const Survey& survey) {
  if (!survey.allows_rdma_bypass) {
    return {Verdict::kWarning, "key", "not used, as the settings allow no bypass by RDMA",
            "unset WEIR_BYPASS and WEIR_TRANSPORTS, unless that is meant"};
  }
  if (survey.key) return {Verdict::kOk, "key", survey.key_file + "; other hosts need the same one"};
  Finding finding =
      from_message(Verdict::kWarning, "key", survey.key_file.empty() ? "" : survey.key_file + ": ",
                   survey.key.error().message());
  finding.text += ", so connections to other hosts stay on TCP";
  return finding;
}

Finding judge_locked_memory(std::optional<std::uint64_t> limit) {
  if (!limit) return {Verdict::kOk, "locked memory", "no limit"};
  const std::string text = "limited to " + units::format_size(*limit) + " a process";
  if (*limit >= kAmpleLockedMemory) return {Verdict::kOk, "locked memory", text};
  return {Verdict::kWarning, "locked memory", text + "; connections past that use TCP or fail",
          "raise it with 'ulimit -l unlimited', memlock in /etc/security/limits.conf, "
          "LimitMEMLOCK=infinity in a systemd unit, or --ulimit memlock=-1 for a container"};
}

bool has_working_port(const Survey::Device& device) {
  return std::ranges::any_of(
      device.ports, [](const Survey::Port& port) { return port.transfer && *port.transfer; });
}

}  // namespace

bool Diagnosis::is_ready() const {
  return std::ranges::count(findings, Verdict::kProblem, &Finding::verdict) == 0;
}

Diagnosis diagnose(const Survey& survey) {
  Findings findings;
  if (survey.devices.empty()) {
    findings.push_back({Verdict::kProblem, "device",
                        "no RDMA device found, so Weir speeds up only connections within this host",
                        "load the adapter's driver; or, to try RDMA without one, run 'modprobe "
                        "rdma_rxe' and 'rdma link add rxe0 type rxe netdev INTERFACE'"});
  } else {
    findings.push_back(judge_manager(survey.manager_error));
  }

  // Many hosts have a spare port, which is no fault if another one works.
  const Verdict if_bad =
      std::ranges::any_of(survey.devices, has_working_port) ? Verdict::kWarning : Verdict::kProblem;
  for (const Survey::Device& device : survey.devices) {
    findings.push_back(judge_device(device, if_bad));
    for (const Survey::Port& port : device.ports) {
      // Without the connection manager, no address can be matched with its port.
      if (survey.manager_error == 0 || !port.is_active) {
        judge_port(device.name, port, if_bad, findings);
      }
      if (port.is_active && port.fabric == "RoCE") {
        findings.push_back({Verdict::kOk, "traffic class",
                            describe_class(device.name, port, survey.traffic_class)});
      }
    }
  }

  findings.push_back(judge_loopback(survey.loopback_transfer));
  findings.push_back(judge_local_bypass(survey));
  findings.push_back(judge_key(survey));
  findings.push_back(judge_locked_memory(survey.locked_memory_limit));
  findings.push_back(survey.preload_library
                         ? Finding{Verdict::kOk, "preload", *survey.preload_library}
                         : Finding{Verdict::kWarning, "preload",
                                   "libweir-preload.so is not in ../lib from this command",
                                   "install both with tools/install, or 'weir run' cannot work"});
  for (const std::string& message : survey.bad_settings) {
    findings.push_back(from_message(Verdict::kWarning, "setting", "", message));
  }
  return {findings};
}

std::string as_text(const Diagnosis& diagnosis) {
  std::string text;
  for (const Finding& finding : diagnosis.findings) {
    text += fmt::format("{:9}{:15}{}\n", name_of(finding.verdict), finding.check, finding.text);
    if (!finding.fix.empty()) text += fmt::format("{:24}To fix: {}\n", "", finding.fix);
  }
  return text + (diagnosis.is_ready() ? "\nRDMA works on this host.\n"
                                      : "\nRDMA is not ready on this host.\n");
}

std::string as_json(const Diagnosis& diagnosis) {
  using Json = nlohmann::ordered_json;
  Json findings = Json::array();
  for (const Finding& finding : diagnosis.findings) {
    findings.push_back({{"check", finding.check},
                        {"verdict", name_of(finding.verdict)},
                        {"text", finding.text},
                        {"fix", finding.fix.empty() ? Json() : Json(finding.fix)}});
  }
  return Json{{"version", 1}, {"ready", diagnosis.is_ready()}, {"findings", findings}}.dump(
             2, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

}  // namespace weir::cli
