#include "props/scenario/file.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "props/scenario/fields.h"

namespace weir::props {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kMaxDepth = 12;
constexpr std::size_t kMaxFields = 32;
constexpr std::size_t kMaxItems = 256;

template <typename Record>
Json write(const Record& subject);

template <typename Record>
struct Writer {
  const Record& subject;
  Json& object;

  template <typename Field>
  [[nodiscard]] bool is_set(Field Record::*field) const {
    return subject.*field != Record{}.*field;
  }

  void flag(const char* name, bool Record::*field) {
    if (is_set(field)) object[name] = subject.*field;
  }

  void number(const char* name, std::uint32_t Record::*field, Range) {
    if (is_set(field)) object[name] = subject.*field;
  }

  template <typename Enum>
  void choice(const char* name, Enum Record::*field, Names names) {
    object[name] = names[static_cast<std::size_t>(subject.*field)];
  }

  template <typename Inner>
  void record(const char* name, Inner Record::*field) {
    if (is_set(field)) object[name] = write(subject.*field);
  }

  template <typename Item>
  void list(const char* name, std::vector<Item> Record::*field, std::size_t) {
    for (const Item& item : subject.*field) object[name].push_back(write(item));
  }
};

template <typename Record>
Json write(const Record& subject) {
  Json object = Json::object();
  visit_fields(subject, Writer<Record>{subject, object});
  return object;
}

// Short, and safe to print.
std::string excerpt(const Json& value) {
  constexpr std::size_t kLength = 40;
  const std::string text = value.dump(-1, ' ', true);
  return text.size() <= kLength ? text : text.substr(0, kLength) + "...";
}

[[noreturn]] void refuse(const std::string& path, const Json& value, std::string_view expected) {
  throw BadScenario(fmt::format("{} is {}; it must be {}", path, excerpt(value), expected));
}

template <typename Record>
Record read(const Json& object, const std::string& path);

template <typename Record>
struct Reader {
  Record& subject;
  const Json& object;
  std::string prefix;
  std::vector<std::string_view> known{};

  const Json* find(const char* name) {
    known.emplace_back(name);
    const auto value = object.find(name);
    return value == object.end() ? nullptr : &*value;
  }

  void flag(const char* name, bool Record::*field) {
    const Json* value = find(name);
    if (value == nullptr) return;
    if (!value->is_boolean()) refuse(prefix + name, *value, "true or false");
    subject.*field = value->get<bool>();
  }

  void number(const char* name, std::uint32_t Record::*field, Range range) {
    const Json* value = find(name);
    if (value == nullptr) return;
    if (!value->is_number_unsigned() || !range.contains(value->get<std::uint64_t>())) {
      refuse(prefix + name, *value,
             fmt::format("{}a whole number from {} to {}", range.or_zero ? "0 or " : "", range.min,
                         range.max));
    }
    subject.*field = value->get<std::uint32_t>();
  }

  template <typename Enum>
  void choice(const char* name, Enum Record::*field, Names names) {
    const Json* value = find(name);
    if (value == nullptr) return;
    const std::string text = value->is_string() ? value->get<std::string>() : "";
    const auto match = std::ranges::find_if(names, [&](std::string_view each) {
      return each.size() == text.size() && strncasecmp(each.data(), text.data(), each.size()) == 0;
    });
    if (match == names.end()) {
      refuse(prefix + name, *value, fmt::format("one of {}", fmt::join(names, ", ")));
    }
    subject.*field = static_cast<Enum>(match - names.begin());
  }

  template <typename Inner>
  void record(const char* name, Inner Record::*field) {
    if (const Json* value = find(name)) subject.*field = read<Inner>(*value, prefix + name);
  }

