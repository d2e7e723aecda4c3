#pragma once

#include <cstdint>

#include "props/scenario/dice.h"
#include "props/scenario/generate.h"
#include "props/scenario/scenario.h"

namespace weir::props {

// Writes the tasks of two ends whose sizes are set, to post about so many `messages`.
void draw_conversation(Dice& dice, Family family, std::uint32_t messages, End& first, End& second);

}  // namespace weir::props
