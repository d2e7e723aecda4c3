#include "props/peers/arena.h"

#include <fmt/core.h>

#include <chrono>

namespace weir::props::peers {
namespace {

using namespace std::chrono_literals;

sim::Adversity draw_adversity(Dice& dice, bool is_iwarp) {
  sim::Adversity adversity = dice.one_in(3) ? sim::Adversity{} : sim::Adversity::draw(dice.bits());
  // There, only the table shows whether rsockets' UPDATE brought an entry, so it must land whole.
  if (is_iwarp) adversity.tear_placement = 0;
  return adversity;
}

sim::Settings settings_of(std::uint64_t seed, const sim::Adversity& adversity) {
  sim::Settings settings{seed, adversity};
  settings.profile.retry.rnr_delay = 655'360 * sim::kMicrosecond;  // As the connection manager's.
  settings.profile.firmware = {};  // Its programs pause for microseconds.
  return settings;
}

}  // namespace

Arena::Arena(Trial& trial)
    : trial_(trial),
      is_iwarp_(trial.dice.one_in(4)),
      first_sequence_(static_cast<std::uint16_t>(0 - trial.dice.between(0, 40))),
      adversity_(draw_adversity(trial.dice, is_iwarp_)),
      simulation_(settings_of(trial.dice.bits(), adversity_)) {
  trial.reach_if(is_iwarp_, "iWARP");
  trial.tell(fmt::format("iWARP: {}, adversity: {}, first sequence number: {}", is_iwarp_,
                         is_adverse(), first_sequence_));
}

Arena::Host Arena::add_host(sim::Device device) {
  device.is_iwarp = is_iwarp_;
  const std::string ip = fmt::format("192.0.2.{}", ++hosts_);
  return {simulation_.add_host(ip, device), Address::parse(ip + ":7471").value()};
}

Arena::Host Arena::add_foreign_host() { return add_host({}); }

Arena::WeirHost& Arena::add_weir_host(std::uint32_t max_queue_depth) {
  Dice& dice = trial_.dice;
  const Host host = add_host({max_queue_depth, dice.pick({0U, 16U, 828U, 828U})});
  const sockets::Tuning tuning{dice.pick({0us, 2us}),
                               first_sequence_,
                               {kFirstRingBytes, kFirstRingBytes, 1024, 2000, 100, 100us, 500us}};
  return weir_hosts_.emplace_back(simulation_, host, tuning);
}

Options Arena::draw_options() {
  Dice& dice = trial_.dice;
  const auto ring_bytes = [&] {
    return dice.one_in(5) ? Options::kAutomatic : dice.scale(2, 4000);
  };
  const Options options{.send_buffer_bytes = ring_bytes(),
                        .receive_buffer_bytes = ring_bytes(),
                        .send_queue_size = dice.scale(8, 40),
                        .receive_queue_size = dice.scale(8, 40),
                        .inline_bytes = dice.pick({0U, 7U, 128U})};
  trial_.tell(fmt::format("Weir: buffers of {} and {} bytes, queues of {} and {}, {} inline",
                          options.send_buffer_bytes, options.receive_buffer_bytes,
                          options.send_queue_size, options.receive_queue_size,
                          options.inline_bytes));
  return options;
}

void Arena::run() {
  const sim::Outcome outcome = simulation_.run(5h);
  require(outcome.finished(), outcome.report.c_str());
  require(simulation_.settle(), "a closed connection never comes to rest");
  for (const std::string& violation : simulation_.violations()) require(false, violation.c_str());
  for (const WeirHost& host : weir_hosts_) {
    require(simulation_.resources(host.id) == sim::Resources{},
            "a closed connection still holds resources");
  }
}

}  // namespace weir::props::peers
