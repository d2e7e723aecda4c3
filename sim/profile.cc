#include "sim/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <stdexcept>
#include <system_error>

#include "sim/profile_keys.h"

namespace weir::sim {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string_view>;

constexpr int kVersion = 2;
constexpr std::size_t kMaxFileBytes = std::size_t{1} << 20;
constexpr int kMaxNesting = 8;
// With a callback, the parser takes time that is quadratic in the objects of an array.
constexpr std::size_t kMaxEvents = 10'000;
constexpr std::array<std::string_view, 3> kStandingNames{"measured", "fitted", "estimated"};

constexpr std::array kBuiltInTexts{
#include "sim/profile_texts.inc"
};

// Keys and words are taken in any case, and with spaces around them.
std::string folded(std::string_view text) {
  const std::size_t begin = std::min(text.find_first_not_of(" \t"), text.size());
  std::string word(text.substr(begin, text.find_last_not_of(" \t") + 1 - begin));
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return word;
}

template <typename Words>
std::optional<std::size_t> index_of(const Words& words, const Json& value) {
  if (!value.is_string()) return std::nullopt;
  const auto found = std::ranges::find(words, folded(value.get<std::string>()));
  if (found == words.end()) return std::nullopt;
  return found - words.begin();
}

// Escaped, and short enough for one line.
std::string shown(const Json& value) {
  constexpr std::size_t kMost = 60;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() <= kMost ? text : text.substr(0, kMost) + "...";
}

// Reads one file over the values that a profile has already.
class Reader {
 public:
  Reader(Profile& profile, std::string_view file) : profile_(profile), file_(file) {}

  void read(std::string_view text) {
    const Json document = parse(text);
    if (!document.is_object()) refuse("a profile is a JSON object; 'weir sim profile' prints one");
    parameters_ = parameters_of(document);

    Names keys{"version", "name", "description"};
    for (const Parameter& parameter : parameters_) {
      if (keys.back() != parameter.section) keys.push_back(parameter.section);
    }
    for (const auto& item : document.items()) {
      const std::string_view key = keys[find_key(keys, "", item.key())];
      if (key == "name" || key == "description") {
        if (!item.value().is_string()) refuse_value(key, item.value(), "a string");
        (key == "name" ? profile_.name : profile_.description) = item.value().get<std::string>();
      } else if (key != "version") {
        read_section(key, item.value());
      }
    }
    check_relations();
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    throw std::invalid_argument(fmt::format("{}: {}", file_, reason));
  }

  [[noreturn]] void refuse_value(std::string_view path, const Json& value,
                                 std::string_view allowed) const {
    refuse(fmt::format("{} is {}; it must be {}", path, shown(value), allowed));
  }

  [[nodiscard]] Json parse(std::string_view text) const {
    if (text.size() > kMaxFileBytes) refuse("it is larger than 1 MiB, the limit for a profile");

    // The library would keep the last of two equal keys, and say nothing.
    std::vector<std::set<std::string>> seen;
    std::size_t events = 0;
    const auto watch = [&](int depth, Json::parse_event_t event, Json& parsed) {
      if (depth > kMaxNesting) {
        refuse(fmt::format("it nests more than {} deep, and a profile needs 3", kMaxNesting));
      }
      if (event == Json::parse_event_t::object_start) seen.emplace_back();
      if (event == Json::parse_event_t::object_end) seen.pop_back();
      if (event == Json::parse_event_t::key &&
          !seen.back().insert(folded(parsed.get<std::string>())).second) {
        refuse(fmt::format("the key {} comes twice; keep one", shown(parsed)));
      }
      if (++events > kMaxEvents) refuse("it has far more values than a profile has keys");
      return true;
    };
    try {
      return Json::parse(text, watch, true, true);
    } catch (const Json::exception& error) {
      const std::string_view what = error.what();
      refuse(fmt::format("it is not JSON in UTF-8: {:.200}", what.substr(what.find("] ") + 2)));
    }
  }

  // First, as a newer file may well have keys that are unknown here.
  [[nodiscard]] std::span<const Parameter> parameters_of(const Json& document) const {
    for (const auto& item : document.items()) {
      if (folded(item.key()) != "version") continue;
      if (item.value() == kVersion) return parameters();
      if (item.value() == 1) return version_1_parameters();
      if (item.value().is_number() && item.value() > kVersion) {
        refuse(fmt::format(
            "version is {}, but this Weir reads only up to version {}; use a newer Weir",
            shown(item.value()), kVersion));
      }
      refuse_value("version", item.value(), fmt::format("a whole number from 1 to {}", kVersion));
    }
    refuse(fmt::format(R"(the key "version" is missing; add "version": {})", kVersion));
  }

  [[nodiscard]] std::size_t find_key(const Names& keys, std::string_view parent,
                                     const std::string& key) const {
    if (const auto index = index_of(keys, key)) return *index;
    refuse(fmt::format("unknown key {}{}{}; the keys there are {}", shown(key),
                       parent.empty() ? "" : " in ", parent, fmt::join(keys, ", ")));
  }