  template <typename Item>
  void list(const char* name, std::vector<Item> Record::*field, std::size_t max_size) {
    const Json* value = find(name);
    if (value == nullptr) return;
    if (!value->is_array() || value->size() > max_size) {
      refuse(prefix + name, *value, fmt::format("a list of at most {}", max_size));
    }
    std::vector<Item>& items = subject.*field;
    for (const Json& item : *value) {
      items.push_back(read<Item>(item, fmt::format("{}{}[{}]", prefix, name, items.size())));
    }
  }
};

template <typename Record>
Record read(const Json& object, const std::string& path) {
  if (!object.is_object()) refuse(path, object, "an object");
  Record subject;
  Reader<Record> reader{subject, object, path.empty() ? "" : path + "."};
  visit_fields(subject, reader);
  for (const auto& item : object.items()) {
    if (std::ranges::find(reader.known, item.key()) == reader.known.end()) {
      throw BadScenario(fmt::format("{} has no field {}; its fields are {}",
                                    path.empty() ? "a scenario" : path, excerpt(item.key()),
                                    fmt::join(reader.known, ", ")));
    }
  }
  return subject;
}

// Stops the parser at what no scenario has, before it costs stack or time, and at a repeated field,
// of which it would silently keep the last.
class Guard {
 public:
  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth > kMaxDepth) fail("is nested more deeply than any scenario");
    if (event == Event::object_end || event == Event::array_end) {
      open_.pop_back();
    } else if (event == Event::key) {
      field_ = excerpt(parsed);
      if (!open_.back().fields.insert(parsed.get<std::string>()).second) fail("is given twice");
      if (open_.back().fields.size() > kMaxFields) fail("is one of too many fields");
    } else {
      if (!open_.empty() && ++open_.back().items > kMaxItems) {
        field_ = open_.back().name;
        fail("has too many items");
      }
      if (event != Event::value) open_.push_back({field_});
    }
    return true;
  }

 private:
  struct Container {
    std::string name;
    std::set<std::string> fields{};
    std::size_t items = 0;
  };

  [[noreturn]] void fail(const char* fault) const { throw BadScenario(field_ + " " + fault); }

  std::vector<Container> open_;
  std::string field_ = "the text";
};

Json parse(std::string_view text) {
  try {
    return Json::parse(text, Guard{}, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    // The library's message begins with its own code, and ends with all that it read of the token.
    std::string_view message = error.what();
    message.remove_prefix(message.find(' ') + 1);
    throw BadScenario(
        fmt::format("not JSON in UTF-8: {:.160}; mend that, or give a file that 'weir fuzz' saved",
                    message.substr(0, message.find("; last read"))));
  }
}

}  // namespace

std::string to_text(const Scenario& scenario, std::string_view note) {
  Json object = {{"version", kScenarioVersion}};
  if (!note.empty()) object["note"] = note;
  object.update(write(scenario));
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Scenario from_text(std::string_view text) {
  Json object = parse(text);
  if (!object.is_object() || !object.contains("version")) {
    throw BadScenario("it has no field \"version\"; give a file that 'weir fuzz' saved");
  }
  const Json& version = object["version"];
  if (version.is_number_unsigned() && version > kScenarioVersion) {
    throw BadScenario(fmt::format("version is {}, and this weir reads up to {}; use a newer weir",
                                  excerpt(version), kScenarioVersion));
  }
  if (version != kScenarioVersion) refuse("version", version, std::to_string(kScenarioVersion));
  object.erase("version");
  object.erase("note");
  return read<Scenario>(object, "");
}

Scenario load(const std::filesystem::path& file) {
  try {
    std::string text(kMaxScenarioFileBytes + 1, '\0');
    std::ifstream input(file, std::ios::binary);
    input.read(text.data(), static_cast<std::streamsize>(text.size()));
    if (input) throw BadScenario("it is larger than 1 MiB; give a file that 'weir fuzz' saved");
    if (!input.eof()) {
      throw BadScenario(
          fmt::format("{}; give a file that 'weir fuzz' saved", std::strerror(errno)));
    }
    text.resize(static_cast<std::size_t>(input.gcount()));
    return from_text(text);
  } catch (const BadScenario& error) {
    throw BadScenario(fmt::format("cannot read the scenario {}: {}", file.string(), error.what()));
  }
}

}  // namespace weir::props
