// All that the kernels need of nvcc. The tests put an emulator's header in the place of this one.
#pragma once

#include <cuda_runtime.h>

#include "core/cuda/stream.h"
#include "core/tensor.h"

namespace din::cuda {

/// The block's dynamic shared memory, aligned to 16 bytes.
template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ float4 block_memory[];
  return reinterpret_cast<T*>(block_memory);
}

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

/// A whole warp adds A [16, 8 words] * B [8 words, 8] to C [16, 8]. With g = lane / 4 and t = lane % 4, a lane has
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

template <class... Params, class... Args>
void launch(void (*kernel)(Params...), const Stream& stream, Index blocks, std::size_t shared_bytes,
            const Args&... args) {
  constexpr std::size_t kWithoutOptIn = 48 << 10;
  if (shared_bytes > kWithoutOptIn) {
    // The limit belongs to the kernel, not to the launch: never lower it under a step that is recorded already.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "asking for shared memory");
    if (static_cast<int>(shared_bytes) > attributes.maxDynamicSharedSizeBytes) {
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shared_bytes)),
            "asking for shared memory");
    }
  }
  kernel<<<static_cast<unsigned>(blocks), kBlockThreads, shared_bytes, stream.handle>>>(args...);
  check(cudaGetLastError(), "launching a kernel");
}

}  // namespace din::cuda
