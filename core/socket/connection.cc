#include "core/socket/connection.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/socket/deadline.h"
#include "core/socket/errors.h"
#include "core/socket/listening_port.h"
#include "core/transport/assert.h"

namespace weir::sockets {
namespace {

using protocol::Handshake;
using transport::Event;
using transport::EventKind;
using transport::Time;

// A step's answer when it must be tried again.
constexpr std::optional<Status> kNotYet;

// As for TCP, bytes that were moved count for more than the error behind them.
Result<std::size_t> moved(std::size_t bytes, Status status) {
  if (bytes != 0 || status) return bytes;
  return status.error();
}

}  // namespace

// Set-up.

Result<std::shared_ptr<Connection>> Connection::connect(Progress& progress, const Address& peer,
                                                        const Settings& settings,
                                                        const Address& local) {
  const Result<Settings> resolved = resolve(settings);
  if (!resolved) return resolved.error();
  return progress.keep([&]() -> Result<std::shared_ptr<Connection>> {
    const std::size_t transport = progress.transport_for(peer);
    auto queue_pair = progress.transports()[transport]->resolve(peer, local, settings.fabric);
    if (!queue_pair) return queue_pair.error();
    const Address dialled = peer.is_wildcard() ? (*queue_pair)->info().peer : peer;
    return std::make_shared<Connection>(progress, transport, std::move(*queue_pair), dialled,
                                        *resolved, Handshake::connector());
  });
}

Status Connection::accept(Progress& progress, Event& event, const protocol::Greeting& peer,
                          const Settings& settings, std::shared_ptr<ListeningPort> port) {
  const Address peer_address = event.queue_pair->info().peer;
  const auto connection =
      std::make_shared<Connection>(progress, event.source, std::move(event.queue_pair),
                                   peer_address, settings, Handshake::acceptor(peer));
  Lock lock = connection->locked();
  std::get<SettingUp>(connection->state_).port = std::move(port);
  const Result<protocol::Greeting> reply = connection->open_stream();
  Status status =
      reply ? connection->resources_->queue_pair().accept(reply->encode()) : reply.error();
  lock.unlock();

  // This is the control task, so no event can come for the connection before it is kept.
  if (status) status = progress.keep([&] { return Result(connection); }).error();
  if (!status) connection->drop();
  return status;
}

Connection::Connection(Progress& progress, std::size_t transport,
                       std::unique_ptr<transport::QueuePair> queue_pair, const Address& peer,
                       const Settings& settings, const Handshake& handshake)
    : Endpoint(progress),
      progress_(progress),
      runtime_(progress.runtime()),
      key_{transport, queue_pair->info().id},
      is_local_(progress.transports()[transport]->is_local()),
      peer_address_(peer),
      settings_(settings),
      state_(std::in_place_type<SettingUp>, handshake),
      resources_(std::make_unique<StreamResources>(std::move(queue_pair))) {}

Result<protocol::Greeting> Connection::open_stream() {
  WEIR_ASSERT(!stream_);
  local_address_ = resources_->queue_pair().info().local;
  Result<protocol::Setup> setup =
      resources_->provide(progress_, {key_.transport, weak_from_this(), shared_mutex()}, settings_);
  if (!setup) return setup.error();
  setup->counters = &counters_;
  if (runtime_.charges()) setup->meter = this;
  return stream_.emplace(*setup).open();
}

void Connection::advance_set_up(const Event& event, Lock& lock) {
  const Handshake::Step step = std::get<SettingUp>(state_).handshake.on_event(event);
  if (const auto* fail = std::get_if<Handshake::Fail>(&step)) {
    return fail_set_up(*fail);
  }
  if (const auto* ready = std::get_if<Handshake::Open>(&step)) return open(*ready);
  const Result<protocol::Greeting> request = open_stream();
  if (!request) return fail_set_up({request.error()});

  // On iWARP this may wait for a TCP handshake, and the program must be able to give up meanwhile.
  // Only this task destroys a queue pair.
  transport::QueuePair& queue_pair = resources_->queue_pair();
  lock.unlock();
  const Status status = queue_pair.connect(request->encode());
  lock.lock();
  if (!status && is<SettingUp>()) fail_set_up({status.error()});
}

// Whoever hears of the failure may bind the same port at once, so that is freed first.
void Connection::fail_set_up(const Handshake::Fail& failure) {
  resources_->close();
  stream_.reset();
  resources_.reset();
  release(failure.error);
}

void Connection::open(const Handshake::Open& step) {
  const Result<protocol::SharedRings*> shared =
      is_local_ ? resources_->local_rings()->meet(step.peer, progress_) : nullptr;
  if (!shared) return fail_set_up({shared.error()});
  const bool has_missed_tick = std::get<SettingUp>(state_).confirm.has_value();
  state_.emplace<Open>(*this);
  reads_from_ring_ = !is_local_;
  if (transport::Directory* const directory = progress_.directory()) {
    line_ = directory->list_connection(
        local_address_, peer_address_,
        is_local_ ? transport::Medium::kSharedMemory : transport::Medium::kRdma);
    gauges_ = line_->gauges();
  }
  runtime_.watch(mutex(), key_.id, [weak = weak_from_this()] {
    std::optional<transport::StreamLevels> levels;
    if (const auto self = weak.lock(); self && self->stream_) {
      levels = {static_cast<std::uint32_t>(std::max(self->stream_->credit(), 0)),
                self->stream_->unsent(), static_cast<std::uint32_t>(self->stream_->unread())};
    }
    return levels;
  });
  stream_->meet(step.peer, *shared);
  if (step.is_disconnected) {
    disconnect();
  } else {
    stream_->start();
  }
  if (has_missed_tick) progress_.ticker().visit(weak_from_this());
}

Connection::Open::Open(Connection& connection)
    : intake(connection.progress_.intake_budget(), connection.progress_.ticker(),
             connection.weak_from_this(),
             connection.settings_.options.receive_buffer_bytes == Options::kAutomatic
                 ? connection.progress_.tuning().buffers.most_intake_bytes
                 : 0),
      look(connection.progress_.progress_loop(),
           [weak = connection.weak_from_this()](Duration lateness) {
             const std::shared_ptr<Connection> self = weak.lock();
             return self ? self->on_look(lateness) : std::nullopt;
           }),
      probe(connection.progress_.control_loop(), connection.action(&Connection::on_probe_timer)),
      shrink(connection.progress_.control_loop(), connection.action(&Connection::on_shrink_timer)) {
}

Connection::Closing::Closing(Connection& connection)
    : held(connection.stream_->held()),
      unsent(connection.stream_->unsent()),
      last_moved(connection.runtime_.now()),
      give_up(connection.progress_.control_loop(),
              connection.action(&Connection::on_orphan_timer)) {
  give_up.set(last_moved + kOrphanPatience);
}

Connection::Leaving::Leaving(Connection& connection, Duration patience)
    : give_up(connection.progress_.control_loop(),
              connection.action(&Connection::on_leaving_timer)) {
  give_up.set(connection.runtime_.now() + patience);
}

// Events.

void Connection::on_event(Event& event) {
  Lock lock = locked();
  std::shared_ptr<ListeningPort> port;
  if (const auto* setting_up = std::get_if<SettingUp>(&state_)) {
    port = setting_up->port;
    advance_set_up(event, lock);
    if (is<SettingUp>()) return;
  } else if (is<Parting>()) {
    release(kNotOpen);
  } else if (stream_) {
    if (Open* const open = if_open()) open->watched.reset();
    if (event.kind == EventKind::kDisconnected) disconnect();
    if (event.kind == EventKind::kFailed) disconnect(event.error);
  }
  settle_in_full();
  wake_watchers();

  const bool is_open = is<Open>();
  lock.unlock();
  if (port) port->on_handshake_ended(is_open ? shared_from_this() : nullptr);
}

void Connection::on_wakeup() {
  const Lock lock = locked();
  WEIR_ASSERT(!is<SettingUp>());
  if (is<Parting>() || is<Gone>()) return;
  stream_->on_wakeup();
  if (Open* const open = if_open()) {
    open->watched.reset();
    pulse_.rest_at(stream_->send_ring_position());
    if (stream_->expects_look()) {
      open->look.set_unless_sooner(runtime_.now() + progress_.tuning().shortest_look);
    }
  }
  settle();
  wake_watchers();
}

// A tick may reap what a sleeper waits for, but then the event that it armed for still comes.
void Connection::on_tick(Time now, bool has_polled) {
  if (!neglect_.on_tick() && has_polled) return;
  const Lock lock = locked();
  if (auto* const setting_up = std::get_if<SettingUp>(&state_);
      setting_up && !setting_up->confirm) {
    setting_up->confirm.emplace(progress_.control_loop(), action(&Connection::on_confirm_timer));
    setting_up->confirm->set(now);
  }
  Open* const open = if_open();
  if (open == nullptr || std::exchange(open->last_tick, now) == now) return;

  const bool had_room = open->intake.has_room();
  stream_->catch_up();
  if (!is_local_) {
    resources_->rings().limit_receive_ring(open->intake.room_behind(stream_->receive_ring_bytes()));
    open->intake.on_tick(*stream_, counters_.bytes_received);
    note_intake(*open);
  }
  settle_in_full();
  // A peek that waits for more must hear that no more will fit.
  if (had_room && !open->intake.has_room()) wake_watchers();
  plan_shrink(*open);
  resources_->inbox().forget_poll();
}

// Timers.

void Connection::plan_shrink(Open& open) {
  if (resources_->can_shrink(*stream_)) {
    open.shrink.set_unless_sooner(runtime_.now() + progress_.tuning().buffers.idle);
  }
}

Timer::Action Connection::action(void (Connection::*on_timer)()) {
  return [weak = weak_from_this(), on_timer](Duration /*lateness*/) {
    if (const std::shared_ptr<Connection> self = weak.lock()) {
      const Lock lock = self->locked();
      (*self.*on_timer)();
    }
    return std::nullopt;
  };
}

// A look may reap what a sleeper waits for, but then the event that it armed for still comes.
std::optional<Duration> Connection::on_look(Duration lateness) {
  const Tuning& tuning = progress_.tuning();
  const Duration next = std::clamp(2 * lateness, tuning.shortest_look, tuning.longest_look);
  if (pulse_.is_racing(runtime_)) return next;
  const Lock lock = locked();
  Open* const open = if_open();
  if (open == nullptr) return std::nullopt;
  const Time now = runtime_.now();
  stream_->on_look();
  open->burst_clock.on_look(now, stream_->expects_look());
  pulse_.rest_at(stream_->send_ring_position());
  settle();
  return stream_->expects_look() ? std::optional(next) : std::nullopt;
}

void Connection::on_confirm_timer() {
  const auto* const setting_up = std::get_if<SettingUp>(&state_);
  if (setting_up != nullptr && setting_up->port) resources_->queue_pair().confirm_established();
}

// Whoever sleeps on the connection has armed it, and so hears if the probe fails.
void Connection::on_probe_timer() {
  Open* const open = if_open();
  if (open == nullptr || open->probe_interval == kForever) return;
  stream_->probe();
  if (stream_->status()) open->probe.set(deadline_after(runtime_.now(), open->probe_interval));
  settle();
}

// If a ring cannot shrink yet, it waits for a completion, and the tick after that sets this again.
void Connection::on_shrink_timer() {
  Open* const open = if_open();
  if (open == nullptr) return;
  if (is_local_) {
    resources_->local_rings()->shrink_if_idle(counters_.bytes_sent);
    return plan_shrink(*open);  // The reader tells nobody when it has caught up.
  }
  Rings& rings = resources_->rings();
  const bool is_output_idle = rings.is_output_idle(counters_.bytes_sent);
  const std::uint64_t arrived_before = arrived();  // Shrinking may reap more.
  const bool is_input_idle = rings.is_input_idle(arrived_before);
  if (is_output_idle && rings.can_shrink_send_ring()) rings.shrink_send_ring(*stream_);
  if (is_input_idle && rings.can_shrink_receive_ring(*stream_)) {
    open->intake.take_all(*stream_);
    open->shrink_awaits_read = stream_->unread() != 0;
    note_intake(*open);
    stream_->recall_buffers();
  }
  if (!is_output_idle || !is_input_idle || arrived() != arrived_before) plan_shrink(*open);
  settle();
}

void Connection::on_orphan_timer() {
  auto* const closing = std::get_if<Closing>(&state_);
  if (closing == nullptr) return;
  const Time deadline = closing->last_moved + kOrphanPatience;
  if (runtime_.now() < deadline) return closing->give_up.set(deadline);
  progress_.lost_bytes() += stream_->held();
  start_reset(kResetTime);
}

void Connection::on_leaving_timer() {
  if (is<Resetting>() || is<Parting>()) release(kNotOpen);
}

// What follows each call and event.

[[gnu::always_inline]] inline void Connection::publish() const {
  gauges_->set_output(counters_.bytes_sent, stream_->unsent());
  gauges_->set_input(counters_.bytes_received, unread());
  gauges_->set_credit(stream_->credit(), counters_.credit_stalls);
}

// Comes before the stream is left alone.
[[gnu::always_inline]] inline void Connection::settle() {
  const Open* const open = if_open();
  if (open == nullptr || !stream_->is_calm() || open->watched || open->input_limit) {
    return settle_in_full();
  }
  if (gauges_ != nullptr) publish();
}

[[gnu::noinline]] void Connection::settle_in_full() {
  Open* const open = if_open();
  WEIR_ASSERT(reads_from_ring_ == (open != nullptr && open->reads_from_ring() && !is_local_));
  WEIR_ASSERT(is<Gone>() == (resources_ == nullptr));
  if (is<SettingUp>() || is<Parting>() || is<Gone>()) return;

  if (open != nullptr && open->input_limit) refuse_late_input(*open);
  stream_->settle();
  tend_link();
  if (open != nullptr && open->watched) wake_for_reaped_input(*open);
  if (gauges_ != nullptr) publish();
  if (open != nullptr) return;

  auto* const closing = std::get_if<Closing>(&state_);
  if (!stream_->is_finished()) {
    if (closing != nullptr) note_delivery(*closing);
  } else if (closing != nullptr && stream_->status() && stream_->is_link_up() &&
             resources_->queue_pair().start_orderly_close()) {
    state_.emplace<Parting>(*this, kOrderlyCloseTime);
  } else {
    release(kNotOpen);
  }
}

// As TCP does, so that the peer does not write for ever to a socket that nobody will read.
void Connection::refuse_late_input(Open& open) {
  stream_->watch();
  if (arrived() == *open.input_limit) return;
  open.input_limit.reset();
  stream_->abort();
}

// A call can reap input before the progress task hears of it, and a send can fail the stream with
// no event at all. Unless the watchers are woken, epoll denies what the program has just seen.
void Connection::wake_for_reaped_input(Open& open) {
  const bool has_bytes = unread() != 0 && arrived() != open.watched->arrived;
  if (!has_bytes && has_input_ended(open) == open.watched->has_ended && stream_->status()) return;
  open.watched.reset();
  wake_watchers();
}

void Connection::note_intake(const Open& open) {
  WEIR_ASSERT(!is_local_);
  reads_from_ring_ = open.reads_from_ring();
  if (open.intake.size() == 0) resources_->rings().limit_receive_ring(SIZE_MAX);
}

void Connection::tend_link() {
  if (!stream_->wants_disconnect()) [[likely]] {
    return;
  }
  disconnect();
  wake_watchers();
}

void Connection::note_delivery(Closing& closing) {
  WEIR_ASSERT(stream_->held() <= closing.held && stream_->unsent() <= closing.unsent);
  if (stream_->held() == closing.held && stream_->unsent() == closing.unsent) return;
  closing.held = stream_->held();
  closing.unsent = stream_->unsent();
  closing.last_moved = runtime_.now();
}

// The program's calls.

Error Connection::why_not_open(Error while_setting_up) const {
  WEIR_ASSERT(!is<Open>());
  if (const auto* gone = std::get_if<Gone>(&state_)) return gone->error;
  return is<SettingUp>() ? while_setting_up : kNotOpen;
}

template <typename Step>
Status Connection::attempt(Step step) {
  Open* const open = if_open();
  if (open == nullptr) return why_not_open(kWouldBlock);
  std::optional<Status> outcome = step(*open);
  if (!outcome && stream_->wants_disconnect()) {
    tend_link();
    outcome = step(*open);
  }
  settle();
  return outcome.value_or(kWouldBlock);
}

template <typename Step>
Result<std::size_t> Connection::transmit(std::span<const ConstBytes> pieces, std::size_t skip,
                                         Step step) {
  protocol::Source source(pieces);
  source.skip(skip);
  const Status status = attempt([&](Open& open) {
    Status sent = step(open, source);
    if (is_local_) {
      plan_shrink(open);
    } else if (sent && source.remaining() != 0 &&
               resources_->rings().grow_send_ring(*stream_, source.remaining())) {
      plan_shrink(open);
      sent = step(open, source);
    }
    note_full_buffer();
    return !sent || source.remaining() == 0 ? sent : kNotYet;
  });
  return moved(source.done() - skip, status);
}

Result<std::size_t> Connection::send_and_unlock(ConstBytes data) {
  const std::scoped_lock lock(std::adopt_lock, mutex());
  if (!is<Open>() || !stream_->try_to_send_alone(data)) {
    const std::array pieces{data};
    return send_in_full(pieces, 0);
  }
  if (stream_->wants_disconnect()) settle_in_full();
  if (gauges_ != nullptr) {
    gauges_->set_output(counters_.bytes_sent, stream_->unsent());
    gauges_->set_credit(stream_->credit(), counters_.credit_stalls);
  }
  return data.size();
}

Result<std::size_t> Connection::send_locally_and_unlock(ConstBytes data) {
  const std::scoped_lock lock(std::adopt_lock, mutex());
  if (!is<Open>() || !stream_->try_to_write_through(data)) {
    const std::array pieces{data};
    return send_in_full(pieces, 0);
  }
  if (stream_->wants_disconnect()) settle_in_full();
  if (gauges_ != nullptr) gauges_->set_output(counters_.bytes_sent, 0);
  return data.size();
}

Result<std::size_t> Connection::send(std::span<const ConstBytes> pieces, std::size_t skip) {
  if (pieces.size() == 1 && skip == 0) return send(pieces[0]);
  const Lock lock = locked();
  return send_in_full(pieces, skip);
}

[[gnu::flatten, gnu::noinline]] Result<std::size_t> Connection::send_in_full(
    std::span<const ConstBytes> pieces, std::size_t skip) {
  return transmit(pieces, skip, [this](Open& open, protocol::Source& source) {
    return open.burst_clock.around(*stream_, runtime_, [&] { return stream_->send(source); });
  });
}

// A call that gets some bytes, or finds a calm stream with none, needs no more than this.
Result<std::size_t> Connection::receive_and_unlock(Bytes room) {
  const std::scoped_lock lock(std::adopt_lock, mutex());
  if (reads_from_ring_ && !room.empty()) {
    neglect_.on_read();
    const std::size_t bytes = stream_->receive(room);
    if (bytes != 0 || (!has_input_ended(*if_open()) && stream_->is_calm())) {
      settle();
      return moved(bytes, kWouldBlock);
    }
  }
  const std::array pieces{room};
  return receive_in_full(pieces, 0);
}

Result<std::size_t> Connection::receive_locally_and_unlock(Bytes room) {
  const std::scoped_lock lock(std::adopt_lock, mutex());
  const std::size_t bytes = is<Open>() ? stream_->try_to_read_through(room) : 0;
  if (bytes == 0) {
    const std::array pieces{room};
    return receive_in_full(pieces, 0);
  }
  if (stream_->wants_disconnect() || if_open()->watched || if_open()->input_limit) settle_in_full();
  if (gauges_ != nullptr) gauges_->set_input(counters_.bytes_received, stream_->unread());
  return bytes;
}

Result<std::size_t> Connection::receive(std::span<const Bytes> pieces, std::size_t skip) {
  if (pieces.size() == 1) return receive(pieces[0].subspan(skip));
  const Lock lock = locked();
  return receive_in_full(pieces, skip);
}

[[gnu::noinline]] Result<std::size_t> Connection::receive_in_full(std::span<const Bytes> pieces,
                                                                  std::size_t skip) {
  protocol::Sink sink(pieces);
  sink.skip(skip);
  const Status status = attempt([&](Open& open) -> std::optional<Status> {
    if (!is_local_) read_intake(open, sink);
    stream_->receive(sink);
    return sink.done() != skip || sink.remaining() == 0 ? Status{} : end_of_input(open);
  });
  return moved(sink.done() - skip, status);
}

void Connection::read_intake(Open& open, protocol::Sink& sink) {
  if (const std::size_t bytes = open.intake.read(sink)) {
    counters_.bytes_received += bytes;
    runtime_.charge(bytes);
  }
  if (std::exchange(open.shrink_awaits_read, false)) plan_shrink(open);
  note_intake(open);
  WEIR_ASSERT(reads_from_ring_ || sink.remaining() == 0);
  if (reads_from_ring_) neglect_.on_read();
}

Result<std::size_t> Connection::peek(std::span<const Bytes> pieces) {
  const Lock lock = locked();
  protocol::Sink sink(pieces);
  const Status status = attempt([&](Open& open) -> std::optional<Status> {
    open.intake.peek(sink);
    stream_->peek(sink);
    note_full_buffer();
    return sink.done() != 0 || sink.remaining() == 0 ? Status{} : end_of_input(open);
  });
  return moved(sink.done(), status);
}

// What a call reports that finds nothing to read.
std::optional<Status> Connection::end_of_input(const Open& open) const {
  WEIR_ASSERT(unread() == 0);
  if (stream_->input_ended()) return Status{};
  return !stream_->status() || open.input_is_shut ? stream_->status() : kNotYet;
}

Status Connection::shutdown(Shutdown how) {
  const Lock lock = locked();
  Open* const open = if_open();
  if (open == nullptr) return why_not_open(kNotConnected);
  if (how != Shutdown::kSend) open->input_is_shut = true;
  if (how == Shutdown::kReceive) {
    stream_->progress();
  } else {
    stream_->shut_down();
  }
  if (open->input_is_shut && stream_->output_ended() && !open->input_limit) {
    open->input_limit = arrived();
  }
  settle();
  wake_watchers();
  return stream_->status();
}

Status Connection::confirm_delivery() {
  const Lock lock = locked();
  return attempt([this](Open& /*open*/) { return stream_->confirm_delivery(); });
}

Status Connection::status() {
  const Lock lock = locked();
  if (is<SettingUp>()) return {};
  if (!is<Open>()) return why_not_open(kNotConnected);
  stream_->progress();
  settle();
  return stream_->status();
}

Readiness Connection::readiness(bool will_sleep) {
  const Lock lock = locked();
  if (is<SettingUp>()) return {};
  Open* const open = if_open();
  if (open == nullptr) return {true, true, true, true, true};

  stream_->progress();
  if (will_sleep) stream_->watch();
  settle();
  note_full_buffer();
  const bool failed = !stream_->status();
  const bool input_ended = has_input_ended(*open);
  if (will_sleep && !failed) open->watched = Input{arrived(), input_ended};
  return {.readable = unread() != 0 || input_ended,
          .writable = stream_->is_writable(),
          .input_ended = input_ended,
          .hung_up = failed || (input_ended && stream_->output_ended()),
          .failed = failed};
}

SpinAccount* Connection::begin_wait() {
  if (!is_local_) return nullptr;
  const Lock lock = locked();
  if (!is<Open>()) return nullptr;
  spin_account_.note_wait(counters_.bytes_sent, counters_.bytes_received,
                          resources_->local_rings()->shares_processor(runtime_.processor()));
  return &spin_account_;
}

void Connection::watch() {
  const Lock lock = locked();
  if (!is<Open>()) return;
  stream_->watch();
  settle();
}

Connection::SetUp Connection::set_up() const {
  const Lock lock = locked();
  if (const auto* gone = std::get_if<Gone>(&state_)) return {false, gone->error};
  return {is<SettingUp>(), is<SettingUp>() || is<Open>() ? Status{} : kNotOpen};
}

Connection::Backlog Connection::backlog() const {
  const Lock lock = locked();
  const Open* const open = if_open();
  if (open == nullptr) {
    return {.arrived = counters_.bytes_received, .has_input_ended = !is<SettingUp>()};
  }
  return {.unread = unread(),
          .unsent = stream_->unsent(),
          .arrived = arrived(),
          .credit = stream_->credit(),
          .is_input_full = stream_->is_input_full() && !open->intake.has_room(),
          .has_input_ended = has_input_ended(*open)};
}

void Connection::report_to(transport::Gauges* gauges) {
  const Lock lock = locked();
  gauges_ = gauges;
  if (gauges_ != nullptr && stream_) publish();
}

void Connection::keep_alive(Duration interval) {
  const Lock lock = locked();
  Open* const open = if_open();
  if (open == nullptr || std::exchange(open->probe_interval, interval) == interval) return;
  open->probe.set(deadline_after(runtime_.now(), interval));
}

Result<std::uint32_t> Connection::map(Bytes memory) {
  const Lock lock = locked();
  if (!is<Open>()) return why_not_open(kNotConnected);
  return resources_->map(memory, stream_->iomap_slots());
}

Status Connection::announce(std::uint32_t slot, std::uint64_t offset) {
  const Lock lock = locked();
  return attempt([&](Open& /*open*/) -> std::optional<Status> {
    const std::optional<protocol::Entry> memory = resources_->mapped_at(slot);
    return memory ? stream_->announce(slot, {offset, *memory}) : Status(kNotMapped);
  });
}

Status Connection::unmap(Bytes memory) {
  const Lock lock = locked();
  return resources_ ? resources_->unmap(memory) : kNotMapped;
}

Result<std::size_t> Connection::write_mapped(ConstBytes data, std::uint64_t offset) {
  const Lock lock = locked();
  return transmit({&data, 1}, 0, [&](Open& /*open*/, protocol::Source& source) {
    return stream_->write_mapped(source, offset);
  });
}

Address Connection::local_address() const {
  const Lock lock = locked();
  return local_address_;
}

Options Connection::options() const {
  const Lock lock = locked();
  Options options = settings_.options;
  if (!stream_ || is_local_) return options;
  options.send_buffer_bytes = resources_->rings().send_bytes();
  options.receive_buffer_bytes = stream_->receive_ring_bytes();
  return options;
}

Statistics Connection::statistics() const {
  const Lock lock = locked();
  return {.bytes_sent = counters_.bytes_sent,
          .bytes_received = counters_.bytes_received,
          .work_requests = counters_.work_requests,
          .data_messages_sent = counters_.data_messages_sent,
          .credit_updates_sent = counters_.credit_updates_sent,
          .send_ring_wraps = counters_.send_ring_wraps,
          .credit_stalls = counters_.credit_stalls};
}

// The end.

void Connection::close() {
  const Lock lock = locked();
  if (is<SettingUp>()) return release(kNotOpen);
  if (auto* const resetting = std::get_if<Resetting>(&state_);
      resetting && progress_.is_finishing()) {
    return resetting->give_up.set_unless_sooner(runtime_.now() + kResetTime);
  }
  const Open* const open = if_open();
  if (open == nullptr) return;

  resources_->unmap_all();
  stream_->close(open->intake.size() != 0);
  reads_from_ring_ = false;
  state_.emplace<Closing>(*this);
  settle_in_full();
  wake_watchers();
}

void Connection::abort() {
  const Lock lock = locked();
  if (is<SettingUp>()) return release(kNotOpen);
  // rsockets wakes only for the DISCONNECT, which has to wait while it is idle and has no receive.
  if (is<Open>() || is<Closing>())
    start_reset(progress_.is_finishing() ? kResetTime : kOrphanPatience);
}

void Connection::drop() {
  const Lock lock = locked();
  if (!is<Gone>()) release(kNotOpen);
}

// In this order, so that all that the peer sent is seen before the end is judged.
void Connection::disconnect(Status device_error) {
  resources_->queue_pair().disconnect();
  stream_->on_disconnected(device_error);
}

void Connection::start_reset(Duration patience) {
  resources_->unmap_all();
  stream_->abort();
  reads_from_ring_ = false;
  state_.emplace<Resetting>(*this, patience);
  settle_in_full();
  wake_watchers();
}

void Connection::release(Error reason) {
  WEIR_ASSERT(!is<Gone>());
  reads_from_ring_ = false;
  state_.emplace<Gone>(Gone{reason});
  stream_.reset();
  gauges_ = nullptr;
  line_.reset();
  if (resources_) resources_->close();
  progress_.disposer().dispose(std::move(resources_));
  wake_watchers();
  progress_.forget_later(key_);
}

}  // namespace weir::sockets
