// The socket API beside a reference model, with many connections and several tasks on one socket.
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/state.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "props/model/reference.h"
#include "props/model/subject.h"
#include "props/property.h"

namespace weir::props {
namespace {

// Every line that the sockets have said, in any case.
std::set<std::string> said;

class Perform : public rc::state::Command<Reference, Subject> {
 public:
  explicit Perform(Operation operation) : operation_(operation) {}

  void checkPreconditions(const Reference& model) const override {
    RC_PRE(model.allows(operation_));
  }

  void apply(Reference& model) const override { model.perform(operation_); }

  void run(const Reference& model, Subject& subject) const override {
    const Transcript expected = Reference(model).perform(operation_);
    const Transcript actual = subject.perform(operation_);
    RC_ASSERT(actual == expected);
    said.insert(actual.begin(), actual.end());
  }

  void show(std::ostream& output) const override { output << describe(operation_); }

 private:
  Operation operation_;
};

// Endings are rare, so that connections live long enough to get into odd states.
int weight_of(Verb verb, const Reference& model) {
  switch (verb) {
    case Verb::kConnect:
      return model.ends() < 4 ? 24 : 12;
    case Verb::kCloseListener:
      return model.ends() < 8 ? 0 : 1;
    case Verb::kAccept:
      return 12;
    case Verb::kPollAll:
    case Verb::kSend:
    case Verb::kReceive:
      return 4;
    case Verb::kStartReader:
    case Verb::kDrinkFlood:
      return 2;
    default:
      return 1;
  }
}

rc::Gen<std::shared_ptr<const Perform::CommandType>> commands(const Reference& model) {
  std::vector<Operation> choices;
  for (int number = 0; number < static_cast<int>(Verb::kCount); ++number) {
    const auto verb = static_cast<Verb>(number);
    const std::size_t ends = verb <= Verb::kPollAll ? 1 : model.ends();
    for (std::size_t end = 0; end < ends; ++end) {
      if (model.allows({verb, end}))
        choices.insert(choices.end(), weight_of(verb, model), {verb, end});
    }
  }
  return rc::gen::apply(
      [](Operation operation, std::size_t bytes) -> std::shared_ptr<const Perform::CommandType> {
        operation.bytes = bytes;
        return std::make_shared<Perform>(operation);
      },
      rc::gen::elementOf(std::move(choices)), rc::gen::inRange<std::size_t>(1, kMaxSendBytes + 1));
}

bool was_said(const std::string& text) {
  return std::ranges::any_of(said, [&](const std::string& each) { return each.ends_with(text); });
}

TEST(SocketModel, SocketsAnswerAsTheReferenceDoes) {
  check_property(300, [] {
    Subject subject(*rc::gen::noShrink(rc::gen::arbitrary<std::uint32_t>()));
    rc::state::check(Reference{}, subject, &commands);
  });
  if (HasFailure()) return;
  for (const char* text :
       {"connect: refused", "accept: would block", "accept: not open", "end of stream", "reset",
        "broken pipe", "poll woke", "drank both floods", "flood cut short", "failed true",
        "hung up true, failed false", "end 15: accepted, with the listener's sizes"}) {
    EXPECT_TRUE(was_said(text)) << "the generator no longer reaches '" << text << "'";
  }
}

}  // namespace
}  // namespace weir::props
