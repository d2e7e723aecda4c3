// The study and the explanation, for people and for programs. Each ends with a newline.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tools/model/study/explain.h"
#include "tools/model/study/study.h"

namespace weir::study {

struct Study {
  std::string profile;
  std::vector<std::pair<std::string, Comparison>> comparisons{};  // With their topics' names.
};

std::string as_text(const Study& study);
std::string as_json(const Study& study);
std::string as_html(const Study& study);

std::string as_text(const Explanation& explanation);
std::string as_json(const Explanation& explanation);

}  // namespace weir::study
