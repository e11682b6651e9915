// The PTX instructions that the kernels use directly. The tests put an emulator's header in the place of this one.
//
// A word holds two bfloat16 numbers, the earlier one in its low half. Below, g = lane / 4 and t = lane % 4.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "core/precision.h"

/// Unrolls the next loop completely, so that the arrays that it indexes stay in registers.
#define DIN_UNROLL _Pragma("unroll")

namespace din::cuda {

__device__ __forceinline__ std::uint32_t tf32_word(float x) {
  std::uint32_t word = 0;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(x));
  return word;
}

__device__ __forceinline__ std::uint32_t bf16_word(float low, float high) {
  std::uint32_t word = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

/// Returns tanh(x) in one instruction, with a relative error of up to 2^-11. That is an eighth of bfloat16's rounding.
__device__ __forceinline__ float approximate_tanh(float x) {
  float result = 0;
  asm("tanh.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// A whole warp adds A [16, 8 words] * B [8 words, 8] to C [16, 8]. A lane has
///
///   a   A[g, t], A[g + 8, t], A[g, t + 4], A[g + 8, t + 4]
///   b   B[t, g], B[t + 4, g]
///   c   C[g, 2t], C[g, 2t + 1], C[g + 8, 2t], C[g + 8, 2t + 1]
template <Precision kPrecision>
__device__ __forceinline__ void tensor_core_step(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2],
                                                 float (&c)[4]) {
#define DIN_MMA(shape_and_types)                                                                                      \
  asm volatile("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kPrecision == Precision::kTf32) {
    DIN_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  } else {
    DIN_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  }
#undef DIN_MMA
}

/// Does the same in bfloat16 for half the depth: A is [16, 4 words] and B is [4 words, 8].
__device__ __forceinline__ void tensor_core_half_step(const std::uint32_t (&a)[2], std::uint32_t b, float (&c)[4]) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(a[0]), "r"(a[1]), "r"(b));
}

/// A whole warp transposes a square of 8 by 8 bfloat16 numbers, of which a lane has word t of row g.
__device__ __forceinline__ std::uint32_t transpose_square(std::uint32_t word) {
  std::uint32_t result = 0;
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(word));
  return result;
}

/// A whole warp loads 1, 2 or 4 such squares from shared memory. Lane 8s + r names row r of square s, which is aligned
/// to 16 bytes. Each lane gets word t of row g of each square, or of its transpose.
template <int kSquares, bool kTransposed>
__device__ __forceinline__ void load_squares(const std::uint32_t* row, std::uint32_t* words) {
  const auto address = static_cast<std::uint32_t>(__cvta_generic_to_shared(row));
#define DIN_LDMATRIX(count, operands, ...)                                                                      \
  if constexpr (kTransposed) {                                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8." count ".trans.shared.b16 " operands:__VA_ARGS__ : "r"(address)); \
  } else {                                                                                                      \
    asm volatile("ldmatrix.sync.aligned.m8n8." count ".shared.b16 " operands:__VA_ARGS__ : "r"(address));       \
  }
  if constexpr (kSquares == 4) {
    DIN_LDMATRIX("x4", "{%0, %1, %2, %3}, [%4];", "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]))
  } else if constexpr (kSquares == 2) {
    DIN_LDMATRIX("x2", "{%0, %1}, [%2];", "=r"(words[0]), "=r"(words[1]))
  } else {
    static_assert(kSquares == 1);
    DIN_LDMATRIX("x1", "{%0}, [%1];", "=r"(words[0]))
  }
#undef DIN_LDMATRIX
}

// A whole warp calls the next two together. They are plain accesses, but the emulator counts their bank conflicts, as
// it does those of load_squares().

/// The load is volatile so that the compiler does not hoist a loop's constants into registers, which are scarce.
__device__ __forceinline__ float4 load_shared(const float4* source) {
  float4 value;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(value.x), "=f"(value.y), "=f"(value.z), "=f"(value.w)
               : "r"(static_cast<std::uint32_t>(__cvta_generic_to_shared(source))));
  return value;
}

__device__ __forceinline__ void store_shared(std::uint32_t word, std::uint32_t* target) { *target = word; }

}  // namespace din::cuda
