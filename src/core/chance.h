// Many cheap yes-or-no draws from one seed of core/random.h, the same on every back end.
#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace din {

inline constexpr std::uint32_t kWeylStep = 0x9E3779B9U;
inline constexpr std::uint32_t kFirstMixer = 0x85EBCA6BU;
inline constexpr std::uint32_t kSecondMixer = 0xC2B2AE35U;

/// Draw number `index` of a seed: a step of a Weyl sequence, through MurmurHash3's finaliser.
DIN_HOST_DEVICE constexpr std::uint32_t draw_bits(std::uint32_t seed, std::uint32_t index) {
  std::uint32_t bits = seed + index * kWeylStep;
  bits = (bits ^ bits >> 16) * kFirstMixer;
  bits = (bits ^ bits >> 13) * kSecondMixer;
  return bits ^ bits >> 16;
}

/// Draws fall below this with probability `chance`, which is below 1.
constexpr std::uint32_t threshold_for(double chance) { return static_cast<std::uint32_t>(chance * 0x1p32); }

}  // namespace din
