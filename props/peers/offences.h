// The ways in which a hostile peer breaks the protocol.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "props/peers/rsocket.h"
#include "props/peers/wire.h"
#include "props/scenario/dice.h"
#include "weir/options.h"

namespace weir::props::peers {

// Private data on which no stream can run.
struct BadHello {
  std::string_view name;
  void (*tamper)(Hello&, Dice&);
};

// A deed of a peer that has kept the rules so far, and has a credit, a buffer and an idle queue.
struct Offence {
  struct Scene {
    Rsocket& peer;
    RawEnd& raw;
    const Options& victim;
    Dice& dice;
  };

  enum class Effect : std::uint8_t {
    kError,        // Behind every byte that came before.
    kEarlyError,   // It may spoil an entry that an earlier UPDATE announced.
    kErrorOrNone,  // Whether Weir can tell depends on timing.
  };

  std::string_view name;
  void (*commit)(const Scene&);
  Effect effect = Effect::kError;
};

std::span<const BadHello> bad_hellos();
std::span<const Offence> offences();

// Those of a peer that poses as Weir, has been sent a RECALL, and has two credits.
std::span<const Offence> recall_offences();

// One message of any kind, with any bytes for any part of the victim's table.
void make_noise(const Offence::Scene& scene);

}  // namespace weir::props::peers
