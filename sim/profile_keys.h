// The parameters of a Profile by name, for code that reads, prints or fits them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "sim/profile.h"

namespace weir::sim {

inline constexpr std::array<std::string_view, 3> kBlueFlameNames{"off", "mlx4", "mlx5"};

struct Parameter {
  enum class Kind : std::uint8_t {
    kCount,
    kPowerOfTwo,
    kReal,       // A Profile holds thousandths of it.
    kFlag,       // 0 or 1.
    kBlueFlame,  // An index into kBlueFlameNames.
  };

  struct Field {
    std::uint64_t (*get)(const Profile&);
    void (*set)(Profile&, std::uint64_t);
  };

  std::string_view section;
  std::string_view key;
  Kind kind;
  double least;
  double most;
  Field field;

  // In the unit that the key names. set() rounds.
  [[nodiscard]] double get(const Profile& profile) const;
  void set(Profile& profile, double value) const;

  [[nodiscard]] double resolution() const { return kind == Kind::kReal ? 0.001 : 1; }
  [[nodiscard]] bool allows(double value) const;
  [[nodiscard]] std::string allowed() const;  // Such as "a whole number from 1 to 7".
};

// In the order of a file, and of Profile::standings.
std::span<const Parameter> parameters();

// The same for a file of version 1, which has other keys in the places of `retry`.
std::span<const Parameter> version_1_parameters();

}  // namespace weir::sim
