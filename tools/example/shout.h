// A service that answers a text in capitals. It knows only Weir's public API, so the same code runs
// on simulated hosts (simulated_main.cc) and on real adapters (verbs_main.cc).
#pragma once

#include <string>
#include <string_view>

#include "weir/stack.h"

namespace shout {

// Answers one client. Both functions throw std::system_error if a call fails.
void serve(weir::Stack& stack, const weir::Address& local);

std::string ask(weir::Stack& stack, const weir::Address& server, std::string_view text);

}  // namespace shout
