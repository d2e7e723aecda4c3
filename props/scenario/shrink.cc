#include "props/scenario/shrink.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "props/scenario/fields.h"

namespace weir::props {
namespace {

// Counts the possible edits as they are offered, and picks one.
class Picker {
 public:
  explicit Picker(std::size_t index) : index_(index) {}

  bool picks(bool is_possible) { return is_possible && offered_++ == index_; }
  [[nodiscard]] bool has_picked() const { return offered_ > index_; }

 private:
  std::size_t index_;
  std::size_t offered_ = 0;
};

// Removals are all offered before any number is made smaller, as they save the most time.
enum class Pass : std::uint8_t { kRemove, kReduce };

template <typename Record>
struct Editor {
  Record& subject;
  Picker& picker;
  Pass pass;

  template <typename Field>
  void reset(Field Record::*field) {
    static const Record defaults{};
    if (picker.picks(pass == Pass::kRemove && subject.*field != defaults.*field)) {
      subject.*field = defaults.*field;
    }
  }

  template <typename Inner>
  void descend(Inner& inner) {
    visit_fields(inner, Editor<Inner>{inner, picker, pass});
  }

  void flag(const char*, bool Record::*field) { reset(field); }

  template <typename Enum>
  void choice(const char*, Enum Record::*field, Names) {
    reset(field);
  }

  // A number only ever falls, or goes to its default and stays, so shrinking ends.
  void number(std::string_view name, std::uint32_t Record::*field, Range range) {
    reset(field);
    std::uint32_t& value = subject.*field;
    if (pass != Pass::kReduce || value == Record{}.*field || name == "seed") return;
    const std::uint32_t excess = value - range.min;
    for (const std::uint32_t cut : {excess - excess / 4, excess / 2, (excess + 15) / 16}) {
      if (picker.picks(cut != 0)) value -= cut;
    }
  }

  template <typename Inner>
  void record(const char*, Inner Record::*field) {
    reset(field);
    descend(subject.*field);
  }

  template <typename Item>
  void list(const char*, std::vector<Item> Record::*field, std::size_t) {
    std::vector<Item>& items = subject.*field;
    for (auto item = items.begin(); item != items.end(); ++item) {
      if (picker.picks(pass == Pass::kRemove)) {
        items.erase(item);
        return;
      }
    }
    for (Item& item : items) descend(item);
  }
};

}  // namespace

std::optional<Scenario> simpler(const Scenario& scenario, std::size_t index) {
  Scenario edited = scenario;
  Picker picker(index);
  for (const Pass pass : {Pass::kRemove, Pass::kReduce}) {
    visit_fields(edited, Editor<Scenario>{edited, picker, pass});
    if (picker.has_picked()) return edited;
  }
  return std::nullopt;
}

Scenario shrink(Scenario scenario, const std::function<bool(const Scenario&)>& still_fails) {
  for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
    std::size_t index = 0;
    while (std::optional<Scenario> candidate = simpler(scenario, index)) {
      if (still_fails(*candidate)) {
        scenario = std::move(*candidate);
        has_shrunk = true;
      } else {
        ++index;
      }
    }
  }
  return scenario;
}

}  // namespace weir::props
