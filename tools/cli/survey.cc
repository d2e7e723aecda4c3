#include "tools/cli/survey.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "backends/linux/locked_memory.h"
#include "backends/linux/runtime.h"
#include "backends/linux/status/tcp_pair.h"
#include "backends/shm/local_finder.h"
#include "backends/verbs/handles.h"
#include "core/bypass/errors.h"
#include "core/settings/key.h"
#include "core/settings/settings.h"
#include "props/pattern/pattern.h"
#include "tools/cli/run.h"
#include "weir/verbs.h"

namespace weir::cli {
namespace {

namespace fs = std::filesystem;
using verbs::Handle;

constexpr Duration kPatience = std::chrono::seconds(10);

constexpr Error kCorrupted{std::errc::io_error,
                           "the bytes that arrived are not those that were sent; check the "
                           "adapter's firmware and the kernel's log"};

constexpr Error kNoLoopback{
    std::errc::network_unreachable,
    "TCP does not work at 127.0.0.1; run 'ip link set lo up', and check the firewall"};
constexpr Error kNotListed{std::errc::operation_not_supported,
                           "the kernel does not list TCP sockets; run 'modprobe tcp_diag'"};

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries(fs::directory_iterator(folder, absent), {});
  std::ranges::sort(entries);
  return entries;
}

int access_error(const fs::path& file) {
  return access(file.c_str(), R_OK | W_OK) == 0 ? 0 : errno;
}

int device_file_error(const std::string& device) {
  for (const fs::path& node : entries_of("/sys/class/infiniband_verbs")) {
    std::string owner;
    std::ifstream(node / "ibdev") >> owner;
    if (owner == device) return access_error("/dev/infiniband" / node.filename());
  }
  return ENOENT;
}

std::optional<unsigned> default_class_of(const std::string& device, unsigned port) {
  std::ifstream file(
      fmt::format("{}/{}/ports/{}/default_roce_tos", Survey::kManagerFolder, device, port));
  unsigned value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

void survey_ports(ibv_device& adapter, Survey::Device& device) {
  const Handle<ibv_context> context(ibv_open_device(&adapter));
  ibv_device_attr attributes{};
  device.open_error = context ? ibv_query_device(context.get(), &attributes) : errno;
  for (unsigned number = 1; number <= attributes.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    ibv_query_port(context.get(), static_cast<std::uint8_t>(number), &port);
    const char* const over_ethernet =
        adapter.transport_type == IBV_TRANSPORT_IWARP ? "iWARP" : "RoCE";
    device.ports.push_back(
        {.number = number,
         .is_active = port.state == IBV_PORT_ACTIVE,
         .awaits_subnet_manager = port.state == IBV_PORT_INIT,
         .fabric = port.link_layer == IBV_LINK_LAYER_ETHERNET ? over_ethernet : "InfiniBand",
         .mtu = 128U << port.active_mtu,
         .default_class = default_class_of(device.name, number)});
  }
}

std::vector<Survey::Device> survey_devices() {
  int count = 0;
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> adapters(
      ibv_get_device_list(&count), ibv_free_device_list);
  std::vector<Survey::Device> devices;
  for (const fs::path& folder : entries_of("/sys/class/infiniband")) {
    Survey::Device device{.name = folder.filename()};
    const int file_error = device_file_error(device.name);
    device.has_file = file_error != ENOENT;
    device.open_error = file_error != 0 ? file_error : ENODEV;
    for (ibv_device* adapter : std::span(adapters.get(), adapters ? count : 0)) {
      if (file_error == 0 && device.name == adapter->name) survey_ports(*adapter, device);
    }
    devices.push_back(std::move(device));
  }
  return devices;
}

// IPv4 first, and link-local IPv6 not at all: programs are not given those.
std::vector<Address> interface_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  std::vector<Address> addresses;
  for (const ifaddrs* next = first; next != nullptr; next = next->ifa_next) {
    const sockaddr* const raw = next->ifa_addr;
    if (raw == nullptr || (next->ifa_flags & IFF_LOOPBACK) != 0) continue;
    const bool is_ipv6 = raw->sa_family == AF_INET6;
    if (is_ipv6 && IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(raw)->sin6_addr)) {
      continue;
    }
    const Result<Address> address =
        Address::from_sockaddr(raw, is_ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
    if (address) addresses.push_back(*address);
  }
  freeifaddrs(first);
  std::ranges::stable_sort(addresses, {}, &Address::is_ipv6);
  return addresses;
}

// On every kind of fabric, binding to an address tells which port has it.
void assign_addresses(std::vector<Survey::Device>& devices) {
  const Handle<rdma_event_channel> channel(rdma_create_event_channel());
  if (!channel) return;
  for (const Address& address : interface_addresses()) {
    rdma_cm_id* made = nullptr;
    if (rdma_create_id(channel.get(), &made, nullptr, RDMA_PS_TCP) != 0) continue;
    const Handle<rdma_cm_id> id(made);
    if (rdma_bind_addr(made, const_cast<sockaddr*>(address.as_sockaddr())) != 0) continue;
    for (Survey::Device& device : devices) {
      if (id->verbs == nullptr || device.name != id->verbs->device->name) continue;
      for (Survey::Port& port : device.ports) {
        if (port.number == id->port_num) port.addresses.push_back(address);
      }
    }
  }
}

Status try_transfer(Stack& stack, const Address& address, const settings::Settings& chosen) {
  Result<Listener> listener = stack.listen(address, chosen.sizes, chosen.fabric);
  if (!listener) return listener.error();
  Result<Socket> client =
      stack.connect(listener->local_address(), chosen.sizes, chosen.fabric, kPatience);
  // A listener that had to refuse knows why.
  listener->set_accept_timeout(client ? kPatience : Duration::zero());
  Result<Socket> server = listener->accept();
  if (!server && server.error().code() != std::errc::operation_would_block) return server.error();
  if (!client || !server) return client ? server.error() : client.error();
  client->set_send_timeout(kPatience);
  server->set_receive_timeout(kPatience);

  const std::vector<std::byte> sent = props::pattern(Survey::kTransferBytes);
  const std::jthread sender([&] { (void)client->send(sent); });
  std::vector<std::byte> received(sent.size());
  for (Bytes rest = received; !rest.empty();) {
    const Result<std::size_t> bytes = server->receive(rest);
    if (!bytes) return bytes.error();
    if (*bytes == 0) return kCorrupted;
    rest = rest.subspan(*bytes);
  }
  return received == sent ? Status{} : kCorrupted;
}

// The two ends of a TCP connection look for each other, as they do under the preload.
Status try_local_bypass() {
  using bypass::Role;
  const status::TcpPair pair;
  if (!pair.is_connected()) return kNoLoopback;
  shm::LocalFinder finder(nullptr, Survey::kTransferBytes);
  std::vector<std::unique_ptr<bypass::Search>> searches;
  for (const auto& [role, own, other] :
       {std::tuple{Role::kConnector, pair.connector, pair.acceptor},
        std::tuple{Role::kAcceptor, pair.acceptor, pair.connector}}) {
    struct stat socket {};
    fstat(own.descriptor, &socket);
    auto search = finder.search({.role = role,
                                 .local = own.address,
                                 .peer = other.address,
                                 .inode = socket.st_ino,
                                 .timeout = kPatience},
                                nullptr);
    if (search.error().code() == bypass::kPeerIsElsewhere.code()) return kNotListed;
    if (!search) return search.error();
    searches.push_back(std::move(*search));
  }

  // The acceptor's search ends within its time-out, and fails unless the connector's has succeeded.
  os::Runtime runtime;
  std::optional<bypass::Search::Outcome> connected;
  std::optional<bypass::Search::Outcome> accepted;
  while (!accepted) {
    if (!connected) connected = searches[0]->step(runtime.now());
    accepted = searches[1]->step(runtime.now());
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (connected && !*connected) return connected->error();
  return *accepted ? Status{} : accepted->error();
}

}  // namespace

Survey survey_this_host() {
  Survey survey{.devices = survey_devices(),
                .manager_error = access_error("/dev/infiniband/rdma_cm"),
                .locked_memory_limit = os::locked_memory_limit(),
                .preload_library = find_preload_library()};

  settings::Settings chosen;
  for (const auto& complaints : {settings::read_files(settings::kRsocketsFolder, chosen),
                                 settings::read_variables(std::getenv, chosen)}) {
    for (const settings::Complaint& bad : complaints) survey.bad_settings.push_back(bad.message);
  }
  survey.traffic_class = chosen.fabric.traffic_class;
  const bool allows_bypass = chosen.bypass != settings::Settings::Bypass::kNever;
  survey.allows_shared_memory_bypass = allows_bypass && chosen.allows_shared_memory;
  survey.allows_rdma_bypass = allows_bypass && chosen.allows_rdma;
  const settings::KeyFile key = settings::find_key(chosen.key_file, std::getenv);
  survey.key_file = key.path;
  survey.key = key.secret ? Status{} : key.secret.error();

  survey.loopback_transfer =
      try_transfer(verbs_stack(), Address::parse("127.0.0.1:0").value(), chosen);
  survey.local_bypass = try_local_bypass();
  assign_addresses(survey.devices);
  for (Survey::Device& device : survey.devices) {
    for (Survey::Port& port : device.ports) {
      if (!port.is_active || port.addresses.empty()) continue;
      port.transfer = try_transfer(verbs_stack(), port.addresses.front(), chosen);
    }
  }
  return survey;
}

}  // namespace weir::cli
