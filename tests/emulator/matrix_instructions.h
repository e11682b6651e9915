// The PTX instructions in which a warp works on a matrix together, with the layouts of the PTX manual. Each lane calls
// them with its own operands.
#pragma once

#include <cstdint>

namespace din::emulator {

struct MmaOperands {
  const std::uint32_t* a;  // [2 * b_words]
  const std::uint32_t* b;  // [b_words]
  float* c;                // [4]
  int b_words;
  bool is_tf32;  // A word is one tf32 number, or else two bfloat16 numbers.
};
void mma(MmaOperands operands);

struct LdmatrixOperands {
  const std::uint32_t* row;
  std::uint32_t* words;  // [squares]
  int squares;
  bool transposed;
};
void ldmatrix(LdmatrixOperands operands);

std::uint32_t movmatrix(std::uint32_t word);

}  // namespace din::emulator
