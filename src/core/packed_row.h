// A row of numbers in 8 or 16 bits each: a float32 scale, then a signed integer for each number, and zeros up to a
// whole 32-bit word. A number is its integer times the scale. Whatever only moves rows can take them for floats.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/tensor.h"

namespace din {

inline constexpr Index kFloatBits = 32;

/// Returns how many words a row of `width` numbers takes. With 32 bits it is plain floats.
DIN_HOST_DEVICE inline Index words_of_row(Index width, Index bits) {
  return bits == kFloatBits ? width : 1 + (width * bits + kFloatBits - 1) / kFloatBits;
}

DIN_HOST_DEVICE inline float unpack_number(const float* row, Index bits, Index column) {
  const auto* bytes = reinterpret_cast<const signed char*>(row + 1);
  if (bits == 8) return static_cast<float>(bytes[column]) * row[0];
  std::int16_t integer = 0;
  memcpy(&integer, bytes + 2 * column, sizeof integer);
  return static_cast<float>(integer) * row[0];
}

/// The number of the largest size gets the largest integer, so each is off by at most half the scale.
inline void pack_row(std::span<const float> numbers, Index bits, float* row) {
  float largest = 0;
  for (const float number : numbers) largest = std::max(largest, std::abs(number));
  const float scale = largest / static_cast<float>((1 << (bits - 1)) - 1);
  std::fill_n(row, words_of_row(std::ssize(numbers), bits), 0.0F);
  if (!std::isnormal(scale)) return;  // The back ends differ on denormal numbers, so such a row is zero.
  row[0] = scale;
  for (Index column = 0; column < std::ssize(numbers); ++column) {
    const auto integer = static_cast<std::int16_t>(std::lround(numbers[column] / scale));
    std::memcpy(reinterpret_cast<char*>(row + 1) + column * bits / 8, &integer, bits / 8);  // The low byte is first.
  }
}

}  // namespace din
