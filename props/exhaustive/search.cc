// A breadth-first search. An end's next steps depend only on its view: its own state, and the wire
// towards it. Far fewer views exist than pairs of them, so the real code runs once for each view,
// and a state of the search is two numbers.
#include "props/exhaustive/search.h"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "props/exhaustive/end.h"
#include "props/exhaustive/rules.h"
#include "props/exhaustive/tables.h"

namespace weir::props::exhaustive {
namespace {

constexpr std::uint32_t kEmptyWire = 0;
constexpr std::array kSides{std::size_t{0}, std::size_t{1}};

struct Step {
  std::uint32_t view;    // The acting end's, afterwards.
  std::uint32_t output;  // A wire, to be appended to the peer's.
  Action action;
  std::uint8_t wraps;
  bool has_stalled;
};

struct View {
  std::uint32_t end;
  std::uint32_t input;
  Facts facts;
  std::optional<std::vector<Step>> steps{};
};

struct State {
  std::array<std::uint32_t, 2> views;

  // Of the history that found it first.
  std::uint32_t parent = 0;
  std::array<std::uint8_t, 2> wraps{};
  std::array<bool, 2> has_stalled{};
};

class Search {
 public:
  explicit Search(const Bounds& bounds)
      : bounds_(bounds),
        places_{Place(bounds, 0), Place(bounds, 1)},
        ends_{End(bounds, 0, places_), End(bounds, 1, places_)} {}

  Report run() {
    std::uint32_t next = 0;
    try {
      add_first_state();
      for (std::size_t level_end = 1; next < states_.size(); ++next) {
        if (next == level_end) {
          level_end = states_.size();
          ++report_.depth;
        }
        judge(states_[next]);
        for (const std::size_t side : kSides) expand(next, side);
      }
    } catch (const Violation& violation) {
      report_.violation = std::string(violation.what()) + "\n" + history(next) + last_attempt_;
    }
    report_.views = views_.size();
    report_.states = states_.size();
    return report_;
  }

 private:
  void add_first_state() {
    wires_.number_of({});
    const std::array greetings{ends_[0].open(), ends_[1].open()};
    State first{};
    for (const std::size_t side : kSides) {
      ends_[side].meet(greetings[1 - side]);
      first.views[side] = view_of(end_states_.number_of(ends_[side].state()), kEmptyWire);
    }
    add(first);
  }

  void add(const State& state) {
    std::uint32_t& number = state_numbers_.at(state.views[0], state.views[1]);
    if (number != PairMap::kAbsent) return;
    number = static_cast<std::uint32_t>(states_.size());
    states_.push_back(state);
  }

  void judge(const State& state) {
    bool is_deep = true;
    bool is_released = true;
    for (const std::size_t side : kSides) {
      const Facts& end = views_[state.views[side]].facts;
      const Facts& peer = views_[state.views[1 - side]].facts;
      if (const char* rule = broken_rule(end, peer)) throw Violation(name(side) + ": " + rule);

      const std::uint8_t bytes = bounds_.ends[side].bytes_to_send;
      is_deep &= peer.program.received == bytes &&
                 (bytes == 0 || (state.wraps[side] >= 2 && state.has_stalled[side]));
      is_released &= end.is_released;
    }
    report_.has_wrapped_and_stalled |= is_deep;
    report_.has_released_both |= is_released;
  }

  void expand(std::uint32_t number, std::size_t side) {
    for (const Step& step : steps_of(states_[number].views[side], side)) {
      State next = after(states_[number], side, step);
      next.parent = number;
      add(next);
      ++report_.transitions;
    }
  }

  State after(State state, std::size_t side, const Step& step) {
    state.views[side] = step.view;
    state.views[1 - side] = with_more_input(state.views[1 - side], step.output);
    state.wraps[side] += step.wraps;
    state.has_stalled[side] |= step.has_stalled;
    return state;
  }

