#include "props/peers/weir_program.h"

#include <chrono>
#include <utility>

#include "core/socket/blocking.h"
#include "core/socket/listening_port.h"

namespace weir::props::peers {

namespace blocking = sockets::blocking;
using sockets::Connection;
using std::chrono::microseconds;

WeirProgram::WeirProgram(Arena& arena, Arena::WeirHost& host, Flow& output, Flow& input)
    : simulation_(arena.simulation()),
      host_(host),
      output_(output),
      input_(input),
      dice_(arena.trial().dice.bits()) {}

void WeirProgram::connect(const Address& peer, const sockets::Settings& settings) {
  simulation_.spawn(host_.id, "Weir's sender", [this, peer, settings] {
    const auto connection = Connection::connect(host_.progress, peer, settings).value();
    const Status connected = blocking::connect(*connection, kForever);
    run(connected ? Result(connection) : connected.error());
  });
}

void WeirProgram::accept(const Address& local, const sockets::Settings& settings) {
  port_ = sockets::ListeningPort::listen(host_.progress, local, settings, 1).value();
  simulation_.spawn(host_.id, "Weir's sender", [this] {
    auto connection = blocking::accept(*port_);
    stop_listening();
    run(std::move(connection));
  });
}

void WeirProgram::stop_listening() {
  if (port_) port_->close();
}

void WeirProgram::run(Result<std::shared_ptr<Connection>> connection) {
  set_up = connection.error();
  if (!connection) return;
  connection_ = *connection;
  if (plan.maps_memory)
    static_cast<void>(blocking::map(*connection_, mapped_, Flow::kMappedOffset));
  simulation_.sleep_for(plan.first_idle);

  simulation_.spawn(host_.id, "Weir's receiver", [this] {
    input_end = receive_all();
    leave();
  });
  const Status sent = send_all();
  if (plan.ending == Ending::kClose || plan.ending == Ending::kAbort) {
    stops_receiving_ = true;
    static_cast<void>(connection_->shutdown(Shutdown::kReceive));
  }
  output_end = sent;
  leave();
}

Status WeirProgram::send_all() {
  for (const Step& step : plan.steps) {
    if (Status taken = take(step); !taken) return taken;
  }
  if (plan.ending != Ending::kShutDown) return {};
  static_cast<void>(connection_->shutdown(Shutdown::kSend));
  drained = blocking::drain(*connection_);
  return {};
}

Status WeirProgram::take(const Step& step) {
  if (step.kind == Step::Kind::kIdle) {
    simulation_.sleep_for(microseconds(step.amount));
    return {};
  }
  if (step.kind == Step::Kind::kWriteMapped) {
    const Result<std::size_t> written =
        blocking::write_mapped(*connection_, output_.next_mapped(step.amount),
                               Flow::kMappedOffset + output_.mapped_written(), {});
    if (written) output_.count_mapped(*written);
    const bool is_not_mapped_yet = written.error().code() == std::errc::invalid_argument;
    return is_not_mapped_yet ? Status{} : written.error();
  }
  for (std::size_t left = step.amount; left != 0;) {
    const ConstBytes data = output_.next(left);
    const Result<std::size_t> sent = blocking::send(*connection_, data, {});
    if (!sent) return sent.error();
    output_.count_sent(*sent);
    left -= *sent;
  }
  return {};
}

Status WeirProgram::receive_all() {
  std::vector<std::byte> buffer(3000);
  while (!stops_receiving_) {
    const Bytes room = std::span(buffer).first(dice_.scale(1, 3000));
    const Result<std::size_t> received = blocking::receive(*connection_, room, {});
    if (!received || *received == 0) return received.error();
    input_.check_received(room.first(*received), mapped_);
    if (dice_.one_in(8)) simulation_.sleep_for(microseconds(dice_.scale(1, 300)));
  }
  return {};
}

// The later of the two tasks closes.
void WeirProgram::leave() {
  if (!input_end || !output_end) return;
  if (plan.ending == Ending::kAbort) return connection_->abort();
  connection_->close();
}

}  // namespace weir::props::peers