  void read_section(std::string_view section, const Json& object) {
    if (!object.is_object()) refuse_value(section, object, "an object of parameters");
    const auto all = parameters_;
    const auto first = std::ranges::find(all, section, &Parameter::section);
    Names keys;
    for (auto parameter = first; parameter != all.end() && parameter->section == section;
         ++parameter) {
      keys.push_back(parameter->key);
    }
    for (const auto& item : object.items()) {
      read_parameter(
          static_cast<std::size_t>(first - all.begin()) + find_key(keys, section, item.key()),
          item.value());
    }
  }

  // A bare value counts as estimated.
  void read_parameter(std::size_t index, const Json& entry) {
    const Parameter& parameter = parameters_[index];
    const std::string path = fmt::format("{}.{}", parameter.section, parameter.key);
    profile_.standings[index] = Standing::kEstimated;
    if (!entry.is_object()) return read_value(parameter, path, entry);

    bool has_value = false;
    for (const auto& item : entry.items()) {
      if (find_key({"value", "standing"}, path, item.key()) == 0) {
        read_value(parameter, path, item.value());
        has_value = true;
      } else if (const auto standing = index_of(kStandingNames, item.value())) {
        profile_.standings[index] = static_cast<Standing>(*standing);
      } else {
        refuse_value(path + ".standing", item.value(), R"("measured", "fitted" or "estimated")");
      }
    }
    if (!has_value) refuse(fmt::format(R"({} has no "value"; give {})", path, parameter.allowed()));
  }

  void read_value(const Parameter& parameter, std::string_view path, const Json& value) {
    std::optional<double> number;
    if (parameter.kind == Parameter::Kind::kFlag) {
      if (value.is_boolean()) number = value.get<bool>() ? 1 : 0;
    } else if (parameter.kind == Parameter::Kind::kBlueFlame) {
      if (const auto index = index_of(kBlueFlameNames, value)) number = static_cast<double>(*index);
    } else if (value.is_number()) {
      number = value.get<double>();
    }
    if (!number || !parameter.allows(*number)) refuse_value(path, value, parameter.allowed());
    parameter.set(profile_, *number);
  }

  void check_relations() const {
    const Profile::Adapter& adapter = profile_.adapter;
    if (adapter.packets_per_ack > adapter.window_packets) {
      refuse_value("adapter.packets_per_ack", adapter.packets_per_ack,
                   fmt::format("at most adapter.window_packets, {}", adapter.window_packets));
    }
  }

  Profile& profile_;
  std::string_view file_;
  std::span<const Parameter> parameters_;  // Those of the file's version.
};

std::string text_of(const Parameter& parameter, const Profile& profile) {
  const double value = parameter.get(profile);
  if (parameter.kind == Parameter::Kind::kFlag) return value != 0 ? "true" : "false";
  if (parameter.kind != Parameter::Kind::kBlueFlame) return fmt::format("{}", value);
  return fmt::format(R"("{}")", kBlueFlameNames.at(static_cast<std::size_t>(value)));
}

std::string as_literal(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

const std::vector<Profile>& Profile::built_in() {
  static const std::vector<Profile> profiles = [] {
    std::vector<Profile> all;
    for (const char* text : kBuiltInTexts) {
      Profile profile{Blank{}};
      profile.standings.resize(parameters().size());
      Reader(profile, "a built-in profile").read(text);
      all.push_back(std::move(profile));
    }
    return all;
  }();
  return profiles;
}

Profile::Profile() : Profile(named(kDefaultName)) {}

std::vector<std::string_view> Profile::names() {
  Names names;
  for (const Profile& profile : built_in()) names.push_back(profile.name);
  return names;
}

Profile Profile::named(std::string_view name) {
  const auto found = std::ranges::find(built_in(), folded(name), &Profile::name);
  if (found != built_in().end()) return *found;
  throw std::invalid_argument(
      fmt::format("no adapter profile is named '{}'; use {}", name, fmt::join(names(), ", ")));
}

Profile Profile::load(std::string_view name_or_file) {
  if (index_of(names(), name_or_file)) return named(name_or_file);

  const std::string path(name_or_file);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  std::string text(kMaxFileBytes + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw std::invalid_argument(fmt::format(
        "no adapter profile is named '{}', nor can such a file be read ({}); use {}, or "
        "a JSON file",
        path, cause, fmt::join(names(), ", ")));
  }
  return parse(text, path);
}

Profile Profile::parse(std::string_view json, std::string_view file) {
  // What the file leaves out is borrowed from the default, and so is no more than an estimate.
  Profile profile;
  profile.name = std::filesystem::path(file).stem();
  profile.description.clear();
  std::ranges::fill(profile.standings, Standing::kEstimated);
  Reader(profile, file).read(json);
  return profile;
}

// A parameter to a line, which no setting of the library's printer gives.
std::string Profile::to_json() const {
  std::string text = fmt::format("{{\n  \"version\": {},\n  \"name\": {},\n  \"description\": {}",
                                 kVersion, as_literal(name), as_literal(description));
  const auto all = parameters();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (i == 0 || all[i].section != all[i - 1].section) {
      text += fmt::format("{},\n  \"{}\": {{", i == 0 ? "" : "\n  }", all[i].section);
    } else {
      text += ',';
    }
    text += fmt::format("\n    \"{}\": {{\"value\": {}, \"standing\": \"{}\"}}", all[i].key,
                        text_of(all[i], *this),
                        kStandingNames.at(static_cast<std::size_t>(standings[i])));
  }
  return text + "\n  }\n}\n";
}

}  // namespace weir::sim
