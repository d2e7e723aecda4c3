#include "sim/profile_keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>

namespace weir::sim {
namespace {

using enum Parameter::Kind;

template <auto kSection, auto kMember>
constexpr Parameter::Field kField{
    [](const Profile& profile) { return static_cast<std::uint64_t>(profile.*kSection.*kMember); },
    [](Profile& profile, std::uint64_t value) {
      auto& member = profile.*kSection.*kMember;
      member = static_cast<std::remove_reference_t<decltype(member)>>(value);
    }};

using Adapter = Profile::Adapter;
using Cpu = Profile::Cpu;
using Driver = Profile::Driver;
using Firmware = Profile::Firmware;
using Link = Profile::Link;
using Pcie = Profile::Pcie;
using Retry = Profile::Retry;

template <auto kMember>
constexpr Parameter adapter(std::string_view key, Parameter::Kind kind, double least, double most) {
  return {"adapter", key, kind, least, most, kField<&Profile::adapter, kMember>};
}
template <auto kMember>
constexpr Parameter pcie(std::string_view key, Parameter::Kind kind, double least, double most) {
  return {"pcie", key, kind, least, most, kField<&Profile::pcie, kMember>};
}
template <auto kMember>
constexpr Parameter link(std::string_view key, Parameter::Kind kind, double least, double most) {
  return {"link", key, kind, least, most, kField<&Profile::link, kMember>};
}
template <auto kMember>
constexpr Parameter retry(std::string_view key, Parameter::Kind kind, double least, double most) {
  return {"retry", key, kind, least, most, kField<&Profile::retry, kMember>};
}
template <auto kMember>
constexpr Parameter firmware(std::string_view key, double most) {
  return {"firmware", key, kReal, 0, most, kField<&Profile::firmware, kMember>};
}
template <auto kMember>
constexpr Parameter driver(std::string_view key, Parameter::Kind kind, double most) {
  return {"driver", key, kind, 0, most, kField<&Profile::driver, kMember>};
}
template <auto kMember>
constexpr Parameter cpu(std::string_view key, double least, double most) {
  return {"cpu", key, kReal, least, most, kField<&Profile::cpu, kMember>};
}

constexpr std::array kParameters{
    adapter<&Adapter::clock_period>("clock_period_ns", kReal, 0.1, 20),
    adapter<&Adapter::doorbell_cycles>("doorbell_cycles", kCount, 0, 1e4),
    adapter<&Adapter::packet_cycles>("packet_cycles", kCount, 1, 1e4),
    adapter<&Adapter::request_cycles>("request_cycles", kCount, 0, 1e4),
    adapter<&Adapter::receive_wqe_cycles>("receive_wqe_cycles", kCount, 0, 1e4),
    adapter<&Adapter::read_answer_cycles>("read_answer_cycles", kCount, 0, 1e4),
    adapter<&Adapter::transmit_cycles>("transmit_cycles", kCount, 1, 1e4),
    adapter<&Adapter::receive_cycles>("receive_cycles", kCount, 1, 1e4),
    adapter<&Adapter::completion_cycles>("completion_cycles", kCount, 0, 1e4),
    adapter<&Adapter::atomic_cycles>("atomic_cycles", kCount, 0, 1e4),
    adapter<&Adapter::buffer_megabits>("buffer_gbps", kReal, 1, 4000),
    adapter<&Adapter::packets_in_pipeline>("packets_in_pipeline", kCount, 1, 4096),
    adapter<&Adapter::window_packets>("window_packets", kCount, 1, 65536),
    adapter<&Adapter::packets_per_ack>("packets_per_ack", kCount, 1, 65536),
    adapter<&Adapter::reads_in_flight>("reads_in_flight", kCount, 1, 255),

    pcie<&Pcie::generation>("generation", kCount, 1, 5),
    pcie<&Pcie::lanes>("lanes", kPowerOfTwo, 1, 32),
    pcie<&Pcie::max_payload_bytes>("max_payload_bytes", kPowerOfTwo, 128, 4096),
    pcie<&Pcie::overhead_millipercent>("overhead_percent", kReal, 0, 75),
    pcie<&Pcie::mmio_latency>("mmio_latency_ns", kReal, 1, 1e5),
    pcie<&Pcie::write_latency>("write_latency_ns", kReal, 1, 1e5),
    pcie<&Pcie::read_latency>("read_latency_ns", kReal, 1, 1e5),

    link<&Link::megabits>("rate_gbps", kReal, 1, 3200),
    link<&Link::mtu_bytes>("mtu_bytes", kPowerOfTwo, 256, 4096),
    link<&Link::header_bytes>("header_bytes", kCount, 1, 256),
    link<&Link::overhead_millipercent>("overhead_percent", kReal, 0, 50),
    link<&Link::latency>("latency_ns", kReal, 1, 1e7),

    retry<&Retry::ack_timeout>("ack_timeout_ns", kReal, 0, 1e10),
    retry<&Retry::tries>("tries", kCount, 0, 8),
    retry<&Retry::rnr_delay>("rnr_delay_ns", kReal, 0, 655'360'000),
    retry<&Retry::early_resend>("early_resend_ns", kReal, 8192, 1e10),

    firmware<&Firmware::command>("command_ns", 1e8),
    firmware<&Firmware::registration>("registration_ns", 1e8),
    firmware<&Firmware::pin_page>("pin_page_ns", 1e5),
    firmware<&Firmware::unpin_page>("unpin_page_ns", 1e5),

    driver<&Driver::blueflame>("blueflame", kBlueFlame, kBlueFlameNames.size() - 1),
    driver<&Driver::blueflame_without_data>("blueflame_without_data", kFlag, 1),
    driver<&Driver::perftest_inlines>("perftest_inlines", kFlag, 1),

    cpu<&Cpu::post>("post_ns", 1, 1e5),
    cpu<&Cpu::build_request>("build_request_ns", 0, 1e5),
    cpu<&Cpu::blueflame_block>("blueflame_block_ns", 0, 1e5),
    cpu<&Cpu::doorbell_flush>("doorbell_flush_ns", 0, 1e5),
    cpu<&Cpu::post_receive>("post_receive_ns", 0, 1e5),
    cpu<&Cpu::poll>("poll_ns", 1, 1e5),
    cpu<&Cpu::arm>("arm_ns", 0, 1e5),
    cpu<&Cpu::socket_call>("socket_call_ns", 1, 1e5),
    cpu<&Cpu::copy_megabytes>("copy_gigabytes_per_second", 0.1, 1000),
    cpu<&Cpu::wake>("wake_ns", 0, 1e7),
    cpu<&Cpu::manager_step>("manager_step_ns", 1, 1e8),
};

// Version 1 fixed the timers, and every profile that Weir printed had the same guess for them.
// That guess gives way to the queue pair's attribute. A value that the file's author chose holds.
template <auto kMember, std::uint64_t kGuess, std::uint64_t kAdded = 0>
constexpr Parameter fixed_timer(std::string_view key, Parameter::Kind kind, double least,
                                double most) {
  Parameter parameter = retry<kMember>(key, kind, least, most);
  parameter.field.set = [](Profile& profile, std::uint64_t value) {
    kField<&Profile::retry, kMember>.set(profile, value == kGuess ? 0 : value + kAdded);
  };
  return parameter;
}

constexpr std::array kVersion1Parameters = [] {
  constexpr std::array kRetry{
      fixed_timer<&Retry::ack_timeout, 268 * kMillisecond>("longest_ack_timeout_ns", kReal, 8192,
                                                           1e10),
      fixed_timer<&Retry::tries, 7, 1>("count", kCount, 0, 7),
      fixed_timer<&Retry::rnr_delay, 640 * kMicrosecond>("rnr_delay_ns", kReal, 1e4, 655'360'000),
      retry<&Retry::early_resend>("first_ack_timeout_ns", kReal, 8192, 1e10),
  };
  std::array all = kParameters;
  std::ranges::copy(kRetry, std::ranges::find(all, "retry", &Parameter::section));
  return all;
}();

double scale_of(Parameter::Kind kind) { return kind == kReal ? 1000 : 1; }

}  // namespace

std::span<const Parameter> parameters() { return kParameters; }

std::span<const Parameter> version_1_parameters() { return kVersion1Parameters; }

double Parameter::get(const Profile& profile) const {
  return static_cast<double>(field.get(profile)) / scale_of(kind);
}

void Parameter::set(Profile& profile, double value) const {
  field.set(profile, static_cast<std::uint64_t>(std::llround(value * scale_of(kind))));
}

bool Parameter::allows(double value) const {
  if (value < least || value > most) return false;
  if (kind == kReal) return true;
  return value == std::floor(value) &&
         (kind != kPowerOfTwo || std::has_single_bit(static_cast<std::uint64_t>(value)));
}

std::string Parameter::allowed() const {
  switch (kind) {
    case kCount:
      return fmt::format("a whole number from {} to {}", least, most);
    case kPowerOfTwo:
      return fmt::format("a power of two from {} to {}", least, most);
    case kReal:
      return fmt::format("a number from {} to {}", least, most);
    case kFlag:
      return "true or false";
    case kBlueFlame:
      break;
  }
  return R"("off", "mlx4" or "mlx5")";
}

}  // namespace weir::sim
