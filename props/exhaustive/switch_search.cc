#include "props/exhaustive/switch_search.h"

#include <gtest/gtest.h>

#include <deque>
#include <iostream>
#include <string>
#include <unordered_set>

namespace weir::props::exhaustive {
namespace {

struct Node {
  SwitchWorld world;
  const Node* parent = nullptr;
  SwitchWorld::Step step{};

  bool operator==(const Node& other) const { return world == other.world; }
};

struct Hash {
  std::size_t operator()(const Node& node) const { return node.world.hash(); }
};

std::string history(const Node* node) {
  std::string lines;
  for (; node->parent != nullptr; node = node->parent) {
    const char* const actor = node->step.actor == SwitchWorld::kSender   ? "sender "
                              : node->step.actor == SwitchWorld::kReader ? "reader "
                                                                         : "network ";
    lines.insert(0, std::string("\n  ") + actor + node->step.name);
  }
  return lines;
}

}  // namespace

// Breadth first, so that a history which breaks a rule is a shortest one.
void expect_sound_switches(const SwitchBounds& bounds) {
  std::unordered_set<Node, Hash> seen{{SwitchWorld(bounds)}};
  bool has_gone_there_and_back_twice = false;
  for (std::deque open{&*seen.begin()}; !open.empty(); open.pop_front()) {
    const Node* const node = open.front();
    const SwitchWorld& world = node->world;
    ASSERT_EQ(world.broken_rule, nullptr) << "violation: " << world.broken_rule << history(node);
    unsigned busy_actors = 0;
    world.for_each_step(bounds, [&](const SwitchWorld::Step& step, const SwitchWorld& next) {
      if (step.is_due) busy_actors |= step.actor;
      if (const auto [added, is_new] = seen.insert({next, node, step}); is_new) {
        open.push_back(&*added);
      }
    });
    const char* const stalled = world.stalled_rule(busy_actors);
    ASSERT_EQ(stalled, nullptr) << "violation: " << stalled << history(node);
    has_gone_there_and_back_twice |= world.reader.received == bounds.bytes &&
                                     world.sender.output.notice().turn >= 2 && world.tcp.read != 0;
  }
  std::cout << seen.size() << " states\n";
  EXPECT_EQ(has_gone_there_and_back_twice, bounds.bytes >= 3);
}

}  // namespace weir::props::exhaustive
