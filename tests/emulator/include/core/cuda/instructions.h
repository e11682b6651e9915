// Takes the place of src/core/cuda/instructions.h, which says what each function does.
#pragma once

#include <vector_types.h>

#include <cmath>
#include <cstdint>

#include "core/precision.h"
#include "emulator/matrix_instructions.h"
#include "emulator/rounding.h"
#include "emulator/simt.h"

#define DIN_UNROLL

namespace din::cuda {

inline std::uint32_t tf32_word(float x) { return emulator::tf32_bits(x); }
inline std::uint32_t bf16_word(float low, float high) {
  return emulator::bf16_bits(high) | emulator::bf16_bits(low) >> 16;
}

/// Rounding to ten bits of mantissa gives it the largest error that the PTX manual allows.
inline float approximate_tanh(float x) { return std::bit_cast<float>(emulator::tf32_bits(std::tanh(x))); }

template <Precision kPrecision>
void tensor_core_step(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2], float (&c)[4]) {
  emulator::mma({a, b, c, 2, kPrecision == Precision::kTf32});
}

inline void tensor_core_half_step(const std::uint32_t (&a)[2], std::uint32_t b, float (&c)[4]) {
  emulator::mma({a, &b, c, 1, false});
}

inline std::uint32_t transpose_square(std::uint32_t word) { return emulator::movmatrix(word); }

template <int kSquares, bool kTransposed>
void load_squares(const std::uint32_t* row, std::uint32_t* words) {
  emulator::ldmatrix({row, words, kSquares, kTransposed});
}

inline float4 load_shared(const float4* source) {
  emulator::note_shared_access(source, sizeof *source);
  return *source;
}

inline void store_shared(std::uint32_t word, std::uint32_t* target) {
  emulator::note_shared_access(target, sizeof word);
  *target = word;
}

}  // namespace din::cuda
