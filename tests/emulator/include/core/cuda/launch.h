// Takes the place of src/core/cuda/launch.h, so that g++ can compile the .cu files for the emulator.
#pragma once

#include <cstring>

#include "core/cuda/stream.h"
#include "core/tensor.h"
#include "emulator/rounding.h"
#include "emulator/runtime.h"
#include "emulator/simt.h"

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__
#define threadIdx (din::emulator::position.thread)
#define blockIdx (din::emulator::position.block)
#define gridDim (din::emulator::position.grid)

namespace din::cuda {

inline void __syncthreads() { emulator::block_barrier(); }

inline void __syncwarp() { emulator::exchange_in_warp(0, threadIdx.x); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  if (mask != ~0U) emulator::fault("only shuffles of a whole warp are emulated");
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = emulator::exchange_in_warp(bits, threadIdx.x ^ distance);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  unsigned votes = (vote ? 1U : 0U) << threadIdx.x % 32;
  for (int distance = 16; distance > 0; distance /= 2) votes |= __shfl_xor_sync(mask, votes, distance);
  return votes;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

inline std::uint32_t tf32_word(float x) { return emulator::tf32_bits(x); }
inline std::uint32_t bf16_word(float low, float high) {
  return emulator::bf16_bits(high) | emulator::bf16_bits(low) >> 16;
}

/// Each lane fetches the words of its two rows and two columns from the lanes where the PTX manual places them.
template <Precision kPrecision>
void tensor_core_step(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2], float (&c)[4]) {
  const unsigned lane = threadIdx.x % 32;
  const auto fetch = [&](std::uint32_t near, std::uint32_t far, unsigned source) {
    return emulator::exchange_in_warp(near | std::uint64_t{far} << 32, threadIdx.x - lane + source);
  };
  constexpr int kBits = kPrecision == Precision::kTf32 ? 32 : 16;
  const auto number = [](std::uint64_t words, int shift) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(words >> shift << (32 - kBits)));
  };
  for (unsigned depth = 0; depth < 4; ++depth) {
    const std::uint64_t rows[] = {fetch(a[0], a[2], lane / 4 * 4 + depth), fetch(a[1], a[3], lane / 4 * 4 + depth)};
    const std::uint64_t columns[] = {fetch(b[0], b[1], lane % 4 * 8 + depth),
                                     fetch(b[0], b[1], lane % 4 * 8 + 4 + depth)};
    for (int cell = 0; cell < 4; ++cell) {
      for (int shift = 0; shift < 64; shift += kBits)
        c[cell] += number(rows[cell / 2], shift) * number(columns[cell % 2], shift);
    }
  }
}

template <class T>
T* shared_memory() {
  return static_cast<T*>(emulator::position.shared);
}

/// Holds a launch to the limits of sm_86, the tightest GPU that din supports.
template <class... Params, class... Args>
void launch(void (*kernel)(Params...), const Stream& stream, Index blocks, std::size_t shared_bytes,
            const Args&... args) {
  static_assert((sizeof(Params) + ...) <= 4096, "a kernel's parameters may take 4 KiB");
  const bool allowed = blocks >= 1 && blocks < Index{1} << 31 && shared_bytes <= 99 << 10;
  const auto run = [=] {
    emulator::run_grid(static_cast<unsigned>(blocks), kBlockThreads, shared_bytes, [&] { kernel(args...); });
  };
  check(allowed ? emulator::enqueue_kernel(stream.handle, run) : cudaErrorInvalidConfiguration, "launching a kernel");
}

}  // namespace din::cuda