  const std::vector<Step>& steps_of(std::uint32_t number, std::size_t side) {
    View& view = views_[number];
    if (view.steps) return *view.steps;

    std::vector<Step> steps;
    End& end = ends_[side];
    for (const Action action : end.possible_actions(end_states_[view.end], wires_[view.input])) {
      do {
        const Step step = take_step(view, side, action);
        const auto is_same = [&](const Step& other) {
          return other.view == step.view && other.output == step.output;
        };
        if (step.view != number && std::ranges::none_of(steps, is_same)) steps.push_back(step);
      } while (end.has_another_way());
    }
    return view.steps.emplace(steps);
  }

  Step take_step(const View& view, std::size_t side, Action action) {
    End& end = ends_[side];
    try {
      end.run(end_states_[view.end], wires_[view.input], action);
    } catch (const Violation&) {
      last_attempt_ = "  " + name(side) + " " + action.describe() + "\n";
      throw;
    }
    const protocol::Counters& counters = end.counters();
    const Wire& output = end.adapter().output();
    const Wire& input = end.adapter().input();
    report_.has_gathered |= counters.bytes_sent != 0 && counters.work_requests == 0 &&
                            !end.adapter().was_polled() && end.state().stream->status();
    for (const Packet& packet : output.packets) {
      const auto message = protocol::Message::decode(packet.immediate);
      if (message.opcode != protocol::Opcode::kReturn) continue;
      (message.value == 1 ? report_.has_returned_buffers : report_.has_declined_recall) = true;
    }
    const bool is_deaf = end.state().queues.phase == Queues::Phase::kDisconnected;
    return {view_of(end_states_.number_of(end.state()), is_deaf ? kEmptyWire : number_of(input)),
            number_of(output), action, static_cast<std::uint8_t>(counters.send_ring_wraps),
            counters.credit_stalls != 0};
  }

  std::uint32_t number_of(const Wire& wire) {
    return wire.packets.empty() && !wire.has_hung_up ? kEmptyWire : wires_.number_of(wire);
  }

  std::uint32_t view_of(std::uint32_t end, std::uint32_t input) {
    std::uint32_t& number = view_numbers_.at(end, input);
    if (number == PairMap::kAbsent) {
      number = static_cast<std::uint32_t>(views_.size());
      views_.push_back({end, input, Facts(end_states_[end], wires_[input])});
    }
    return number;
  }

  std::uint32_t with_more_input(std::uint32_t number, std::uint32_t more) {
    if (more == kEmptyWire) return number;
    std::uint32_t& longer = longer_views_.at(number, more);
    if (longer != PairMap::kAbsent) return longer;

    const View& view = views_[number];
    if (end_states_[view.end].queues.phase == Queues::Phase::kDisconnected) return longer = number;
    Wire input = wires_[view.input];
    input.append(wires_[more]);
    return longer = view_of(view.end, number_of(input));
  }

  std::string history(std::uint32_t number) {
    std::string lines;
    for (; number != 0; number = states_[number].parent) {
      lines.insert(0, describe(states_[states_[number].parent], states_[number]));
    }
    return lines;
  }

  std::string describe(const State& from, const State& to) {
    for (const std::size_t side : kSides) {
      for (const Step& step : steps_of(from.views[side], side)) {
        if (after(from, side, step).views != to.views) continue;
        const View& view = views_[step.view];
        return "  " + name(side) + " " + step.action.describe() + ": posts " +
               std::to_string(wires_[step.output].messages()) + ", leaves " +
               std::to_string(wires_[view.input].messages()) + " unpolled and " +
               std::to_string(end_states_[view.end].queues.requests.size()) + " unacknowledged\n";
      }
    }
    return {};
  }

  static std::string name(std::size_t side) { return side == 0 ? "A" : "B"; }

  const Bounds& bounds_;
  std::array<Place, 2> places_;
  std::array<End, 2> ends_;
  Numbering<EndState> end_states_;
  Numbering<Wire> wires_;
  std::deque<View> views_;
  PairMap view_numbers_;
  PairMap longer_views_;
  std::deque<State> states_;
  PairMap state_numbers_;
  std::string last_attempt_;
  Report report_;
};

}  // namespace

Report explore(const Bounds& bounds) { return Search(bounds).run(); }

}  // namespace weir::props::exhaustive
