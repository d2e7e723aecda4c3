#pragma once

#include "props/exhaustive/switch_world.h"

namespace weir::props::exhaustive {

// Visits every state that the two switches of one direction can reach, and fails the test unless in
// each: bytes are in order, a clean end hides no loss, a reset has a cause that may have lost
// bytes, and no end waits for a peer that is stopped.
void expect_sound_switches(const SwitchBounds& bounds);

}  // namespace weir::props::exhaustive
