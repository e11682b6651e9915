// A float's bits, rounded as a tensor core's factors are.
#pragma once

#include <bit>
#include <cstdint>

namespace din::emulator {

/// Ten bits of mantissa; ties away from zero.
inline std::uint32_t tf32_bits(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return x != x ? 0x7FC00000 : (bits + 0x1000) & ~0x1FFFU;
}

/// Seven; ties to even.
inline std::uint32_t bf16_bits(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return x != x ? 0x7FC00000 : (bits + 0x7FFF + (bits >> 16 & 1)) & ~0xFFFFU;
}

}  // namespace din::emulator
